package planner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"
)

const (
	// repeatAfter renews the event of a long hold before its Event expires, after an hour.
	repeatAfter = 20 * time.Minute
	// listEvery spaces the events that list what is left, which change with every pod.
	listEvery = 2 * time.Second
)

// EventID is the same for the same event in every reconcile, process and replica.
type EventID [10]byte

// ID identifies the event within a cluster.
func (n Event) ID(namespace string) EventID {
	var started int64
	if n.Teardown != nil && n.Reason != PodOverdue {
		started = n.Teardown.Started.UnixNano()
	}
	sum := sha256.Sum256(fmt.Append(nil, namespace, n.Reason, n.Object, n.Object.UID, started, n.Message))
	return EventID(sum[:len(EventID{})])
}

// Topic is shared by the events of which only the latest is true: those of one held pod.
func (n Event) Topic(namespace string) EventID {
	if n.Reason == Held {
		n.Message = ""
	}
	return n.ID(namespace)
}

// Repeats remembers what has been told. Its zero value is ready to use.
type Repeats struct {
	quietUntil map[EventID]time.Time
	pruned     time.Time
}

// News returns the events that have not been told lately, and takes them as told.
func (r *Repeats) News(namespace string, events []Event, now time.Time) []Event {
	if r.quietUntil == nil {
		r.quietUntil = map[EventID]time.Time{}
	}
	if now.Sub(r.pruned) > time.Minute {
		maps.DeleteFunc(r.quietUntil, func(_ EventID, until time.Time) bool { return until.Before(now) })
		r.pruned = now
	}
	var news []Event
	for _, n := range events {
		id := n.ID(namespace)
		if now.Before(r.quietUntil[id]) {
			continue
		}
		if n.Reason == WaitingForDescendants || n.Reason == LeftBehind {
			topic := Event{Reason: n.Reason, Object: n.Object}.ID(namespace)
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
func (r *Repeats) Forget(namespace string, n Event) { delete(r.quietUntil, n.ID(namespace)) }
