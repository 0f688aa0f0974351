package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/status"
	"teardown/internal/planner"
	"teardown/internal/report"
)

func TestProgressNeverCallsAnOverduePodGone(t *testing.T) {
	pod := func(name string, state planner.PodState) status.RemainingPod {
		return status.RemainingPod{Name: name, UID: types.UID(name), Progress: report.Progress{State: state}, GraceSeconds: 30}
	}
	before := status.Report{Teardowns: []status.OpenTeardown{{Pods: []status.RemainingPod{
		pod("ended", planner.PodTerminating), pod("lost", planner.PodTerminating), pod("slow", planner.PodTerminating), pod("next", planner.PodDraining), pod("last", planner.PodHeld),
	}}}}
	after := status.Report{
		Teardowns: []status.OpenTeardown{{Pods: []status.RemainingPod{pod("slow", planner.PodTerminating), pod("next", planner.PodTerminating), pod("last", planner.PodDraining)}}},
		Spared:    []status.SparedPod{{Name: "lost", UID: "lost", Overdue: true}},
	}
	want := []string{"Pod ended gone", "Pod next terminating, with a grace of 30s", "Pod last draining"}
	if diff := cmp.Diff(want, progress(before, after)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
