package gate

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// maxLapses ends the hold of a caller that has backed off so far that each of its tries looks like a first.
const maxLapses = 2

// doubt is a run of requests that were refused without a verdict.
type doubt struct {
	since, last time.Time
	// lapses counts the times that the caller seemed to have gone, and came back.
	lapses int
}

// lapsed reports whether a caller has stopped asking. Each wait is about as long as all before it.
func lapsed(first, last, now time.Time) bool { return now.Sub(last) > last.Sub(first)+OpenAfter }

// undecided refuses a request that has no verdict, but not for ever. planned is set if a reconcile has seen it.
func (n *namespace) undecided(a attempt, now time.Time, planned bool) step {
	over := n.doubt(a.Object.UID, now)
	// A refused ReplicaSet controller may never name the same pod twice.
	if owner, _ := ownership.ScaledOwner(a.Object); planned && a.by == planner.ByController && owner.GroupKind() == ownership.ReplicaSet {
		over = n.doubt(owner.UID, now) || over
	}
	if !over {
		return step{answer: refuse(notReached)}
	}
	n.held[a.Object.UID].active = false
	return step{opened: &planner.Event{Reason: planner.GateOpened, Object: a.Object.Ref, Message: fmt.Sprintf(
		"%s is left to Kubernetes, undrained: for %v teardown could not tell what to do about the request to stop it.", a.Object, OpenAfter)}}
}

// doubt adds a request to its run, and reports whether that has gone on for too long.
func (n *namespace) doubt(uid types.UID, now time.Time) bool {
	d, known := n.doubts[uid]
	if !known || d.forgotten(now) {
		d = doubt{since: now}
	} else if lapsed(d.since, d.last, now) {
		d.since, d.lapses = now, d.lapses+1
	}
	d.last = now
	n.doubts[uid] = d
	return now.Sub(d.since) >= OpenAfter || d.lapses >= maxLapses
}

func (d doubt) forgotten(now time.Time) bool { return now.Sub(d.last) > longestBackoff }

// clearDoubts ends the runs that a plan has answered. A Pass counts only once its caller has heard it.
func (n *namespace) clearDoubts(plan *planner.Plan) {
	for uid, verdict := range plan.Verdicts {
		if verdict.Action != planner.Pass {
			delete(n.doubts, uid)
		}
	}
}
