package kube

import (
	"fmt"
	"testing"
	"time"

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
			pods := make([]*ownership.Object, size)
			for i := range pods {
				ref := ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: fmt.Sprint("db-", i), UID: uuid.NewUUID()}
				pods[i] = &ownership.Object{Ref: ref, Owners: []ownership.Ref{owner.Ref}, Labels: map[string]string{"app": "db"}, MayRun: true}
			}
			cache.byKind[ownership.Pod] = newKindCache(Resource{}, pods, "")
			cache.byKind[ownership.StatefulSet] = newKindCache(Resource{}, []*ownership.Object{owner}, "")
			cache.byKind[ownership.Route], cache.byKind[ownership.Configuration] = newKindCache(Resource{}, nil, ""), newKindCache(Resource{}, nil, "")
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
