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
func (p *planning) deletedAbove(pod *ownership.Object) ownership.Ref {
	root := p.cascade.Root(pod)
	name, generated := strings.CutSuffix(root.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !generated || root.GroupKind() != ownership.ReplicaSet || p.Graph.Object(root.UID) != nil {
		return root
	}
	if p.deployments == nil {
		p.deployments = map[string]*ownership.Object{}
		for _, o := range p.Graph.Objects() {
			if o.Kind == ownership.Deployment.Kind && o.GroupKind() == ownership.Deployment {
				p.deployments[o.Name] = o
			}
		}
	}
	switch deployment := p.deployments[name]; {
	case deployment == nil:
		return ownership.Ref{APIVersion: root.APIVersion, Kind: ownership.Deployment.Kind, Name: name}
	case deployment.Terminating():
		return deployment.Ref
	default:
		return root
	}
}
