package kube

import (
	"maps"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/test/apiserver"
)

func TestScalesLeaveOutOwnersThatAreGoneReplacedOrUnreadable(t *testing.T) {
	api := apiserver.New(t, `
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db, uid: db}, spec: {replicas: 3}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web, uid: web}, spec: {replicas: 4}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {namespace: shop, name: web-1, uid: web-1, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web}]}
spec: {replicas: 2}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {namespace: shop, name: web-0, uid: web-0, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: earlier}]}`)
	client, err := NewClient(api.Config(), 100)
	if err != nil {
		t.Fatal(err)
	}
	ref := func(kind, name string, uid types.UID) ownership.Ref {
		return ownership.Ref{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid}
	}
	owners := []ownership.Ref{
		ref("StatefulSet", "db", "db"), ref("StatefulSet", "db", "replaced"), ref("StatefulSet", "gone", "gone"),
		ref("ReplicaSet", "web-1", "web-1"), ref("ReplicaSet", "web-1", "replaced too"), ref("ReplicaSet", "web-0", "web-0"),
	}

	scales, err := client.Scales(t.Context(), "shop", owners)
	if web := scales["web-1"]; err != nil || len(scales) != 2 || scales["db"].Replicas != 3 || web.Replicas != 2 || web.Deployment == nil || web.Deployment.Replicas != 4 {
		t.Errorf("scales = %+v, %v; want those of db and web-1", scales, err)
	}

	api.Forbid("GET shop/deployments")
	scales, err = client.Scales(t.Context(), "shop", owners)
	if read := slices.Collect(maps.Keys(scales)); !apierrors.IsForbidden(err) || !slices.Equal(read, []types.UID{"db"}) {
		t.Errorf("without the right to read Deployments: %v, %v; want db and the refusal", read, err)
	}
}
