package plan

import (
	"maps"
	"slices"
	"strings"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// prefers reports whether the pods of a ReplicaSet are asked which of them should go.
func (p *builder) prefers(set ownership.Ref) bool {
	return slices.ContainsFunc(p.in.Graph.Dependents(set.UID), func(o *ownership.Object) bool { return planner.Prefers(&p.in.Policy, o) })
}

// answerPrefer gives the planner what the targets' pods have said, or notes that they will be asked.
func (p *builder) answerPrefer(d Disruption) {
	if d.Reason != config.ReasonScaleIn {
		return
	}
	p.in.ProbeResults = map[planner.ProbeID]planner.ProbeResult{}
	for _, o := range p.in.Graph.Objects() {
		owner, _ := ownership.ScaledOwner(o)
		switch rule := p.in.Policy.RuleFor(o.Labels); {
		case !p.owned[o.UID] || rule == nil || rule.Prefer == nil:
		case owner.GroupKind() == ownership.StatefulSet:
			p.Notes.Addf("The prefer of rule %s has no effect on %s, whose ordinals fix which pods go.", rule.Name, owner)
		case !planner.Prefers(&p.in.Policy, o):
		case d.Idle == nil:
			p.Notes.Addf("The pods are asked at the moment of the scale-in, and those that say yes go in place of these. In a cluster, --try asks them now.")
		default:
			p.in.ProbeResults[planner.ProbeID{Pod: o.UID, Stage: planner.PreferStage}] = planner.ProbeResult{Passed: d.Idle[o.Name]}
		}
	}
}

// noteChoices says why each pod that prefer has settled on goes.
func (p *builder) noteChoices(records []planner.Record) {
	for i := range records {
		members := slices.SortedFunc(maps.Values(records[i].Pods), func(a, b planner.Member) int { return strings.Compare(a.Choice.Asked.Name, b.Choice.Asked.Name) })
		for _, member := range members {
			switch asked := member.Choice.Asked.Name; {
			case member.Choice.Final:
				p.Notes.Addf("Too few pods say yes to prefer, so the ReplicaSet's controller picks the rest. It may pick another than %s.", asked)
			case !member.Choice.Idle:
			case asked == member.Place.Pod:
				p.Notes.Addf("Pod %s says yes to prefer.", asked)
			default:
				p.Notes.Addf("Pod %s says yes to prefer, and goes in place of pod %s.", member.Place.Pod, asked)
			}
		}
	}
}
