package manifest

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/workload"
	"teardown/internal/lint"
	"teardown/internal/ownership"
)

var (
	secret        = schema.GroupKind{Kind: "Secret"}
	networkPolicy = schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}
)

// Lint warns of what the policy asks for, and the files do not have.
func (s *Snapshot) Lint(systemNamespace string) (warnings []string) {
	in := lint.Inventory{Namespace: s.Graph.Namespace.Name, SystemNamespace: systemNamespace, Policy: s.Policy, Items: slices.Clip(s.declared), OnDelete: map[types.UID]bool{}}
	hooks := s.hooks()
	for _, o := range s.Graph.Objects() {
		if hooks[o.UID] {
			continue
		}
		item, source := s.items[o.UID], s.sources[o.UID]
		item.Object = o // an owner that is made up has no item
		in.OnDelete[o.UID] = o.GroupKind() == ownership.StatefulSet && s.Desired(o.UID).Scale.OnDelete
		if err := readInto(&in, item, source); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: %s is left out: %v.", source.File, source.Title(), err))
		}
	}
	for _, problem := range lint.Check(in) {
		warnings = append(warnings, problem.Message)
	}
	for _, typed := range s.Policy.Foreground {
		has := func(o *ownership.Object) bool { return isOfKind(o.GroupVersionKind(), typed) }
		if origin := s.Policy.Origins[config.KeyForeground]; origin.Source != "" && !isUsualOwner(typed) && whyNoKind(typed) == "" && !slices.ContainsFunc(s.Graph.Objects(), has) {
			warnings = append(warnings, fmt.Sprintf("%s lists %q, and the files have no object of that kind.", config.KeyForeground, typed))
		}
	}
	return warnings
}

// hooks marks the Jobs and pods that run once beside an install or a test, and so are not there to be drained.
func (s *Snapshot) hooks() map[types.UID]bool {
	var roots []types.UID
	for uid, source := range s.sources {
		notes, kind := source.GetAnnotations(), source.GroupVersionKind().GroupKind()
		if (kind == ownership.Job || kind == ownership.Pod) && (notes[helmHook] != "" || notes[argoHook] != "") {
			roots = append(roots, uid)
		}
	}
	marked := s.Graph.Descendants(roots...)
	for _, uid := range roots {
		marked[uid] = true
	}
	return marked
}

// readInto takes a Secret that the files lack for unknown, since few charts hold theirs.
func readInto(in *lint.Inventory, item lint.Item, source Manifest) (err error) {
	switch kind := item.GroupKind(); {
	case kind == configMap: // Suspect has seen to it
	case kind == secret && item.Name == config.HookSecret:
		var whole corev1.Secret
		err = decode(source, &whole)
		in.Secret, in.SecretKnown = map[string][]byte{}, err == nil
		maps.Copy(in.Secret, whole.Data)
		for key, value := range whole.StringData {
			in.Secret[key] = []byte(value)
		}
	case kind == networkPolicy:
		var whole networkingv1.NetworkPolicy
		if err = decode(source, &whole); err == nil {
			in.NetworkPolicies = append(in.NetworkPolicies, whole)
		}
	default:
		in.Items = append(in.Items, item)
	}
	return err
}

// Spec returns a pod's containers and ports, or nil.
func (s *Snapshot) Spec(pod types.UID) *corev1.PodSpec { return s.items[pod].Spec }

// Desired returns what a workload of the files asks for.
func (s *Snapshot) Desired(uid types.UID) workload.Desired {
	if source, ok := s.sources[uid]; ok {
		return workload.DesiredOf(source.Unstructured)
	}
	return workload.Desired{}
}
