package state

import (
	"cmp"
	"slices"
)

// sameTeardown goes by the start as well, since a rule's key comes round again.
func sameTeardown(a, b entry) bool {
	return a.Teardown != nil && b.Teardown != nil && a.Teardown.Key == b.Teardown.Key && a.Teardown.Started.Equal(b.Teardown.Started)
}

// succeeds reports whether the stored teardown is one that we knew, and have since finished to begin ours.
func succeeds(ours, known, stored entry) bool {
	return sameTeardown(known, stored) && !sameTeardown(ours, stored)
}

// merge joins two writers' changes to one entry, and reports whether ours adds anything.
func merge(ours, theirs entry) (merged entry, adds bool) {
	merged = ours
	switch {
	case ours.Teardown != nil:
		record := ours.Teardown.Merge(theirs.Teardown)
		merged.Teardown, record.Revision = &record, theirs.Teardown.Revision
		adds = !merged.sameContent(theirs)
		record.Revision++
		return merged, adds
	case ours.Policy == nil:
		merged.Finalized = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ours.Finalized, theirs.Finalized))))
	case !ours.Policy.MissingSince.IsZero():
		// We only remember the ConfigMap. They may have seen a later content, or its deletion sooner.
		merged.Policy = &KeptPolicy{Source: theirs.Policy.Source, MissingSince: cmp.Or(theirs.Policy.MissingSince, ours.Policy.MissingSince)}
	}
	return merged, !merged.sameContent(theirs)
}

// catchUp returns what to go on from, given our entry and the stored one. Unless ours has
// a change that is not saved, the result needs no write, so writers never take turns for ever.
func catchUp(known page, ours, stored entry) entry {
	saved := known.fingerprint == ours.fingerprint()
	switch {
	case succeeds(ours, known.entry, stored):
		return ours
	case ours.Teardown != nil && !sameTeardown(ours, stored), ours.Policy != nil && saved:
		return stored
	}
	merged, _ := merge(ours, stored)
	if ours.Teardown != nil && saved {
		merged.Teardown.Revision = stored.Teardown.Revision
	}
	return merged
}

// covers reports whether one who has done with the known entry has done with the stored one too.
func covers(known, stored entry) bool {
	switch {
	case stored.Teardown != nil:
		if !sameTeardown(known, stored) {
			return false
		}
		for uid := range stored.Teardown.Pods {
			if _, member := known.Teardown.Pods[uid]; !member {
				return false
			}
		}
		return true
	case stored.Policy != nil:
		return known.Policy != nil && (!stored.Policy.MissingSince.IsZero() || stored.sameContent(known))
	default:
		return !slices.ContainsFunc(stored.Finalized, func(kind string) bool { return !slices.Contains(known.Finalized, kind) })
	}
}
