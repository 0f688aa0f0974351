package state

import (
	"cmp"
	"slices"
)

// merge joins two writers' changes to a policy or to the finalized kinds, and reports whether ours adds
// anything. Teardowns are never merged: what one replica has decided changes what the other may.
func merge(ours, theirs entry) (merged entry, adds bool) {
	merged = ours
	switch {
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
	if ours.Policy != nil && !known.outdatedBy(ours) {
		return stored
	}
	merged, _ := merge(ours, stored)
	return merged
}

// covers reports whether one who has done with the known entry has done with the stored one too.
func covers(known, stored entry) bool {
	if stored.Policy != nil {
		return known.Policy != nil && (!stored.Policy.MissingSince.IsZero() || stored.sameContent(known))
	}
	return !slices.ContainsFunc(stored.Finalized, func(kind string) bool { return !slices.Contains(known.Finalized, kind) })
}
