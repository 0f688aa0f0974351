package kube

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// BenchmarkReconcile is the work of one reconcile that is no request, in a namespace of live pods.
func BenchmarkReconcile(b *testing.B) {
	for _, size := range []int{10, 5000} {
		b.Run(fmt.Sprint(size, " pods"), func(b *testing.B) {
			cache := stubClient(b, reply{}, nil).NewCache("shop", nil)
			owner := &ownership.Object{Ref: ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: uuid.NewUUID()}}
			pods := map[types.UID]*ownership.Object{}
			for i := range size {
				ref := ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: fmt.Sprint("db-", i), UID: uuid.NewUUID()}
				pods[ref.UID] = &ownership.Object{Ref: ref, Owners: []ownership.Ref{owner.Ref}, Labels: map[string]string{"app": "db"}, MayRun: true}
			}
			cache.byKind[ownership.Pod] = &kindCache{objects: pods}
			cache.byKind[ownership.StatefulSet] = &kindCache{objects: map[types.UID]*ownership.Object{owner.UID: owner}}
			cache.byKind[ownership.Route], cache.byKind[ownership.Configuration] = &kindCache{}, &kindCache{}
			b.ReportAllocs()
			for b.Loop() {
				graph, err := cache.Snapshot(b.Context(), &ownership.Object{}, nil)
				if err != nil {
					b.Fatal(err)
				}
				planner.Next(planner.Input{Now: time.Now(), Graph: graph, Mode: config.Enforce})
			}
		})
	}
}
