package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"teardown/test/apiserver"
)

type values = map[string]json.RawMessage

// install is a rendering of the chart: the fields of each object, by "Kind/name".
type install map[string]facts

// gate matches the objects by which pods are held. They are the mechanism, and free to change.
var gate = regexp.MustCompile(`^ValidatingAdmissionPolicy(Binding)?/teardown-gate`)

func render(t *testing.T, layers ...values) install {
	t.Helper()
	args := []string{"template", "teardown", root + "/deploy/chart", "--namespace", "ops", "--kube-version", "1.30.0"}
	for _, layer := range layers {
		file := filepath.Join(t.TempDir(), "values.json")
		text, err := json.Marshal(layer)
		must(t, err)
		must(t, os.WriteFile(file, text, 0o600))
		args = append(args, "--values", file)
	}
	rendered := install{}
	for _, object := range apiserver.Parse(t, run(t, exec.CommandContext(t.Context(), "helm", args...)).output(t)) {
		if name := object.GetKind() + "/" + object.GetName(); !gate.MatchString(name) {
			rendered[name] = facts{}
			rendered[name].addValues(t, name, object.Object)
		}
	}
	return rendered
}

// addChanges states what a value does: the objects that it adds or removes, and the fields that it sets.
func (f facts) addChanges(prefix string, before, after install) {
	f.add("%s is accepted", prefix)
	for name := range before {
		if after[name] == nil {
			f.add("%s removes %s", prefix, name)
		}
	}
	for name, fields := range after {
		if before[name] == nil {
			f.add("%s adds %s", prefix, name)
			continue
		}
		for field := range fields {
			// A CEL expression is as free to change as other code is.
			if !before[name][field] && !strings.HasPrefix(name, "ValidatingAdmissionPolicy/") {
				f.add("%s sets %s", prefix, field)
			}
		}
	}
}

// referredTo matches the fields that users' own objects depend on, or that an upgrade cannot change.
var referredTo = regexp.MustCompile(`^\S+ \.(aggregationRule|roleRef|spec\.selector|spec\.template\.metadata\.labels|spec\.ports\[http\]\.port|spec\.groups.*\.alert)\b`)

func TestChart(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("helm"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs helm, which `make unit` fetches")
	}
	must(t, dependOnSource())
	var groups []struct {
		Base values
		Set  []values
	}
	must(t, yaml.Unmarshal([]byte(read(t, "testdata/values.yaml")), &groups))
	found := facts{}
	for _, group := range groups {
		base := render(t, group.Base)
		for name, fields := range base {
			if len(group.Base) == 0 {
				found.add("defaults: there is %s", name)
			}
			for field := range fields {
				if referredTo.MatchString(field) {
					found[field] = true
				}
			}
		}
		for _, set := range group.Set {
			found.addChanges(keysOf(t, group.Base)+": "+keysOf(t, set), base, render(t, group.Base, set))
		}
	}
	found.mustKeep(t, "chart")
}

// keysOf names values briefly, by the first of their paths.
func keysOf(t *testing.T, v values) string {
	t.Helper()
	var paths []string
	walk(t, v, false, func(path string, _ any) { paths = append(paths, path[1:]) })
	if len(paths) == 0 {
		return "defaults"
	}
	if first := slices.Min(paths); first != slices.Max(paths) {
		return first + ",..."
	}
	return paths[0]
}
