package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// keep makes a Service and its endpoints outlive the pods of the rules that ask for it.
func (p *planning) keep(o *ownership.Object, teardowns []*teardown) {
	switch {
	case o.GroupKind() == ownership.Service:
		p.keepService(o, teardowns)
	case KeptEndpointSlice(o):
		p.keepEndpointSlice(o)
	}
}

// keepService puts the finalizer on in advance, because none can be added once the
// Service is deleted. config.KeepLabel comes and goes with it.
func (p *planning) keepService(o *ownership.Object, teardowns []*teardown) {
	want := slices.ContainsFunc(teardowns, func(t *teardown) bool {
		return len(t.pods) > 0 && !p.Release.covers(t.Key) && keeps(&t.Rule, o, t.Group)
	})
	for i := range p.Policy.Rules {
		rule := &p.Policy.Rules[i]
		want = want || (rule.KeepServices.Matches(o.Labels) && (!o.Terminating() || p.awaitsDeletion(rule, o)))
	}
	if want && o.Terminating() && slices.Equal(o.Finalizers, []string{config.KeepFinalizer}) {
		if shared := p.sharedDependent(o); shared != "" {
			p.emit(nil, NotHeld, o.Ref, fmt.Sprintf("%s cannot be kept, and is left to Kubernetes: %s.", o, shared))
			want = false
		}
	}
	planned := len(p.Finalizers)
	p.setFinalizer(o, config.KeepFinalizer, want)
	changing, has := len(p.Finalizers) > planned, o.HasFinalizer(config.KeepFinalizer)
	if has || changing {
		p.followEndpointSlices()
	}
	if labelled := o.Labels[config.KeepLabel] == string(o.UID); labelled != has && !changing && !o.Terminating() {
		p.Relabel = append(p.Relabel, o)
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
func (p *planning) keepEndpointSlice(o *ownership.Object) {
	if !p.Mode.Acts() {
		return
	}
	p.followEndpointSlices()
	service, _ := p.Graph.Owner(o.Owners[0])
	switch {
	case service != nil && service.HasFinalizer(config.KeepFinalizer):
		p.Verdicts[o.UID] = Verdict{Action: Wait, Why: "its Service is kept until the pods are gone"}
	case ownership.Collectable(p.Graph, o):
		p.add(Delete{Object: o, Propagation: p.Graph.Propagation(o)})
	}
}

// followEndpointSlices has them read until none is held, even if the policy drops keep.
func (p *planning) followEndpointSlices() {
	if !slices.Contains(p.Finalized, ownership.EndpointSlice) {
		p.Finalized = append(p.Finalized, ownership.EndpointSlice)
	}
}

// keeps reports whether a group's teardown keeps a Service. A Service without the
// groupBy label serves every group.
func keeps(rule *config.Rule, service *ownership.Object, group string) bool {
	own, grouped := service.Labels[rule.GroupBy]
	return rule.KeepServices.Matches(service.Labels) && (!grouped || own == group)
}

// awaitsDeletion reports whether a deleted Service should wait out the rule's settle
// time: an uninstall deletes Services before workloads as often as after.
func (p *planning) awaitsDeletion(rule *config.Rule, service *ownership.Object) bool {
	// The API rounds a deletionTimestamp down to the second.
	until := service.Deletion.Add(rule.Settle.Duration + time.Second)
	if !p.Now.Before(until) {
		return false
	}
	p.recheckAt(until)
	return slices.ContainsFunc(p.Graph.Objects(), func(o *ownership.Object) bool {
		return p.livePod(o) && rule.Selector.Matches(o.Labels) && keeps(rule, service, o.Labels[rule.GroupBy])
	})
}
