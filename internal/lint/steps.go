package lint

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
)

func (c *checker) checkStage(place string, stage config.Stage, pods []Item, groupOf func(Item) []Item) {
	if stage.Probe != nil {
		c.checkStep(place+": its probe", stage.Probe.Hook(), pods, groupOf)
	}
	steps := stage.Steps
	for i, step := range steps {
		name := place + ": its drain hook"
		if len(steps) > 1 {
			name = fmt.Sprintf("%s: step %d", place, i+1)
		}
		c.checkStep(name, step, pods, groupOf)
		for _, reason := range step.Reasons() {
			if why := c.whyNever(step, reason, pods); why != "" {
				c.warnf(c.namespace, "%s never runs for a %s, %s.", name, reason, why)
			}
		}
	}
}

// checkPrefer judges the question in the pods that are ever asked it.
func (c *checker) checkPrefer(name string, prefer config.Probe, pods []Item) {
	asked := slices.DeleteFunc(slices.Clone(pods), func(pod Item) bool {
		owner, _ := ownership.ScaledOwner(pod.Object)
		return !heldForController(pod) || owner.GroupKind() != ownership.ReplicaSet
	})
	if len(asked) == 0 {
		c.warnf(c.namespace, "%s has no effect: only the pods of a Deployment or a ReplicaSet outside Knative can stand in for each other. A StatefulSet's ordinals fix which pods go.", name)
	}
	c.checkStep(name, prefer.Hook(), asked, func(Item) []Item { return pods })
}

// whyNever is empty if a pod may stop for the reason, in a way that is held.
func (c *checker) whyNever(step config.Hook, reason config.Reason, pods []Item) string {
	owned := func(matches func(ownership.Ref) bool) bool {
		return slices.ContainsFunc(pods, func(pod Item) bool {
			owner, _ := ownership.ScaledOwner(pod.Object)
			return heldForController(pod) && matches(owner)
		})
	}
	switch {
	case reason == config.ReasonDelete || reason == config.ReasonEviction:
		return ""
	case reason == config.ReasonScaleToZero:
		if step.RunsFor(config.ReasonScaleIn) || owned(func(owner ownership.Ref) bool { return owner.GroupKind() == ownership.StatefulSet }) {
			return ""
		}
		return "which only a StatefulSet has. A Deployment's last pod goes by a scale-in"
	case !slices.ContainsFunc(pods, heldForController):
		return "which is held only for the pods of a StatefulSet, a Deployment or a ReplicaSet outside Knative"
	case reason == config.ReasonRollout && !owned(func(owner ownership.Ref) bool { return !c.OnDelete[owner.UID] }):
		return "since under the update strategy OnDelete someone deletes each pod directly, which is never held. Evict the pods instead, or use RollingUpdate"
	default:
		return ""
	}
}

func heldForController(pod Item) bool {
	_, scaled := ownership.ScaledOwner(pod.Object)
	return scaled && !ownership.InKnativeRevision(pod.Object)
}

// checkStep tells of the first pod in which a step cannot work, or else of the first in which it may not.
func (c *checker) checkStep(name string, step config.Hook, pods []Item, groupOf func(Item) []Item) {
	var warnings []Problem
	for _, pod := range pods {
		if config.Skipped(pod.Labels) {
			continue
		}
		callee, group := pod, groupOf(pod)
		peer := slices.IndexFunc(group, func(other Item) bool { return other.Object != pod.Object })
		if step.Peer && peer >= 0 {
			callee = group[peer]
		}
		var warning string
		err := hook.Check(step, pod.Name, pod.Spec, c.Policy.Limits)
		switch {
		case err != nil:
		case step.AllPeers && peer < 0:
		case step.NeedsPeer() && peer < 0:
			warning = "it needs a peer, and there is no other pod in its group, or without groupBy in its workload"
		case step.UsesHTTP():
			warning, err = c.checkRequests(step, callee)
		}
		if err != nil {
			c.failf(pod.Ref, "%s cannot work in pod %s: %v%s.", name, pod.Name, err, didYouMean(step.Port.StrVal, portNames(callee.Spec)))
			return
		}
		if warning != "" && warnings == nil {
			warnings = []Problem{{Object: pod.Ref, Message: fmt.Sprintf("%s may not work in pod %s: %s.", name, pod.Name, warning)}}
		}
	}
	c.problems = append(c.problems, warnings...)
}

func (c *checker) checkRequests(step config.Hook, callee Item) (warning string, _ error) {
	spec := callee.Spec
	if spec == nil || len(spec.Containers) == 0 {
		if spec = (&corev1.PodSpec{}); step.Port.Type == intstr.String {
			return "", nil
		}
	}
	port, err := hook.PortOf(step, spec, c.Policy.Limits)
	if err != nil {
		return "", err
	}
	if c.SecretKnown {
		c.calls[step.Credentials] = c.calls[step.Credentials].With(step, port)
		if err := c.Secret.Check(step, port); err != nil {
			return "", err
		}
	}
	if hook.Undeclared(port, spec) {
		return fmt.Sprintf("the pod declares other ports, and not %d", port), nil
	}
	if policy := c.blockedBy(callee.Labels, spec, port); policy != "" {
		return fmt.Sprintf("the NetworkPolicy %s isolates the pod, and none admits the pods labelled %s in %s to port %d", policy, FunctionSelector, c.SystemNamespace, port), nil
	}
	return "", nil
}

// checkCredentials gives one command for all the calls that share credentials.
func (c *checker) checkCredentials() {
	for _, name := range slices.Sorted(maps.Keys(c.calls)) {
		if err := c.Secret.CheckLimits(c.Namespace, name, c.calls[name]); err != nil {
			c.failf(c.namespace, "No step with the credentials %s can work: %v.", name, err)
		}
	}
}

func portNames(spec *corev1.PodSpec) (names []string) {
	if spec == nil {
		return nil
	}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, port := range container.Ports {
			if port.Name != "" {
				names = append(names, port.Name)
			}
		}
	}
	return names
}
