package planner

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// budgetsRefuse says why a pod must not be drained for its eviction, or is empty. A budget
// knows nothing of pods that are being drained and are still Ready, so they are counted
// here, with those that have been promised a place.
func (p *planning) budgetsRefuse(o *ownership.Object, promised map[types.UID]*ownership.Object) (why string, known bool) {
	if p.Budgets == nil {
		return "", false
	}
	going := maps.Clone(p.disrupted)
	maps.Copy(going, promised)
	for _, budget := range p.Budgets {
		// An unready pod takes no room, and the dry run has applied the budget's policy for it.
		if !o.Ready || !budget.Selector.Matches(labels.Set(o.Labels)) {
			continue
		}
		room := budget.DisruptionsAllowed
		for _, other := range going {
			if other != o && other.Ready && !other.Terminating() && budget.Selector.Matches(labels.Set(other.Labels)) {
				room--
			}
		}
		if room < 1 {
			return fmt.Sprintf("the disruption budget %s has no room for it, counting the pods that are being drained", budget.Name), true
		}
	}
	return "", true
}

// NeedsBudgets reports whether Input.Budgets has to be read.
func NeedsBudgets(in Input) bool {
	for _, request := range in.Requests {
		if request.By == ByEviction {
			return in.Mode.Acts()
		}
	}
	for i := range in.Records {
		for uid, member := range in.Records[i].Pods {
			if in.Records[i].Reason == config.ReasonEviction && !member.Begun && in.Graph.Object(uid) != nil {
				return true
			}
		}
	}
	return false
}
