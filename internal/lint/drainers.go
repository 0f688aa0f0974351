package lint

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"teardown/config"
)

// drainers are the common evictors that wait for a pod only so long, by default.
var drainers = []struct {
	name     string
	deadline time.Duration
}{
	{"the cluster autoscaler", 2 * time.Minute},
	{"the AWS node termination handler", 2 * time.Minute},
	{"a node upgrade of EKS", 15 * time.Minute},
	{"a node upgrade of AKS", 30 * time.Minute},
}

// checkEviction warns of steps that may use up all the time that a drainer gives the pod.
func (c *checker) checkEviction(place string, rule *config.Rule, stage config.Stage) {
	longest := c.longest(rule, stage.StepsFor(config.ReasonEviction))
	var outlasted []string
	for _, drainer := range drainers {
		if longest >= drainer.deadline {
			outlasted = append(outlasted, fmt.Sprintf("%s (%s)", drainer.name, duration.HumanDuration(drainer.deadline)))
		}
	}
	if len(outlasted) > 0 {
		c.warnf(c.namespace, "%s: its steps for an eviction may take %s. These give up on a pod by then: %s. Give each step a deadline, so that together they are shorter.",
			place, duration.HumanDuration(longest), strings.Join(outlasted, ", "))
	}
}

// longest is how long one pod's steps may take. A step that neither polls nor holds counts as tried once.
func (c *checker) longest(rule *config.Rule, steps []config.Hook) (sum time.Duration) {
	for _, step := range steps {
		switch {
		case step.OnFailure == config.FailureHold:
			return max(rule.Timeout.Duration, c.Policy.Limits.MaxHold)
		case step.Deadline.Duration > 0:
			sum += step.Deadline.Duration
		case step.Until != nil:
			sum += rule.Timeout.Duration
		default:
			sum += time.Duration(len(step.Actions())) * step.Timeout.Duration
		}
	}
	return min(sum, rule.Timeout.Duration)
}
