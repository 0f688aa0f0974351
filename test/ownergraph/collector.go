// Package ownergraph makes random graphs of owners and dependents and random policies,
// models what Kubernetes does when the graphs are deleted, and judges what the function
// did. It shares no code with the function; the differential test holds its model to the
// real garbage collector.
package ownergraph

import (
	"iter"
	"math/bits"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxObjects is the size of a State.
const MaxObjects = 16

// Set is some of a State's objects.
type Set uint16

// SetOf is the set of one object.
func SetOf(i int) Set { return 1 << i }

// Has reports whether the object is in the set.
func (s Set) Has(i int) bool { return s&SetOf(i) != 0 }

// All yields the objects of the set.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(bits.TrailingZeros16(uint16(rest))); {
			rest &= rest - 1
		}
	}
}

// Phase is how far an object's life has got.
type Phase uint8

// The phases.
const (
	// Absent is not created yet, or gone.
	Absent Phase = iota
	Live
	Terminating
)

// Object is what the collector and the API server go by.
type Object struct {
	Phase Phase
	// Blocks are the Owners whose reference has blockOwnerDeletion.
	Owners, Blocks Set
	// The finalizers. Foreign is another party's.
	Orphan, Foreground, Foreign bool
	// Waits and Kept are the function's finalizers, for the keys foreground and keep.
	Waits, Kept bool
	// Unserved is set for an object with one more owner, whose kind the API no longer
	// serves. The collector cannot look that up, and leaves the object as it is.
	Unserved bool
	// Running is set for a pod until its kubelet has stopped it.
	Running bool
	// HiddenDependent is set for a StatefulSet, which owns a ControllerRevision.
	HiddenDependent bool
	// wasForeground outlasts the finalizer, as it does in the collector's memory.
	wasForeground bool
}

func (o Object) waitsForDependents() bool { return o.Phase == Terminating && o.Foreground }

// State is a namespace.
type State [MaxObjects]Object

// Dependents are the objects that name this one as an owner.
func (s *State) Dependents(owner int) (dependents Set) {
	for i := range s {
		if s[i].Owners.Has(owner) {
			dependents |= SetOf(i)
		}
	}
	return dependents
}

func (s *State) where(among Set, is func(Object) bool) (found Set) {
	for i := range among.All() {
		if is(s[i]) {
			found |= SetOf(i)
		}
	}
	return found
}

func (s *State) solidOwners(i int) Set {
	return s.where(s[i].Owners, func(o Object) bool { return o.Phase != Absent && !o.waitsForDependents() })
}

// Garbage reports whether the object has owners, and none that keeps it.
func (s *State) Garbage(i int) bool {
	return s[i].Owners != 0 && !s[i].Unserved && s.solidOwners(i) == 0
}

// Stock is the state as it would be without the function's finalizers.
func (s *State) Stock() *State {
	stock := *s
	for i := range stock {
		stock.Edit(i, func(o *Object) { o.Waits, o.Kept = false, false })
	}
	return &stock
}

func (s *State) awaited(i int) bool { return s.where(s[i].Owners, Object.waitsForDependents) != 0 }

// MustUnblock reports whether the collector, fearing a cycle, first unblocks the references of this garbage.
func (s *State) MustUnblock(i int) bool {
	return s.awaited(i) && s[i].Blocks != 0 && s.where(s.Dependents(i), Object.waitsForDependents) != 0
}

// Propagation is what the collector sends when it deletes this garbage.
func (s *State) Propagation(i int) metav1.DeletionPropagation {
	switch {
	case s.awaited(i) && (s.Dependents(i) != 0 || s[i].HiddenDependent):
		return metav1.DeletePropagationForeground
	case s[i].Orphan:
		return metav1.DeletePropagationOrphan
	case s[i].Foreground:
		return metav1.DeletePropagationForeground
	default:
		return metav1.DeletePropagationBackground
	}
}

// Delete is what the API server makes of a live object's delete.
func (s *State) Delete(i int, propagation metav1.DeletionPropagation) {
	s.Edit(i, func(o *Object) {
		o.Phase = Terminating
		o.Orphan, o.Foreground = propagation == metav1.DeletePropagationOrphan, propagation == metav1.DeletePropagationForeground
		o.wasForeground = o.Foreground
	})
}

// Edit changes an object, which goes if it is terminating and nothing keeps it any longer.
func (s *State) Edit(i int, change func(*Object)) {
	o := &s[i]
	change(o)
	o.Blocks &= o.Owners
	if o.Phase == Terminating && !o.Orphan && !o.Foreground && !o.Foreign && !o.Waits && !o.Kept && !o.Running {
		*o = Object{}
	}
}

// Move is one write by the collector or a kubelet.
type Move struct {
	Object int
	// Deletes is set for the collector's delete, the one move that the gate can refuse.
	Deletes bool
	After   State
}

// Moves are the writes that can come next. There are none once the namespace has settled.
func (s *State) Moves() []Move {
	var moves []Move
	add := func(i int, change func(*Object)) {
		move := Move{Object: i, After: *s}
		move.After.Edit(i, change)
		moves = append(moves, move)
	}
	for i, o := range s {
		dependents := s.Dependents(i)
		switch solid := s.solidOwners(i); {
		case o.Phase == Terminating:
			s.finalize(i, add)
		case o.Unserved:
		case s.Garbage(i):
			if s.awaited(i) && o.Blocks != 0 && s.where(dependents, func(d Object) bool { return d.wasForeground }) != 0 {
				add(i, func(o *Object) { o.Blocks = 0 })
			}
			if !s.MustUnblock(i) {
				move := Move{Object: i, Deletes: true, After: *s}
				move.After.Delete(i, s.Propagation(i))
				moves = append(moves, move)
			}
		case solid != o.Owners:
			add(i, func(o *Object) { o.Owners = solid })
		}
	}
	return moves
}

func (s *State) finalize(i int, add func(int, func(*Object))) {
	dependents := s.Dependents(i)
	if s[i].Running {
		add(i, func(o *Object) { o.Running = false })
	}
	switch {
	case s[i].Orphan && dependents == 0:
		add(i, func(o *Object) { o.Orphan = false })
	case s[i].Orphan:
		for dependent := range dependents.All() {
			add(dependent, func(o *Object) { o.Owners &^= SetOf(i) })
		}
	case s[i].Foreground && s.where(dependents, func(d Object) bool { return d.Blocks.Has(i) }) == 0:
		add(i, func(o *Object) { o.Foreground = false })
	}
}

// Outcome keeps of a state what two namespaces have to agree on: who survives and
// under which owners, and who is stuck and on which finalizers.
func (s *State) Outcome() (outcome State) {
	for i, o := range s {
		outcome[i] = Object{Phase: o.Phase, Orphan: o.Orphan, Foreground: o.Foreground, Foreign: o.Foreign}
		if o.Phase == Live {
			outcome[i].Owners = o.Owners
		}
	}
	return outcome
}

// settle tries the moves in every order, and returns the states in which none is left.
func settle(states []State) (settled []State) {
	seen := map[State]bool{}
	for len(states) > 0 {
		s := states[len(states)-1]
		states = states[:len(states)-1]
		moves := s.Moves()
		if len(moves) == 0 {
			settled = append(settled, s)
		}
		for _, move := range moves {
			if !seen[move.After] {
				seen[move.After] = true
				states = append(states, move.After)
			}
		}
	}
	return settled
}
