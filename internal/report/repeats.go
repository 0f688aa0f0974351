package report

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"teardown/internal/planner"
)

const (
	// repeatAfter renews the event of a long hold before its Event expires, after an hour.
	repeatAfter = 20 * time.Minute
	// listEvery spaces the events that list what is left, which change with every pod.
	listEvery = 2 * time.Second
)

// eventID is the same for the same event in every reconcile, process and replica.
type eventID [10]byte

// idOf identifies an event within a cluster.
func idOf(namespace string, n planner.Event) eventID {
	var run string
	if n.Teardown != nil && n.Reason != planner.PodOverdue {
		run = n.Teardown.RunID()
	}
	sum := sha256.Sum256(fmt.Append(nil, namespace, n.Reason, n.Object, n.Object.UID, run, n.Message))
	return eventID(sum[:len(eventID{})])
}

// topicOf is shared by the events of which only the latest is true: those of one held pod, and
// what each replica says of one start or end.
func topicOf(namespace string, n planner.Event) eventID {
	if n.Reason == planner.Held || isMilestone(n) {
		n.Message = ""
	}
	return idOf(namespace, n)
}

// Repeats remembers what has been told. Its zero value is ready to use.
type Repeats struct {
	quietUntil map[eventID]time.Time
	pruned     time.Time
}

// News returns the events that have not been told lately, and takes them as told.
func (r *Repeats) News(namespace string, events []planner.Event, now time.Time) []planner.Event {
	if r.quietUntil == nil {
		r.quietUntil = map[eventID]time.Time{}
	}
	if now.Sub(r.pruned) > time.Minute {
		maps.DeleteFunc(r.quietUntil, func(_ eventID, until time.Time) bool { return until.Before(now) })
		r.pruned = now
	}
	var news []planner.Event
	for _, n := range events {
		id := idOf(namespace, n)
		if now.Before(r.quietUntil[id]) {
			continue
		}
		if n.Reason == planner.WaitingForDescendants || n.Reason == planner.LeftBehind {
			topic := idOf(namespace, planner.Event{Reason: n.Reason, Object: n.Object})
			if now.Before(r.quietUntil[topic]) {
				continue
			}
			r.quietUntil[topic] = now.Add(listEvery)
		}
		r.quietUntil[id] = now.Add(repeatAfter)
		news = append(news, n)
	}
	return news
}

// Forget makes an event news again.
func (r *Repeats) Forget(namespace string, n planner.Event) { delete(r.quietUntil, idOf(namespace, n)) }
