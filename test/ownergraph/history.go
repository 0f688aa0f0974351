package ownergraph

import (
	"fmt"
	"strings"
	"time"
)

// Life is what happened to one node. A time is zero for what did not happen.
type Life struct {
	// Eligible is since when a pod has waited for the function alone.
	Eligible time.Time
	// Called is when its hook was first called, and Drained when that first succeeded.
	Called, Drained time.Time
	// Tried is set for a hook that failed at a time that is not known.
	Tried bool
	// Rules name the rules whose hooks were called on it.
	Rules []string
	// Deleted is the time of its first delete.
	Deleted time.Time
	// Gone is when a pod left the API, or had outstayed its grace by 30 s.
	Gone time.Time
	// Freed is when the function's finalizer came off it, after its delete.
	Freed time.Time
	// Reported is set if the function said that a pod's teardown fell short.
	Reported bool
}

// History is what happened to a graph in a namespace of the function's.
type History struct {
	// Steps are when the user took each step.
	Steps []time.Time
	Lives [MaxObjects]Life
	// Released is when an operator last ran `teardown release`.
	Released time.Time
	// BlindFrom and BlindUntil span the time in which the function could not read some workloads.
	BlindFrom, BlindUntil time.Time
	// Refused are the nodes that the function was not allowed to delete.
	Refused Set
	// Slack is how late the function may be.
	Slack time.Duration
}

func (h *History) String() string {
	var text strings.Builder
	note := func(what string, at time.Time) {
		if !at.IsZero() {
			fmt.Fprintf(&text, " %s=%v", what, at.Sub(h.Steps[0]).Round(time.Millisecond))
		}
	}
	for n, at := range h.Steps {
		note(fmt.Sprint("step", n+1), at)
	}
	note("released", h.Released)
	note("blindFrom", h.BlindFrom)
	note("blindUntil", h.BlindUntil)
	for i, life := range h.Lives {
		if life.Deleted.IsZero() && life.Called.IsZero() {
			continue
		}
		fmt.Fprintf(&text, "\n  #%d hooks=%v reported=%v", i, life.Rules, life.Reported)
		note("eligible", life.Eligible)
		note("called", life.Called)
		note("drained", life.Drained)
		note("deleted", life.Deleted)
		note("gone", life.Gone)
		note("freed", life.Freed)
	}
	return text.String() + "\n"
}

// by reports whether something had happened by a time.
func by(happened, at time.Time) bool { return !happened.IsZero() && !happened.After(at) }
