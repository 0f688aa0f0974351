package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/inspect"
	"teardown/internal/plan"
)

func TestProgressNeverCallsAnOverduePodGone(t *testing.T) {
	pod := func(name string, state plan.PodState) inspect.Pod {
		return inspect.Pod{Name: name, UID: types.UID(name), State: state, GraceSeconds: 30}
	}
	before := inspect.Report{Teardowns: []inspect.Teardown{{Pods: []inspect.Pod{
		pod("ended", plan.PodTerminating), pod("lost", plan.PodTerminating), pod("slow", plan.PodTerminating), pod("next", plan.PodDraining), pod("last", plan.PodHeld),
	}}}}
	after := inspect.Report{
		Teardowns: []inspect.Teardown{{Pods: []inspect.Pod{pod("slow", plan.PodTerminating), pod("next", plan.PodTerminating), pod("last", plan.PodDraining)}}},
		Spared:    []inspect.Spared{{Name: "lost", UID: "lost", Overdue: true}},
	}
	want := []string{"Pod ended gone", "Pod next terminating, with a grace of 30s", "Pod last draining"}
	if diff := cmp.Diff(want, progress(before, after)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
