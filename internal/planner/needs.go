package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
)

// FinalizerKinds lists the kinds on which a policy wants finalizers, and what those
// hold with them. Input.Graph has to include them, although no pod leads to them.
func FinalizerKinds(policy config.Policy, foreground []schema.GroupKind) []schema.GroupKind {
	if slices.ContainsFunc(policy.Rules, func(rule config.Rule) bool { return !rule.KeepServices.IsZero() }) {
		return append(slices.Clip(foreground), ownership.Service, ownership.EndpointSlice)
	}
	return foreground
}

// KindsToRead lists the kinds in which a replacement of an open teardown's owners would appear.
func KindsToRead(records []Record) []schema.GroupKind {
	var kinds []schema.GroupKind
	for i := range records {
		for _, owner := range append(slices.Clip(records[i].Owners), records[i].Subject) {
			if kind := owner.GroupKind(); records[i].Stored() && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}
