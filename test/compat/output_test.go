package compat

import "testing"

// The commands that need a cluster are in TestFunction.
func TestJSONOutput(t *testing.T) {
	t.Parallel()
	found := facts{}
	for name, line := range map[string]string{
		"version":  "version",
		"validate": "validate testdata/policy.yaml testdata/refused.yaml",
		"plan":     "plan -f testdata/workloads.yaml --config testdata/policy.yaml",
	} {
		for _, document := range decode[any](t, teardown(t, line+" -o json").stdout) {
			found.addTypes(t, name, document)
		}
	}
	found.mustKeep(t, "output")
}
