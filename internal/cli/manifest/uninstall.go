package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"teardown/internal/ownership"
)

const (
	addPods = "add them to the files, as kubectl get pods -o yaml prints them"

	helmHook, argoHook, fluxPrune = "helm.sh/hook", "argocd.argoproj.io/hook", "kustomize.toolkit.fluxcd.io/prune"
)

// Uninstall returns what an uninstall would delete, of the objects that have
// dependents. It warns of each workload that it cannot plan, and notes those that the files mean to leave out.
func (s *Snapshot) Uninstall() (targets []*ownership.Object, warnings []string) {
	for _, o := range s.Graph.Objects() {
		if len(o.Owners) > 0 || (len(s.Graph.Dependents(o.UID)) == 0 && !s.mayHavePods(o)) {
			continue
		}
		switch stays, noPods := whyItStays(s.sources[o.UID]), s.WhyNoPods(o); {
		case stays != "" || (noPods != "" && ptr.Equal(s.Desired(o.UID).Replicas, new(0))):
			s.Notes = append(s.Notes, fmt.Sprintf("%s is left out: %s.", o, cmp.Or(stays, "it has no replicas")))
		case noPods != "":
			warnings = append(warnings, fmt.Sprintf("%s is left out: %s.", o, noPods))
		default:
			targets = append(targets, o)
		}
	}
	// A list of pods alone stands for their owners.
	onlyPods := len(targets) == 0
	for _, ref := range s.missingOwners() {
		if onlyPods {
			targets = append(targets, &ownership.Object{Ref: ref})
		} else {
			warnings = append(warnings, fmt.Sprintf("%s is left out: the files have only what it owns; name it to plan its deletion.", ref))
		}
	}
	if onlyPods {
		s.suppose(targets...)
	}
	for _, o := range s.elsewhere {
		warnings = append(warnings, fmt.Sprintf("%s is left out: it is of another namespace.", o.Title()))
	}
	return targets, warnings
}

// whyItStays reads what Helm, Argo CD and Flux take as an order not to delete an object.
func whyItStays(o Manifest) string {
	notes := o.GetAnnotations()
	lists := func(key, item string) bool {
		return slices.ContainsFunc(strings.Split(notes[key], ","), func(word string) bool { return strings.EqualFold(strings.TrimSpace(word), item) })
	}
	switch {
	case lists("helm.sh/resource-policy", "keep"):
		return "helm.sh/resource-policy keeps it at an uninstall"
	case notes[helmHook] != "":
		return "it is a Helm hook, which an uninstall does not delete"
	case lists("argocd.argoproj.io/sync-options", "Delete=false"):
		return "its Argo CD sync option Delete=false keeps it"
	case lists(argoHook, "Skip") || lists(argoHook, "PreDelete") || lists(argoHook, "PostDelete"):
		return "it is an Argo CD hook that no sync applies"
	case lists(fluxPrune, "disabled") || o.GetLabels()[fluxPrune] == "disabled":
		return fluxPrune + " keeps it"
	default:
		return ""
	}
}

// WhyNoPods says why the deletion of an object shows no pod, or is empty.
func (s *Snapshot) WhyNoPods(o *ownership.Object) string {
	switch {
	case o.GroupKind() == ownership.Namespace || len(s.Graph.Dependents(o.UID)) > 0:
		return ""
	case o.IsPod():
		return "a pod's own delete is no teardown"
	case slices.Contains(workloads, o.GroupKind()):
		return "it has no replicas, or no template"
	default:
		return fmt.Sprintf("the pods of a %s cannot be guessed; if it has any, %s", o.GroupKind(), addPods)
	}
}

func (s *Snapshot) mayHavePods(o *ownership.Object) bool {
	source := s.sources[o.UID]
	custom := !strings.HasSuffix(o.GroupKind().Group, ".k8s.io") && source.checkType() == nil
	return o.IsPod() || slices.Contains(workloads, o.GroupKind()) || (custom && describesPods(source.Object["spec"]))
}

// describesPods looks for the fields by which custom resources ask for pods.
func describesPods(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, describesPods)
	case map[string]any:
		for _, key := range []string{"replicas", "instances", "containers", "podTemplate", "workloadRef"} {
			if value[key] != nil {
				return true
			}
		}
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), describesPods)
	default:
		return false
	}
}

// missingOwners lists the owners that the files refer to and do not have.
func (s *Snapshot) missingOwners() (refs []ownership.Ref) {
	seen := map[ownership.Ref]bool{}
	for _, o := range s.Graph.Objects() {
		for _, ref := range o.Owners {
			if s.Graph.Object(ref.UID) == nil && !seen[ref] {
				refs, seen[ref] = append(refs, ref), true
			}
		}
	}
	return refs
}

// suppose adds owners of which only a reference is known.
func (s *Snapshot) suppose(owners ...*ownership.Object) {
	s.Graph = ownership.NewGraph(s.Graph.Namespace, slices.Concat(s.Graph.Objects(), owners), nil)
}
