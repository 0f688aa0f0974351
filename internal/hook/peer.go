package hook

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Peer is another pod of a target's group, which a step may call or name.
type Peer struct {
	Name string
	UID  types.UID
}

// ErrNoPeer is the failure of a step that has no peer to call or name.
var ErrNoPeer = errors.New("the step needs a peer, and the group has no other pod that is running")

// rotation stays with one peer until that fails, and then takes the first that has not failed.
type rotation struct {
	current Peer
	failed  []Peer
}

func (r *rotation) pick(candidates []Peer) (Peer, error) {
	if len(candidates) == 0 {
		return Peer{}, ErrNoPeer
	}
	if !slices.Contains(candidates, r.current) {
		next := slices.IndexFunc(candidates, func(peer Peer) bool { return !slices.Contains(r.failed, peer) })
		if next < 0 {
			next, r.failed = 0, nil
		}
		r.current = candidates[next]
	}
	return r.current, nil
}

func (r *rotation) fail() {
	if r.current != (Peer{}) {
		r.current, r.failed = Peer{}, append(r.failed, r.current)
	}
}
