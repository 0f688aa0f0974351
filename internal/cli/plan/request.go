package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/workload"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Disruption is a scale-in, a rollout or an eviction to plan.
type Disruption struct {
	Reason config.Reason
	// Desired is what each target asks for, with the replicas that a scale-in leaves.
	Desired map[types.UID]workload.Desired
}

// Plan gives the planner at once all the requests that the disruption would bring, and says what becomes of each.
func (d Disruption) Plan(in planner.Input, targets []*ownership.Object, notes []string) (Output, error) {
	p := newBuilder(in, targets)
	p.When, p.in.Records = d.Reason, nil
	p.in.Scales, p.in.DryRunResults = map[types.UID]ownership.Scale{}, map[types.UID]planner.DryRunResult{}
	var asked []*ownership.Object
	for _, target := range targets {
		pods, err := p.ask(d, target)
		if err != nil {
			return Output{}, err
		}
		asked = append(asked, pods...)
		if scale := p.in.Scales[target.UID]; d.Reason == config.ReasonScaleIn && target.GroupKind() == ownership.StatefulSet && scale.Replicas == 0 {
			p.When = config.ReasonScaleToZero
		}
	}
	by := planner.ByController
	if d.Reason == config.ReasonEviction {
		by = planner.ByEviction
		p.noteBudgets()
	}
	for _, pod := range asked {
		p.in.Requests, p.in.DryRunResults[pod.UID] = append(p.in.Requests, planner.Request{UID: pod.UID, By: by, At: p.in.Now}), planner.DryRunResult{}
	}
	// An evicted pod is taken not to be surplus or outdated as well.
	for _, owner := range planner.ScalesToRead(p.in) {
		if by == planner.ByEviction {
			p.in.Scales[owner.UID] = workload.Sets(p.in.Graph, owner, workload.Desired{}, false)[0].Scale
		}
	}
	next := planner.Next(p.in)
	for i := range next.Open {
		if status := &next.Open[i]; status.Reason != config.ReasonDelete {
			p.space(status)
			p.Teardowns = append(p.Teardowns, p.teardown(status))
		}
	}
	for _, request := range p.in.Requests {
		switch answer, name := next.Answers[request.ID()], p.in.Graph.Object(request.UID).Name; answer.Action {
		case planner.Refuse:
			p.Spared = append(p.Spared, Survivor{Name: name, Reason: "it would be refused for now, with a 429: " + answer.Why})
		case planner.Allow:
			p.Spared = append(p.Spared, Survivor{Name: name, Reason: fmt.Sprintf("no step of its stage says \"when: %s\", so Kubernetes stops it at once", p.When)})
		default:
		}
	}
	for _, event := range next.Events {
		if event.Reason == planner.StepsSkipped {
			p.Notes.Addf("%s", event.Message)
		}
	}
	slices.SortStableFunc(p.Teardowns, func(a, b PlannedTeardown) int { return strings.Compare(a.Name, b.Name) })
	if !p.in.Webhook {
		p.Warnings = append(p.Warnings, "The gate is not the webhook here, so only deletions are held. This is what the webhook would do.")
	}
	p.Notes = append(p.Notes, notes...)
	return p.Output, nil
}

// ask returns the pods that Kubernetes would be asked to stop.
func (p *builder) ask(d Disruption, target *ownership.Object) (pods []*ownership.Object, _ error) {
	graph, desired := p.in.Graph, d.Desired[target.UID]
	switch {
	case d.Reason == config.ReasonEviction:
		own := family(graph, []*ownership.Object{target})
		return slices.DeleteFunc(slices.Clone(graph.Objects()), func(o *ownership.Object) bool {
			return !o.IsPod() || !o.MayRun || o.Terminating() || (!own[o.UID] && o.UID != target.UID)
		}), nil
	case !workload.Scales(target.GroupKind()) || (d.Reason == config.ReasonRollout && target.GroupKind() == ownership.ReplicaSet):
		return nil, fmt.Errorf("no %s of %s is held: a StatefulSet or a Deployment has both, and a ReplicaSet only scales", d.Reason, target)
	case d.Reason == config.ReasonScaleToZero && target.GroupKind() != ownership.StatefulSet:
		return nil, fmt.Errorf("only a StatefulSet has the reason %s; for %s, use --replicas 0, which is a scale-in", d.Reason, target)
	case d.Reason == config.ReasonRollout:
		if desired.Replicas, desired.Revision = nil, "next"; desired.OnDelete {
			p.Notes.Addf("%s has the update strategy OnDelete. Whoever rolls it out deletes its pods directly, which is never held.", target)
		}
	}
	for _, owner := range workload.Sets(graph, target.Ref, desired, d.Reason == config.ReasonRollout) {
		p.in.Scales[owner.Owner.UID] = owner.Scale
		pods = append(pods, owner.Unwanted(graph, nil)...)
		switch {
		case owner.Superseded:
			p.Notes.Addf("A Deployment's controller picks the order, and by maxSurge and maxUnavailable may ask for several pods at a time.")
		case owner.Owner.GroupKind() == ownership.ReplicaSet:
			p.Notes.Addf("A ReplicaSet's controller picks which pods go, so it may be others, and as many.")
		}
	}
	if len(pods) == 0 {
		p.Notes.Addf("No pod of %s would go.", target)
	}
	return pods, nil
}

func (p *builder) noteBudgets() {
	if p.in.Budgets == nil {
		p.in.Budgets = []ownership.Budget{}
		p.Notes.Addf("Disruption budgets are left out. A pod is drained only while its budget has room.")
	}
}

// space gives each pod a batch of its own, where its controller asks for one at a time.
func (p *builder) space(s *planner.Status) {
	if s.Reason != config.ReasonEviction && len(s.Owners) == 1 && (workload.Set{Owner: s.Owners[0], Scale: p.in.Scales[s.Owners[0].UID]}).OneAtATime() {
		for i := range s.Remaining {
			s.Remaining[i].Batch = i
		}
	}
}
