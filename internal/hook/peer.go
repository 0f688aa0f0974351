package hook

import (
	"errors"
	"slices"

	"teardown/internal/ownership"
)

// ErrNoPeer is the failure of a step that has no peer to call or name.
var ErrNoPeer = errors.New("the step needs a peer, and the group has no other pod that is running")

// rotation stays with one peer until that fails, and then takes the first that has not failed.
type rotation struct {
	current podID
	failed  []podID
}

func (r *rotation) pick(candidates []*ownership.Object) (podID, error) {
	if len(candidates) == 0 {
		return podID{}, ErrNoPeer
	}
	if !slices.ContainsFunc(candidates, func(peer *ownership.Object) bool { return idOf(peer) == r.current }) {
		next := slices.IndexFunc(candidates, func(peer *ownership.Object) bool { return !slices.Contains(r.failed, idOf(peer)) })
		if next < 0 {
			next, r.failed = 0, nil
		}
		r.current = idOf(candidates[next])
	}
	return r.current, nil
}

func (r *rotation) fail() {
	if r.current != (podID{}) {
		r.current, r.failed = podID{}, append(r.failed, r.current)
	}
}
