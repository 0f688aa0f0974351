package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"
)

const (
	// repeatAfter renews the notice of a long hold before its Event expires, after an hour.
	repeatAfter = 20 * time.Minute
	// listEvery spaces the notices that list what is left, which change with every pod.
	listEvery = 2 * time.Second
)

// NoticeID is the same for the same notice in every pass, process and replica.
type NoticeID [10]byte

// ID identifies the notice within a cluster.
func (n Notice) ID(namespace string) NoticeID {
	var started int64
	if n.Teardown != nil && n.Reason != PodOverdue {
		started = n.Teardown.Started.UnixNano()
	}
	sum := sha256.Sum256(fmt.Append(nil, namespace, n.Reason, n.Object, n.Object.UID, started, n.Message))
	return NoticeID(sum[:len(NoticeID{})])
}

// Repeats remembers what has been told. Its zero value is ready to use.
type Repeats struct {
	quietUntil map[NoticeID]time.Time
	pruned     time.Time
}

// News returns the notices that have not been told lately, and takes them as told.
func (r *Repeats) News(namespace string, notices []Notice, now time.Time) []Notice {
	if r.quietUntil == nil {
		r.quietUntil = map[NoticeID]time.Time{}
	}
	if now.Sub(r.pruned) > time.Minute {
		maps.DeleteFunc(r.quietUntil, func(_ NoticeID, until time.Time) bool { return until.Before(now) })
		r.pruned = now
	}
	var news []Notice
	for _, n := range notices {
		id := n.ID(namespace)
		if now.Before(r.quietUntil[id]) {
			continue
		}
		if n.Reason == WaitingForDescendants || n.Reason == LeftBehind {
			topic := Notice{Reason: n.Reason, Object: n.Object}.ID(namespace)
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

// Forget makes a notice news again.
func (r *Repeats) Forget(namespace string, n Notice) { delete(r.quietUntil, n.ID(namespace)) }
