package kube

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"teardown/config"
	"teardown/internal/doom"
	"teardown/internal/plan"
)

// BenchmarkPass is the work of one pass that is no request, in a namespace of live pods.
func BenchmarkPass(b *testing.B) {
	for _, size := range []int{10, 5000} {
		b.Run(fmt.Sprint(size, " pods"), func(b *testing.B) {
			view := stubClient(b, reply{}, nil).NewView("shop", nil)
			owner := &doom.Object{Ref: doom.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: uuid.NewUUID()}}
			pods := make([]*doom.Object, size)
			for i := range pods {
				ref := doom.Ref{APIVersion: "v1", Kind: "Pod", Name: fmt.Sprint("db-", i), UID: uuid.NewUUID()}
				pods[i] = &doom.Object{Ref: ref, Owners: []doom.Ref{owner.Ref}, Labels: map[string]string{"app": "db"}, MayRun: true}
			}
			view.feeds[doom.Pod] = newFeed(Resource{}, pods, "")
			view.feeds[doom.StatefulSet] = newFeed(Resource{}, []*doom.Object{owner}, "")
			view.feeds[doom.Route], view.feeds[doom.Configuration] = newFeed(Resource{}, nil, ""), newFeed(Resource{}, nil, "")
			b.ReportAllocs()
			for b.Loop() {
				graph, err := view.Snapshot(b.Context(), &doom.Object{}, nil)
				if err != nil {
					b.Fatal(err)
				}
				plan.Next(plan.Input{Now: time.Now(), Graph: graph, Mode: config.Enforce})
			}
		})
	}
}
