package config_test

import (
	"slices"
	"testing"
)

func TestWaitForFinalizers(t *testing.T) {
	for _, written := range []string{"[a.io/x, b.io/Y, a.io/x]", `"a.io/x, b.io/Y"`} {
		if got := stageOf(t, "waitFor: {finalizers: "+written+"}").WaitFor.Finalizers; !slices.Equal(got, []string{"a.io/x", "b.io/Y"}) {
			t.Errorf("%s is read as %q", written, got)
		}
	}
	for waitFor, want := range map[string]string{
		"{}": "missing", "{finalizer: a}": `did you mean "finalizers"`, "{finalizers: []}": "empty",
		"{finalizers: a.io/*}": "not a finalizer", "{finalizers: teardown.dev/keep}": "cannot wait for it",
	} {
		mustRefuse(t, "r", data{"rules": "- {name: r, selector: r, stages: [{name: s, waitFor: " + waitFor + "}]}"}, "stages[0].waitFor", want)
	}
}

func TestPreferNeedsNoStages(t *testing.T) {
	rule := policyOf(t, data{"rules": "- {name: r, selector: r, prefer: {exec: [state], equals: idle}}"}).Rules[0]
	if rule.Prefer == nil || *rule.Prefer.Equals != "idle" || !rule.UsesExec() || len(rule.Stages) != 1 {
		t.Errorf("the rule is %+v", rule)
	}
	mustRefuse(t, "r", data{"rules": "- {name: r, selector: r, prefer: {path: /status}}"}, "prefer.port: missing")
}
