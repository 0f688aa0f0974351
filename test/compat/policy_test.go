package compat

import (
	"maps"
	"regexp"
	"testing"
)

// unpinned matches the fields of a plan that are worded for people, or made up.
var unpinned = regexp.MustCompile(`\.(from|graceFrom|reason|notes\[\]|uid) = `)

// What a plan says shows that each key, field, label and annotation still has its effect.
func TestPolicy(t *testing.T) {
	t.Parallel()
	found := facts{}
	for name, flags := range map[string]string{"no policy:": "", "policy.yaml:": "--config testdata/policy.yaml"} {
		found.addValues(t, name, decode[any](t, teardown(t, "plan -o json -f testdata/workloads.yaml "+flags).output(t))[0])
	}
	maps.DeleteFunc(found, func(fact string, _ bool) bool { return unpinned.MatchString(fact) })
	found.mustKeep(t, "policy")
}
