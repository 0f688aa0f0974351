package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// resumeRequests adds a record of each scale-in, rollout and eviction that the Events show to be open.
// An Event proves nothing, so no pod counts as begun: the planner checks each against its owner.
func (n *Namespace) resumeRequests(ctx context.Context, in *planner.Input) error {
	for _, key := range slices.Sorted(maps.Keys(n.History)) {
		if record := n.History[key].requestRecord(key, in); len(record.Pods) > 0 {
			in.Records = append(in.Records, record)
		}
	}
	for _, owner := range planner.ScalesToRead(*in) {
		scale, err := n.Scale(ctx, n.Name, owner)
		if err == nil {
			in.Scales[owner.UID] = scale
		} else if !errors.Is(err, kube.ErrOwnerGone) && !kube.IsRefusal(err) {
			return err
		}
	}
	return nil
}

func (r *Run) requestRecord(key planner.TeardownKey, in *planner.Input) planner.Record {
	// The key is the reason, the two parts of the rule's source, the rule's name and more.
	parts := strings.Split(string(key), "/")
	reason, by := config.Reason(parts[0]), planner.ByController
	if r.Finished || len(parts) < 4 || reason == config.ReasonDelete || !slices.Contains(config.Reasons(), reason) {
		return planner.Record{}
	}
	if reason == config.ReasonEviction {
		by = planner.ByEviction
	}
	record := planner.Record{Key: key, Reason: reason, Subject: r.Subject, Started: r.Started, Revision: 1, Pods: map[types.UID]planner.Member{}}
	// A rule of the cluster's defaults is hidden, too.
	record.Rule = config.Rule{Name: parts[3], Stages: []config.Stage{{Name: "pods", Order: config.Parallel}}}
	if strings.HasPrefix(parts[1], "recipe ") {
		record.Rule.Name = parts[2]
	}
	if i := slices.IndexFunc(in.Policy.Rules, func(rule config.Rule) bool {
		return strings.HasPrefix(string(key), parts[0]+"/"+rule.Origin.Source+"/"+rule.Name+"/")
	}); i >= 0 {
		record.Rule = in.Policy.Rules[i]
	}
	record.Rule.Timeout.Duration = r.Deadline.Sub(r.Started)
	for uid, hold := range r.Holds {
		pod := in.Graph.Object(uid)
		if pod == nil {
			continue
		}
		stage := 0
		for stage < len(record.Rule.Stages) && (record.Rule.Stages[stage].Probe != nil || !planner.MayBeInStage(&record.Rule, stage, pod.Labels)) {
			stage++
		}
		record.Pods[uid], record.Group = planner.Member{Stage: stage, Request: &planner.Request{By: by, At: hold.Since}}, pod.Labels[record.Rule.GroupBy]
		if owner, scaled := ownership.ScaledOwner(pod); scaled && by == planner.ByController {
			record.Owners = []ownership.Ref{owner}
		}
	}
	return record
}
