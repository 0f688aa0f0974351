package ownership

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	knativeGroup           = "serving.knative.dev"
	knativeServiceLabel    = knativeGroup + "/service"
	knativeServiceUIDLabel = knativeGroup + "/serviceUID"
)

// The kinds that a teardown knows by name.
var (
	Pod            = schema.GroupKind{Kind: "Pod"}
	Service        = schema.GroupKind{Kind: "Service"}
	EndpointSlice  = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
	Namespace      = schema.GroupKind{Kind: "Namespace"}
	StatefulSet    = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	Deployment     = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	ReplicaSet     = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	DaemonSet      = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Job            = schema.GroupKind{Group: "batch", Kind: "Job"}
	KnativeService = schema.GroupKind{Group: knativeGroup, Kind: "Service"}
	Configuration  = schema.GroupKind{Group: knativeGroup, Kind: "Configuration"}
	Revision       = schema.GroupKind{Group: knativeGroup, Kind: "Revision"}
	Route          = schema.GroupKind{Group: knativeGroup, Kind: "Route"}
)

// NeverDeleted are the kinds that only Kubernetes deletes, whatever rights we are given.
var NeverDeleted = []schema.GroupKind{Service, {Kind: "ConfigMap"}, {Kind: "Secret"}, {Kind: "PersistentVolumeClaim"}}

// KnativeTree is the kinds between a Knative Service and its pods, and its Route.
var KnativeTree = []schema.GroupKind{Route, Configuration, Revision, Deployment, ReplicaSet}

// KnativeServiceOf names the Knative Service that an object seems to be part of.
// Below the Configuration only labels tell, once the owners between are gone. They
// prove no ownership, so the answer may decide how an object goes but never whether.
func KnativeServiceOf(o *Object) (Ref, bool) {
	uid, labelled := o.Labels[knativeServiceUIDLabel]
	for _, owner := range o.Owners {
		if owner.Kind == KnativeService.Kind && owner.GroupKind() == KnativeService {
			return owner, true
		}
		// A StatefulSet whose template was copied from a revision is still a StatefulSet.
		labelled = labelled && (!o.IsPod() || owner.Kind == ReplicaSet.Kind)
	}
	name := o.Labels[knativeServiceLabel]
	if !labelled || name == "" || len(o.Owners) == 0 {
		return Ref{}, false
	}
	return Ref{APIVersion: knativeGroup + "/v1", Kind: KnativeService.Kind, Name: name, UID: types.UID(uid)}, true
}

// InKnativeRevision reports whether Knative Serving runs the pod, with a Service above it or without.
func InKnativeRevision(pod *Object) bool {
	owner, _ := ScaledOwner(pod)
	return pod.Labels[knativeGroup+"/revision"] != "" && owner.GroupKind() == ReplicaSet
}

// SplitOrdinal splits the name of a StatefulSet's pod into the set's name and the ordinal.
func SplitOrdinal(pod string) (set string, ordinal int, ok bool) {
	dash := strings.LastIndexByte(pod, '-')
	ordinal, err := strconv.Atoi(pod[dash+1:])
	if dash < 1 || err != nil {
		return "", 0, false
	}
	return pod[:dash], ordinal, true
}

// Ordinal is the number that ends a pod's name, or -1. The name serves better than
// the pod-index label, which is feature-gated and can be edited.
func (r Ref) Ordinal() int {
	if _, n, ok := SplitOrdinal(r.Name); ok {
		return n
	}
	return -1
}
