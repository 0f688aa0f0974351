package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/lint"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// shortNames stands in for discovery.
var shortNames = map[string]schema.GroupKind{
	"po": ownership.Pod, "svc": ownership.Service, "ns": ownership.Namespace,
	"sts": ownership.StatefulSet, "deploy": ownership.Deployment, "rs": ownership.ReplicaSet, "ds": ownership.DaemonSet, "cj": cronJob,
	"ksvc": ownership.KnativeService, "kservice": ownership.KnativeService, "rev": ownership.Revision, "rt": ownership.Route, "cfg": ownership.Configuration,
}

// Snapshot is one namespace, as files describe it.
type Snapshot struct {
	// Input has no time yet.
	planner.Input
	// Notes say what had to be assumed.
	Notes term.Notes

	sources map[types.UID]Manifest
	items   map[types.UID]lint.Item
	// declared has the Namespace, if the files do.
	declared []lint.Item
	// elsewhere are the workloads of other namespaces.
	elsewhere []Manifest
}

// Selection says how to read files as a Snapshot.
type Selection struct {
	// Namespace is the one to pick. Empty means the only one that the files have.
	Namespace string
	// Fallback is the namespace of files that name none, or several.
	Fallback string
	Settings config.Settings
	// Policy, if there is any, replaces the namespace's ConfigMaps, whatever namespace it names.
	Policy []Manifest
}

// NewSnapshot picks one namespace's objects, and adds the pods that mere manifests
// would get. An object that names no namespace is in that one.
func NewSnapshot(objects []Manifest, options Selection) (*Snapshot, error) {
	name, err := pickNamespace(objects, options)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Input: planner.Input{Kinds: options.Settings.Kinds, Webhook: options.Settings.Gate == config.GateWebhook}}
	s.sources, s.items = map[types.UID]Manifest{}, map[types.UID]lint.Item{}
	self := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: name}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}}
	var members, own, defaults []Manifest
	for _, o := range objects {
		switch here := cmp.Or(o.GetNamespace(), name) == name; {
		case o.GroupVersionKind().GroupKind() == ownership.Namespace:
			if o.GetName() == name {
				self, s.declared = o.item().Object, []lint.Item{o.item()}
			}
		case o.IsPolicy() && here:
			own = append(own, o)
		case o.IsPolicy() && o.GetNamespace() == options.Settings.SystemNamespace:
			defaults = append(defaults, o)
		case o.IsPolicy():
			s.Notes = append(s.Notes, fmt.Sprintf("%s is of another namespace, and is left out.", o.Title()))
		case here:
			members = append(members, o)
		case slices.Contains(workloads, o.GroupVersionKind().GroupKind()) && len(o.GetOwnerReferences()) == 0:
			s.elsewhere = append(s.elsewhere, o)
		}
	}
	if len(options.Policy) > 0 {
		own, defaults = replacePolicy(defaults, options)
	}
	if s.Policy, err = resolve(defaults, own, name, options.Settings.Limits); err != nil {
		return nil, err
	}
	population, err := s.populate(members)
	if err != nil {
		return nil, err
	}
	self.UID = cmp.Or(self.UID, madeUpUID(self.Ref))
	s.Graph, s.Mode = ownership.NewGraph(self, population, nil), config.ModeOf(self.Labels)
	for _, o := range s.Graph.Objects() {
		listed := slices.ContainsFunc(s.Policy.Foreground, func(typed schema.GroupKind) bool { return isOfKind(o.GroupVersionKind(), typed) })
		if listed && !o.IsPod() && !slices.Contains(s.Foreground, o.GroupKind()) {
			s.Foreground = append(s.Foreground, o.GroupKind())
		}
	}
	return s, nil
}

func pickNamespace(objects []Manifest, options Selection) (string, error) {
	// The workloads' namespaces count for more than a policy's, or one that is only declared.
	occupied, mentioned := map[string]bool{}, map[string]bool{}
	for _, o := range objects {
		switch {
		case o.GroupVersionKind().GroupKind() == ownership.Namespace:
			mentioned[o.GetName()] = true
		case o.IsPolicy():
			mentioned[o.GetNamespace()] = true
		default:
			occupied[o.GetNamespace()] = true
		}
	}
	delete(occupied, "")
	delete(mentioned, "")
	delete(mentioned, options.Settings.SystemNamespace)
	if len(occupied) == 0 {
		occupied = mentioned
	}
	switch names := slices.Sorted(maps.Keys(occupied)); {
	case options.Namespace != "":
		return options.Namespace, nil
	case occupied[options.Fallback]:
		return options.Fallback, nil
	case len(names) > 1:
		return "", fmt.Errorf("the files have objects of several namespaces, such as %s and %s; pick one with --namespace", names[0], names[1])
	case len(names) == 1:
		return names[0], nil
	default:
		return cmp.Or(options.Fallback, metav1.NamespaceDefault), nil
	}
}

func replacePolicy(recordedDefaults []Manifest, options Selection) (own, defaults []Manifest) {
	for _, o := range options.Policy {
		if o.GetNamespace() == options.Settings.SystemNamespace {
			defaults = append(defaults, o)
		} else {
			own = append(own, o)
		}
	}
	if defaults == nil {
		defaults = recordedDefaults
	}
	return own, defaults
}

func resolve(defaults, own []Manifest, namespace string, limits config.Limits) (config.Policy, error) {
	var mistakes []error
	parse := func(objects []Manifest) []*config.Document {
		// The last of a name stands, as it would after kubectl apply.
		byName := map[string]*config.Document{}
		for _, checked := range Check(objects, namespace, limits) {
			byName[checked.GetName()] = checked.Document
			for _, mistake := range checked.Mistakes {
				mistakes = append(mistakes, mistake)
			}
		}
		return slices.Collect(maps.Values(byName))
	}
	policy := config.Resolve(parse(defaults), parse(own), limits)
	return policy, errors.Join(mistakes...)
}

// isOfKind matches kubectl's TYPE[.GROUP].
func isOfKind(kind schema.GroupVersionKind, typed schema.GroupKind) bool {
	name := strings.ToLower(typed.Kind)
	plural, singular := meta.UnsafeGuessKindToResource(kind)
	return (typed.Group == "" || strings.EqualFold(typed.Group, kind.Group) || strings.EqualFold(typed.Group, kind.Version+"."+kind.Group)) &&
		(name == plural.Resource || name == singular.Resource || shortNames[name] == kind.GroupKind())
}

// Find returns the object that a user has named. It may be an owner that the files only refer to.
func (s *Snapshot) Find(kind, name string) (*ownership.Object, error) {
	var found []*ownership.Object
	for _, o := range append([]*ownership.Object{s.Graph.Namespace}, s.Graph.Objects()...) {
		if o.Name == name && isOfKind(o.GroupVersionKind(), schema.ParseGroupKind(kind)) {
			found = append(found, o)
		}
	}
	for _, ref := range s.missingOwners() {
		if len(found) == 0 && ref.Name == name && isOfKind(ref.GroupVersionKind(), schema.ParseGroupKind(kind)) {
			found = []*ownership.Object{{Ref: ref}}
			s.suppose(found...)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the files have no %s/%s in namespace %s", kind, name, s.Graph.Namespace.Name)
	}
	// As with kubectl, the core group comes first.
	return slices.MinFunc(found, func(a, b *ownership.Object) int { return cmp.Compare(a.GroupKind().Group, b.GroupKind().Group) }), nil
}
