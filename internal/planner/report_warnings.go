package planner

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// warnings tells of what the policy asks for and will not get.
type warnings struct{ *planning }

func (w warnings) ofPods() {
	for i := range w.Policy.Rules {
		w.ofRule(&w.Policy.Rules[i])
	}
	w.ofStrandedPods()
}

// ofRule names one pod for each part of the rule that has no effect.
func (w warnings) ofRule(rule *config.Rule) {
	unheld := func(o *ownership.Object) bool { return w.livePod(o) && whyUnheld(o, w.Kinds) != "" }
	if o := w.firstPod(rule, !w.Webhook && w.Mode == config.Strict, unheld); o != nil {
		w.emit(nil, NotHeld, o.Ref, fmt.Sprintf("Rule %s matches pod %s, which the gate does not hold: %s. It may be deleted before its turn.", rule.Name, o.Name, whyUnheld(o, w.Kinds)))
	}
	revision := func(o *ownership.Object) bool { return w.livePod(o) && ownership.InKnativeRevision(o) }
	if o := w.firstPod(rule, slices.ContainsFunc(scaleReasons, rule.DrainsFor), revision); o != nil {
		w.emit(nil, NotHeld, o.Ref, fmt.Sprintf(
			"Rule %s matches pod %s of a Knative revision, which is not held for a scale-in or a rollout: Knative would mark the revision as failed. Use a preStop hook there.", rule.Name, o.Name))
	}
	ordinal := func(o *ownership.Object) bool { return w.Graph.Workload(o).GroupKind() == ownership.StatefulSet }
	if o := w.firstPod(rule, rule.Prefer != nil, ordinal); o != nil {
		set := w.Graph.Workload(o)
		w.emit(nil, PolicyWarning, set, fmt.Sprintf("The prefer of rule %s has no effect on %s, whose ordinals fix which pods go.", rule.Name, set))
	}
	waits := slices.ContainsFunc(rule.Stages, func(s config.Stage) bool { return len(s.WaitFor.Finalizers) > 0 })
	if w.firstPod(rule, waits && !w.Webhook, (*ownership.Object).IsPod) != nil {
		w.emit(nil, PolicyWarning, w.Graph.Namespace.Ref, fmt.Sprintf("The waitFor of rule %s has no effect, since the gate is not the webhook here. Its pods stop without waiting.", rule.Name))
	}
}

// firstPod finds a pod of the rule that matches, if the rule is worth the search.
func (w warnings) firstPod(rule *config.Rule, worth bool, matches func(*ownership.Object) bool) *ownership.Object {
	if !worth {
		return nil
	}
	for _, o := range w.Graph.Objects() {
		if o.IsPod() && !o.Terminating() && !config.Skipped(o.Labels) && matches(o) && w.Policy.RuleFor(o.Labels) == rule {
			return o
		}
	}
	return nil
}

// ofStrandedPods reports the held pods whose owner's kind has been uninstalled. The
// collector may have seen the owner go, but we have no proof, so we delete none.
func (w warnings) ofStrandedPods() {
	if w.Mode != config.Strict {
		return
	}
	unserved := func(ref ownership.Ref) bool {
		_, absence := w.Graph.Owner(ref)
		return absence == ownership.Unserved
	}
	alive := func(ref ownership.Ref) bool { return !unserved(ref) && !w.cascade.LetsGo(ref) }
	stranded := 0
	for _, o := range w.Graph.Objects() {
		i := slices.IndexFunc(o.Owners, unserved)
		if i < 0 || !o.IsPod() || w.cascade.WillBeDeleted(o) || !GateHolds(o, w.Kinds) || slices.ContainsFunc(o.Owners, alive) {
			continue
		}
		reason := fmt.Sprintf("the cluster no longer serves %s %s, so nothing proves that its owner %s is gone; `teardown release` hands it back to the garbage collector",
			o.Owners[i].APIVersion, o.Owners[i].Kind, o.Owners[i].Name)
		w.Spared = append(w.Spared, Spared{Pod: o, Reason: reason, Stranded: true})
		if stranded++; stranded <= maxHeldEvents {
			w.emit(nil, OwnerNotServed, o.Ref, fmt.Sprintf("Pod %s may be held for good: %s.", o.Name, reason))
		}
	}
}

// ofAbandonedPods names the pods that had begun when their namespace took away our right to stop them.
// An evictor that was told yes does not ask again.
func (w warnings) ofAbandonedPods() {
	if w.Mode.Acts() {
		return
	}
	for i := range w.Input.Records {
		record := &w.Input.Records[i]
		for uid, member := range record.Pods {
			if o := w.Graph.Object(uid); record.Stored && member.Requested() && member.begun() && o != nil && !o.Terminating() {
				w.emit(nil, LeftBehind, o.Ref, fmt.Sprintf(
					"Pod %s had begun to drain when the label %s changed, and teardown may no longer stop it. If it is still there, delete it.", o.Name, config.ModeLabel))
			}
		}
	}
}

// ofSkippedSteps says why a workload that shrinks does not run its steps for a scale-in. They often cannot be undone.
func (w warnings) ofSkippedSteps(o *ownership.Object, reason config.Reason) {
	if !Drains(&w.Policy, o, config.ReasonScaleIn) {
		return
	}
	owner, _ := ownership.ScaledOwner(o)
	workload, rule := w.Graph.Workload(o), w.Policy.RuleFor(o.Labels).Name
	switch {
	case reason == config.ReasonScaleToZero && !Drains(&w.Policy, o, reason):
		w.emit(nil, StepsSkipped, workload, fmt.Sprintf(
			"%s is scaled to zero, which is taken for a pause, so the scale-in steps of rule %s are not run. Add scale-to-zero to the \"when\" of a step that should.", workload, rule))
	case reason == config.ReasonRollout && owner.GroupKind() == ownership.ReplicaSet && !w.Scales[owner.UID].Superseded:
		w.emit(nil, StepsSkipped, workload, fmt.Sprintf(
			"%s shrinks, and nothing shows that the replicas of %s were lowered. That is taken for a rollout, so the steps of rule %s that name only scale-in are not run.", owner, workload, rule))
	}
}
