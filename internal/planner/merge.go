package planner

import (
	"cmp"
	"slices"
)

// Merge returns the record with the progress that another replica has made in the same teardown.
func (r *Record) Merge(other *Record) Record {
	if other.Rule.Revision > r.Rule.Revision {
		// Stages and steps are counted by the rule, so progress under the older one is not comparable.
		merged := other.clone()
		merged.Revision = r.Revision
		return merged
	}
	merged := r.clone()
	if other.Rule.Revision < r.Rule.Revision {
		return merged
	}
	merged.Aborted = cmp.Or(r.Aborted, other.Aborted)
	merged.Lost, merged.Disordered = r.Lost || other.Lost, r.Disordered || other.Disordered
	merged.Reached, merged.LastJoined = max(r.Reached, other.Reached), later(r.LastJoined, other.LastJoined)
	merged.Via, merged.Followers = union(merged.Via, other.Via), union(merged.Followers, other.Followers)
	merged.Owners, merged.OwnersGone = union(merged.Owners, other.Owners), union(merged.OwnersGone, other.OwnersGone)
	for key, once := range other.Once {
		if ours, known := r.Once[key]; !known || (once.Done && !ours.Done) {
			merged.setOnce(key, once)
		}
	}
	merged.Revision = r.Revision
	// Batches are numbered for a whole set of pods, so newcomers come only with that numbering.
	knowsMore := len(other.Pods) > len(r.Pods) && !other.lacksMemberOf(r)
	for uid, theirs := range other.Pods {
		switch ours, known := r.Pods[uid]; {
		case knowsMore || (r.Reason != "" && !known):
			merged.Pods[uid] = theirs.withProgressOf(ours)
		case known:
			merged.Pods[uid] = ours.withProgressOf(theirs)
		}
	}
	return merged
}

// Yields reports whether the record must be planned again from a stored one, rather than merged with it. Two
// replicas that each took on a pod would together take more than the surplus, or than a budget's room.
func (r *Record) Yields(stored *Record) bool { return r.Reason != "" && r.lacksMemberOf(stored) }

func (r *Record) lacksMemberOf(other *Record) bool {
	for uid := range other.Pods {
		if _, known := r.Pods[uid]; !known {
			return true
		}
	}
	return false
}

func (m Member) withProgressOf(other Member) Member {
	if (other.Begun && !m.Begun) || (other.Stage == m.Stage && other.Step > m.Step) {
		m.Stage, m.Batch, m.Step, m.StepBegan, m.Values, m.Skipped = other.Stage, other.Batch, other.Step, other.StepBegan, other.Values, other.Skipped
	}
	m.Request, m.DueAt = cmp.Or(m.Request, other.Request), cmp.Or(m.DueAt, other.DueAt)
	m.Begun, m.Abandoned = m.Begun || other.Begun, m.Abandoned || other.Abandoned
	m.Drained, m.Missed, m.TimedOut = m.Drained || other.Drained, m.Missed || other.Missed, m.TimedOut || other.TimedOut
	m.Undrained = (m.Undrained || other.Undrained) && !m.Drained
	return m
}

func union[T comparable](ours, theirs []T) []T {
	for _, item := range theirs {
		if !slices.Contains(ours, item) {
			ours = append(ours, item)
		}
	}
	return ours
}
