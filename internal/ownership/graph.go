package ownership

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Graph is what is known of one namespace's objects and who owns whom.
type Graph struct {
	// Namespace is the Namespace object itself.
	Namespace *Object

	objects    []*Object
	byUID      map[types.UID]*Object
	dependents map[types.UID][]*Object
	absent     map[Ref]Absence
}

// Absence says why a reference leads to no object.
type Absence int

const (
	// Gone means that the API server itself, and no cache, said that the reference's UID is no more.
	Gone Absence = iota + 1
	// Unreadable means that the kind is forbidden or unreachable. Such an owner counts as alive.
	Unreadable
	// Unserved means that the cluster does not serve the kind at the reference's version.
	// That proves nothing either, although the collector may have seen the owner go.
	Unserved
)

// Unknown reports whether there is no telling if the owner exists.
func (a Absence) Unknown() bool { return a == Unreadable || a == Unserved }

// NewGraph indexes objects, and keeps both arguments. A reference that is neither
// among the objects nor in absent counts as unreadable.
func NewGraph(namespace *Object, objects []*Object, absent map[Ref]Absence) *Graph {
	slices.SortFunc(objects, ByName)
	g := &Graph{
		Namespace:  namespace,
		objects:    objects,
		byUID:      make(map[types.UID]*Object, len(objects)),
		dependents: map[types.UID][]*Object{},
		absent:     absent,
	}
	for _, o := range objects {
		g.byUID[o.UID] = o
		for _, owner := range o.Owners {
			g.dependents[owner.UID] = append(g.dependents[owner.UID], o)
		}
	}
	return g
}

// Objects returns every object, by name. The caller must not change the slice.
func (g *Graph) Objects() []*Object { return g.objects }

// Object returns the object with this UID, or nil.
func (g *Graph) Object(uid types.UID) *Object { return g.byUID[uid] }

// Dependents returns the objects that name this UID as an owner.
func (g *Graph) Dependents(uid types.UID) []*Object { return g.dependents[uid] }

// Owner follows a reference. It returns the object, or else why there is none.
func (g *Graph) Owner(ref Ref) (*Object, Absence) {
	if absence, ok := g.absent[ref]; ok {
		return nil, absence
	}
	if o := g.byUID[ref.UID]; o != nil && o.SameName(ref) {
		return o, 0
	}
	return nil, Unreadable
}

// NamespaceTerminating reports whether the namespace has been deleted.
func (g *Graph) NamespaceTerminating() bool { return g.Namespace.Terminating() }

// ByName orders objects the same way every time.
func ByName(a, b *Object) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.UID, b.UID))
}
