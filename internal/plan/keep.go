package plan

import (
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/doom"
)

// keep makes a Service outlive the pods of the rules that ask for it. The finalizer
// goes on in advance, because none can be added once the Service is deleted.
func (p *pass) keep(o *doom.Object, teardowns []*teardown) {
	if o.GroupKind() != doom.Service {
		return
	}
	want := slices.ContainsFunc(teardowns, func(t *teardown) bool {
		return len(t.pods) > 0 && !p.Release.covers(t.Key) && keeps(&t.Rule, o, t.Group)
	})
	for i := range p.Policy.Rules {
		rule := &p.Policy.Rules[i]
		want = want || (rule.KeepServices.Matches(o.Labels) && (!o.Terminating() || p.awaitsDeletion(rule, o)))
	}
	p.setFinalizer(o, config.KeepFinalizer, want)
}

// keeps reports whether a group's teardown keeps a Service. A Service without the
// groupBy label serves every group.
func keeps(rule *config.Rule, service *doom.Object, group string) bool {
	own, grouped := service.Labels[rule.GroupBy]
	return rule.KeepServices.Matches(service.Labels) && (!grouped || own == group)
}

// awaitsDeletion reports whether a deleted Service should wait out the rule's settle
// time: an uninstall deletes Services before workloads as often as after.
func (p *pass) awaitsDeletion(rule *config.Rule, service *doom.Object) bool {
	// The API rounds a deletionTimestamp down to the second.
	until := service.Deletion.Add(rule.Settle.Duration + time.Second)
	if !p.Now.Before(until) {
		return false
	}
	p.recheckAt(until)
	return slices.ContainsFunc(p.Graph.Objects(), func(o *doom.Object) bool {
		return p.livePod(o) && rule.Selector.Matches(o.Labels) && keeps(rule, service, o.Labels[rule.GroupBy])
	})
}
