package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// teardown is a record together with the objects that it has left to take down.
type teardown struct {
	Record
	// fresh is set in the reconcile that begins the teardown.
	fresh bool
	// revised is set in the reconcile that takes up a corrected rule.
	revised bool
	// group caches the pods that may serve as peers.
	group []*ownership.Object
	// unsure are the members with an owner that cannot be read.
	unsure []Member
	pods   []*pod
	// service is set for a Knative Service's own teardown.
	service *service
}

// pod is a member that is still there.
type pod struct {
	PodStatus
	// joined is set in the first reconcile that sees the pod.
	joined bool
	// stage is the index of PodStatus.Stage.
	stage int
	// began is when its timeout began, and limit when it is let go whatever it waits for.
	began, limit time.Time
}

// roster finds each pod's teardown.
type roster struct {
	byKey map[TeardownKey]*teardown
	// byPod and rules hold what earlier reconciles pinned.
	byPod map[types.UID]*teardown
	rules []*teardown
	// finished holds the pods that have stopped running since they joined a teardown.
	finished map[types.UID]bool
}

func newRoster() *roster {
	return &roster{byKey: map[TeardownKey]*teardown{}, byPod: map[types.UID]*teardown{}, finished: map[types.UID]bool{}}
}

// assign gives every pod that will be deleted a teardown, unless a request has taken it. It
// returns them with the smallest first, so that a large one starves none.
func (p *planning) assign(taken map[types.UID]*teardown) []*teardown {
	r := p.resume()
	for _, o := range p.Graph.Objects() {
		if !o.IsPod() || !p.cascade.WillBeDeleted(o) || taken[o.UID] != nil || p.spare(o, r) {
			continue
		}
		t := p.teardownOf(r, o)
		t.pods = append(t.pods, &pod{PodStatus: PodStatus{Pod: o}})
	}
	for _, s := range p.services {
		if t := r.byKey[serviceKey(s.ref.UID)]; t != nil || len(s.objects) > 0 {
			p.open(r, serviceKey(s.ref.UID), s.ref, p.serviceRule).service = s
		}
	}
	return slices.SortedFunc(maps.Values(r.byKey), func(a, b *teardown) int {
		return cmp.Or(cmp.Compare(len(a.pods), len(b.pods)), a.Started.Compare(b.Started),
			cmp.Compare(a.Subject.Name, b.Subject.Name), cmp.Compare(a.Key, b.Key))
	})
}

func (p *planning) resume() *roster {
	r := newRoster()
	for i := range p.Input.Records {
		if p.Input.Records[i].Key.isForeground() || p.Input.Records[i].Reason != "" {
			continue
		}
		t := &teardown{Record: p.Input.Records[i].clone()}
		present, undeleted := p.recall(r, t)
		if t.Key.isRule() {
			if undeleted > 0 {
				p.revise(t)
			}
			// A rule's key comes round again. A later deletion must not inherit a spent timeout.
			if present == 0 && len(t.Pods) > 0 && len(p.followers(t)) == 0 {
				p.finish(t)
				continue
			}
			if t.Aborted == "" {
				r.rules = append(r.rules, t)
			}
		}
		r.byKey[t.Key] = t
	}
	return r
}

// recall enters a record's pods in the roster, and counts those that are still there.
func (p *planning) recall(r *roster, t *teardown) (present, undeleted int) {
	for uid, member := range t.Pods {
		o := p.Graph.Object(uid)
		if o == nil {
			continue
		}
		present++
		if o.Finished {
			r.finished[uid] = true
		}
		if !o.Terminating() {
			undeleted++
		}
		if t.Stored() {
			r.byPod[uid] = t
			if !p.cascade.WillBeDeleted(o) && p.hasUnreadableOwner(o) {
				t.unsure = append(t.unsure, member)
			}
		}
	}
	return present, undeleted
}

func (p *planning) hasUnreadableOwner(o *ownership.Object) bool {
	return slices.ContainsFunc(o.Owners, func(ref ownership.Ref) bool {
		_, absence := p.Graph.Owner(ref)
		return absence.Unknown()
	})
}

// teardownOf applies the order of precedence: skip, a rule or recipe, the kind's keys.
func (p *planning) teardownOf(r *roster, o *ownership.Object) *teardown {
	if config.Skipped(o.Labels) {
		// Only in a terminating namespace, whose controller stops at the first held pod.
		return p.open(r, ownerKey(p.Graph.Namespace.UID), p.Graph.Namespace.Ref, p.plainRule)
	}
	if t := r.byPod[o.UID]; t != nil {
		return t
	}
	s := p.serviceOf(o)
	if s != nil && s.skip {
		return p.open(r, serviceKey(s.ref.UID), s.ref, p.serviceRule)
	}
	if i := slices.IndexFunc(r.rules, func(t *teardown) bool { return p.takes(t, o) }); i >= 0 {
		return r.rules[i]
	}
	if rule := p.ruleFor(o); rule != nil {
		group := o.Labels[rule.GroupBy]
		key := ruleKey(rule, group)
		// A teardown that has timed out or been released takes no more pods.
		for r.byKey[key] != nil && r.byKey[key].Aborted != "" {
			key += "+"
		}
		t := p.open(r, key, p.deletedAbove(o), func() config.Rule { return *rule })
		t.Group = group
		return t
	}
	if s != nil {
		return p.open(r, serviceKey(s.ref.UID), s.ref, p.serviceRule)
	}
	if len(o.Owners) == 0 {
		return p.open(r, ownerKey(p.Graph.Namespace.UID), p.Graph.Namespace.Ref, p.plainRule)
	}
	if i := slices.IndexFunc(o.Owners, func(owner ownership.Ref) bool { return owner.GroupKind() == ownership.StatefulSet }); i >= 0 {
		return p.open(r, ownerKey(o.Owners[i].UID), o.Owners[i], p.statefulSetRule)
	}
	if t := r.byKey[ownerKey(o.Owners[0].UID)]; t != nil {
		return t
	}
	return p.open(r, ownerKey(o.Owners[0].UID), p.deletedAbove(o), p.plainRule)
}

// takes reports whether a pod that is not yet a member belongs in a rule's open
// teardown. The pinned rule may since have left the policy, but it never beats one that is in it.
func (p *planning) takes(t *teardown, o *ownership.Object) bool {
	if !t.covers(o.Labels) {
		return false
	}
	first := p.ruleFor(o)
	return first == nil || sameRule(first, &t.Rule)
}

func (p *planning) ruleFor(o *ownership.Object) *config.Rule { return ruleFor(&p.Policy, o) }

func ruleFor(policy *config.Policy, o *ownership.Object) *config.Rule {
	for i := range policy.Rules {
		if policy.Rules[i].Selector.Matches(o.Labels) {
			return &policy.Rules[i]
		}
	}
	return nil
}

// open returns the teardown of a key, and pins today's policy in it if it is new.
func (p *planning) open(r *roster, key TeardownKey, subject ownership.Ref, rule func() config.Rule) *teardown {
	if r.byKey[key] == nil {
		r.byKey[key] = &teardown{fresh: true, Record: Record{
			Key: key, Subject: subject, Started: p.Now, Rule: rule(),
			OnTimeout: p.Policy.OnTimeout, OnRecreate: p.Policy.OnRecreate, NeverShorten: p.Policy.NeverShorten,
			Pods: map[types.UID]Member{},
		}}
	}
	return r.byKey[key]
}

func (p *planning) oneStage(stage config.Stage) config.Rule {
	stage.Name = "pods"
	return config.Rule{Timeout: metav1.Duration{Duration: p.Policy.Timeout}, Stages: []config.Stage{stage}}
}

func (p *planning) plainRule() config.Rule { return p.oneStage(config.Stage{Order: config.Parallel}) }

func (p *planning) serviceRule() config.Rule {
	return p.oneStage(config.Stage{Order: config.Parallel, Grace: p.Policy.ServiceGrace})
}

func (p *planning) statefulSetRule() config.Rule {
	return p.oneStage(config.Stage{Order: p.Policy.StatefulSetOrder, Batch: p.Policy.StatefulSetBatch, Grace: p.Policy.StatefulSetGrace})
}

// policyKeys lists the keys that went into a record's nameless rule.
func policyKeys(r *Record) []config.Key {
	switch {
	case r.Key.isRule() || r.Reason != "":
		return nil
	case strings.HasPrefix(string(r.Key), servicePrefix):
		return []config.Key{config.KeyServiceGrace, config.KeyTimeout}
	case r.Subject.GroupKind() == ownership.StatefulSet:
		return []config.Key{config.KeyStatefulSetOrder, config.KeyStatefulSetBatch, config.KeyStatefulSetGrace, config.KeyTimeout}
	default:
		return []config.Key{config.KeyTimeout}
	}
}
