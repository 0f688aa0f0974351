package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// keep makes a Service and its endpoints outlive the pods of the rules that ask for it.
func (f *finalizers) keep(o *ownership.Object) {
	switch {
	case o.GroupKind() == ownership.Service:
		f.keepService(o)
	case KeptEndpointSlice(o):
		f.keepEndpointSlice(o)
	}
}

// keepService puts the finalizer on in advance, because none can be added once the
// Service is deleted. config.KeepLabel comes and goes with it.
func (f *finalizers) keepService(o *ownership.Object) {
	want := slices.ContainsFunc(f.groups, func(g *group) bool {
		return slices.ContainsFunc(g.pods, (*pod).deleted) && !f.Release.covers(g.Key) && g.Rule.Keeps(o.Labels, g.Group)
	})
	for i := range f.Policy.Rules {
		rule := &f.Policy.Rules[i]
		want = want || (rule.KeepServices.Matches(o.Labels) && (!o.Terminating() || f.awaitsDeletion(rule, o)))
	}
	if want && o.Terminating() && slices.Equal(o.Finalizers, []string{config.KeepFinalizer}) {
		if shared := f.sharedDependent(o); shared != "" {
			f.emit(nil, NotHeld, o.Ref, fmt.Sprintf("%s cannot be kept, and is left to Kubernetes: %s.", o, shared))
			want = false
		}
	}
	planned := len(f.Finalizers)
	f.setFinalizer(o, config.KeepFinalizer, want)
	changing, has := len(f.Finalizers) > planned, o.HasFinalizer(config.KeepFinalizer)
	if has || changing {
		f.followEndpointSlices()
	}
	if labelled := o.Labels[config.KeepLabel] == string(o.UID); labelled != has && !changing && !o.Terminating() {
		f.Relabel = append(f.Relabel, o)
	}
}

// KeptEndpointSlice reports whether the gate refuses the collector this object. A
// finalizer would not do: its controller stops updating a slice that is terminating.
func KeptEndpointSlice(o *ownership.Object) bool {
	uid, labelled := o.Labels[config.KeepLabel]
	return labelled && o.GroupKind() == ownership.EndpointSlice && !o.Terminating() && len(o.Owners) == 1 &&
		o.Owners[0].GroupKind() == ownership.Service && string(o.Owners[0].UID) == uid
}

// keepEndpointSlice deletes a slice in the collector's place once its Service has lost
// the finalizer, whoever took that off. The delete belongs to no teardown.
func (f *finalizers) keepEndpointSlice(o *ownership.Object) {
	if !f.Mode.Acts() {
		return
	}
	f.followEndpointSlices()
	service, _ := f.Graph.Owner(o.Owners[0])
	switch {
	case service != nil && service.HasFinalizer(config.KeepFinalizer):
		f.Verdicts[o.UID] = Verdict{Action: Hold, Why: "its Service is kept until the pods are gone"}
	case ownership.Collectable(f.Graph, o):
		f.add(Delete{Object: o, Propagation: f.Graph.Propagation(o)})
	}
}

// followEndpointSlices has them read until none is held, even if the policy drops keep.
func (f *finalizers) followEndpointSlices() {
	if !slices.Contains(f.Finalized, ownership.EndpointSlice) {
		f.Finalized = append(f.Finalized, ownership.EndpointSlice)
	}
}

// awaitsDeletion reports whether a deleted Service should wait out the rule's settle
// time: an uninstall deletes Services before workloads as often as after.
func (f *finalizers) awaitsDeletion(rule *config.Rule, service *ownership.Object) bool {
	// The API rounds a deletionTimestamp down to the second.
	until := service.Deletion.Add(rule.Settle.Duration + time.Second)
	return !f.reached(until) && slices.ContainsFunc(f.Graph.Objects(), func(o *ownership.Object) bool {
		return f.livePod(o) && rule.Selector.Matches(o.Labels) && rule.Keeps(service.Labels, o.Labels[rule.GroupBy])
	})
}
