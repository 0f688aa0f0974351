package plan

import (
	"cmp"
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
	// Idle has the answers to a rule's prefer, by the pods' names. It is nil if they were not asked.
	Idle map[string]bool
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
	for _, owner := range planner.ScalesToRead(p.in, false) {
		if _, read := p.in.Scales[owner.UID]; !read {
			p.in.Scales[owner.UID] = workload.Sets(p.in.Graph, owner, workload.Desired{}, false)[0].Scale
		}
	}
	p.answerPrefer(d)
	open := p.answerRequests()
	for i := range open {
		p.space(&open[i])
		t := p.teardown(&open[i])
		if p.Teardowns = append(p.Teardowns, t); len(t.Stages) > 1 {
			p.Notes.Addf("Stages give each pod its steps and its batch, but set an order only in a deletion. Here Kubernetes picks which pod goes first.")
		}
	}
	slices.SortStableFunc(p.Teardowns, func(a, b PlannedTeardown) int { return strings.Compare(a.Name, b.Name) })
	if !p.in.Webhook {
		p.Warnings = append(p.Warnings, "The gate is not the webhook here, so only deletions are held. This is what the webhook would do.")
	}
	p.Notes = append(p.Notes, notes...)
	return p.Output, nil
}

// answerRequests returns the teardowns that the requests begin. An evictor that is refused asks
// again when the pods before it have been replaced, so each such round is a batch.
func (p *builder) answerRequests() (open []planner.Status) {
	for round := 0; len(p.in.Requests) > 0; round++ {
		next := planner.Next(p.in)
		for _, event := range next.Events {
			if event.Reason == planner.StepsSkipped {
				p.Notes.Addf("%s", event.Message)
			}
		}
		p.noteChoices(next.Records)
		for _, status := range next.Open {
			if status.Reason == config.ReasonDelete {
				continue
			}
			for i := range status.Remaining {
				status.Remaining[i].Batch += round
			}
			if i := slices.IndexFunc(open, func(s planner.Status) bool { return s.Key == status.Key }); i >= 0 {
				open[i].Remaining = append(open[i].Remaining, status.Remaining...)
			} else {
				open = append(open, status)
			}
		}
		p.in.Requests = slices.DeleteFunc(p.in.Requests, func(request planner.Request) bool {
			return !p.asksAgain(request, next.Answers[request.ID()], next.Accepts())
		})
	}
	return open
}

// asksAgain notes a pod that is not drained, unless others' going makes room for it.
func (p *builder) asksAgain(request planner.Request, answer planner.Verdict, othersGo bool) bool {
	pod := p.in.Graph.Object(request.UID)
	switch {
	case answer.Action == planner.Refuse && othersGo:
		p.Notes.Addf("The eviction of a pod in a later batch gets a 429 until there is room, so it goes only if its evictor asks again.")
		return true
	case answer.Action == planner.Refuse:
		p.Spared = append(p.Spared, Survivor{Name: pod.Name, Reason: "it would be refused for now: " + answer.Why})
	case answer.Action == planner.Allow && (!pod.MayRun || pod.NeverStarted):
		p.Spared = append(p.Spared, Survivor{Name: pod.Name, Reason: "it is not running, so Kubernetes deletes it at once"})
	case answer.Action == planner.Allow && config.Skipped(pod.Labels):
		p.Spared = append(p.Spared, Survivor{Name: pod.Name, Reason: "it has the label " + config.SkipLabel})
	case answer.Action == planner.Allow:
		p.Spared = append(p.Spared, Survivor{Name: pod.Name, Reason: fmt.Sprintf("no step of its stage says \"when: %s\", so Kubernetes stops it at once", p.When)})
	}
	return false
}

// ask returns the pods that Kubernetes would be asked to stop.
func (p *builder) ask(d Disruption, target *ownership.Object) (pods []*ownership.Object, _ error) {
	graph, desired := p.in.Graph, d.Desired[target.UID]
	switch {
	case d.Reason == config.ReasonEviction:
		own := PodsOf(graph, []*ownership.Object{target})
		return slices.DeleteFunc(slices.Clone(graph.Objects()), func(o *ownership.Object) bool { return !own[o.UID] || !o.MayRun || o.Terminating() }), nil
	case !workload.Scales(target.GroupKind()) || (d.Reason == config.ReasonRollout && target.GroupKind() == ownership.ReplicaSet):
		return nil, fmt.Errorf("no %s of %s is held: a StatefulSet or a Deployment has both, and a ReplicaSet only scales", d.Reason, target)
	case d.Reason == config.ReasonScaleToZero && target.GroupKind() != ownership.StatefulSet:
		return nil, fmt.Errorf("only a StatefulSet has the reason %s; for %s, use --replicas 0, which is a scale-in", d.Reason, target)
	case d.Reason == config.ReasonRollout:
		if desired.Replicas, desired.Revision = nil, "next"; desired.Scale.OnDelete {
			p.Notes.Addf("%s has the update strategy OnDelete. Whoever rolls it out deletes its pods directly, which is never held.", target)
		}
	}
	for _, owner := range workload.Sets(graph, target.Ref, desired, d.Reason == config.ReasonRollout) {
		p.in.Scales[owner.Owner.UID] = owner.Scale
		pods = append(pods, owner.Unwanted(graph, nil)...)
		switch {
		case owner.Superseded:
			p.Notes.Addf("A Deployment's controller picks the order, and by maxSurge and maxUnavailable may ask for several pods at a time.")
		case owner.Owner.GroupKind() == ownership.ReplicaSet && !p.prefers(owner.Owner):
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

// space keeps apart the pods of a controller that asks for one at a time, and sorts all by stage and batch.
func (p *builder) space(s *planner.Status) {
	asked := map[types.UID]int{}
	for i := range s.Remaining {
		pod := &s.Remaining[i]
		owner, _ := ownership.ScaledOwner(pod.Pod)
		if pod.Reason != config.ReasonEviction && (workload.Set{Owner: owner, Scale: p.in.Scales[owner.UID]}).OneAtATime() {
			pod.Batch = max(pod.Batch, asked[owner.UID])
			asked[owner.UID] = pod.Batch + 1
		}
	}
	place := func(pod planner.PodStatus) int {
		return slices.IndexFunc(s.Rule.Stages, func(stage config.Stage) bool { return stage.Name == pod.Stage.Name })
	}
	slices.SortStableFunc(s.Remaining, func(a, b planner.PodStatus) int { return cmp.Or(place(a)-place(b), a.Batch-b.Batch) })
}
