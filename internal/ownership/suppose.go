package ownership

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Suppose returns the graph as it would be if each object were what change makes
// of it. An object that it makes nil is gone.
func (g *Graph) Suppose(change func(*Object) *Object) *Graph {
	objects := make([]*Object, 0, len(g.objects))
	absent := map[Ref]Absence{}
	maps.Copy(absent, g.absent)
	for _, o := range g.objects {
		if changed := change(o); changed != nil {
			objects = append(objects, changed)
			continue
		}
		absent[o.Ref] = Gone
		for _, dependent := range g.dependents[o.UID] {
			for _, ref := range dependent.Owners {
				if owner, _ := g.Owner(ref); owner == o {
					absent[ref] = Gone
				}
			}
		}
	}
	return NewGraph(g.Namespace, objects, absent)
}

// PresumeGone returns the graph with those of the owners gone of which there is no telling.
func (g *Graph) PresumeGone(owners []Ref) *Graph {
	gone := map[Ref]Absence{}
	for _, ref := range owners {
		if _, absence := g.Owner(ref); absence.Unknown() {
			gone[ref] = Gone
		}
	}
	if len(gone) == 0 {
		return g
	}
	presumed := *g
	presumed.absent = map[Ref]Absence{}
	maps.Copy(presumed.absent, g.absent)
	maps.Copy(presumed.absent, gone)
	return &presumed
}

// Descendants returns all that names one of the roots as an owner, at any depth,
// whatever other owners it has.
func (g *Graph) Descendants(roots ...types.UID) map[types.UID]bool {
	found := map[types.UID]bool{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		for _, o := range g.dependents[queue[0]] {
			if !found[o.UID] {
				found[o.UID] = true
				queue = append(queue, o.UID)
			}
		}
	}
	return found
}
