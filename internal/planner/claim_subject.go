package planner

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"teardown/internal/ownership"
)

// deletedAbove names the object whose deletion began a pod's end. It proves nothing.
//
// The collector removes a Deployment's ReplicaSets within milliseconds, and all that is
// then left of the Deployment is the start of their names.
func (c *claims) deletedAbove(pod *ownership.Object) ownership.Ref {
	root := c.cascade.Root(pod)
	name, generated := strings.CutSuffix(root.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !generated || root.GroupKind() != ownership.ReplicaSet || c.Graph.Object(root.UID) != nil {
		return root
	}
	if c.deployments == nil {
		c.deployments = map[string]*ownership.Object{}
		for _, o := range c.Graph.Objects() {
			if o.Kind == ownership.Deployment.Kind && o.GroupKind() == ownership.Deployment {
				c.deployments[o.Name] = o
			}
		}
	}
	switch deployment := c.deployments[name]; {
	case deployment == nil:
		return ownership.Ref{APIVersion: root.APIVersion, Kind: ownership.Deployment.Kind, Name: name}
	case deployment.Terminating():
		return deployment.Ref
	default:
		return root
	}
}

// workloadOf names what people know a pod by: its Deployment rather than its ReplicaSet.
func (p *planning) workloadOf(o *ownership.Object) ownership.Ref {
	if len(o.Owners) == 0 {
		return o.Ref
	}
	owner, scaled := ownership.ScaledOwner(o)
	if !scaled {
		return o.Owners[0]
	}
	if set, _ := p.Graph.Owner(owner); set != nil && set.GroupKind() == ownership.ReplicaSet && len(set.Owners) > 0 {
		return set.Owners[0]
	}
	return owner
}
