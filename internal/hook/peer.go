package hook

import (
	"errors"
	"fmt"
	"slices"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// ErrNoPeer is the failure of a step that has no peer to call or name.
var ErrNoPeer = errors.New("the step needs a peer, and the group has no other pod that is running")

// peerError is a peer that cannot be used.
type peerError struct {
	name  string
	cause error
}

func (e peerError) Error() string { return fmt.Sprintf("peer %s: %v", e.name, e.cause) }
func (e peerError) Unwrap() error { return e.cause }

// rotation stays with one peer until that fails, and then takes the first that has not failed.
type rotation struct {
	current podID
	failed  []podID
}

// next lists the peer of each request of a step's next try. That is the zero podID for a step that needs none.
func (r *rotation) next(step planner.Drain) (peers []podID, _ error) {
	switch {
	case step.Hook.AllPeers:
		for _, peer := range step.Peers {
			peers = append(peers, idOf(peer))
		}
		return peers, nil
	case step.Hook.NeedsPeer():
		peer, err := r.pick(step.Peers)
		return []podID{peer}, err
	default:
		return []podID{{}}, nil
	}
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
