//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestAMistakeIsRefusedWhereItIsMade(t *testing.T) {
	t.Parallel()
	ns, off := harness.NewNamespace(t, config.Observe, nil), harness.NewNamespace(t, config.Off, nil)
	ns.Create(harness.Workload{Name: "database"}.Pod())
	pods := ns.WaitPods("app=database", 1)
	mustSay := func(ns *harness.Namespace, want string, args ...string) {
		t.Helper()
		_, err := ns.TryKubectl(append(args, "--warnings-as-errors")...)
		if got := fmt.Sprint(err); !strings.Contains(got, want) {
			t.Errorf("kubectl %s: got %s, want %s", args, got, want)
		}
	}
	const accepted, misspelt = "<nil>", `did you mean "timeout"?`
	configMap := func(name, labels, data string) []string {
		return []string{"apply", "--filename", objectFile(t, fmt.Sprintf("kind: ConfigMap\nmetadata: {name: %s, labels: {%s}}\ndata: {%s}", name, labels, data))}
	}
	typo := configMap(config.PolicyName, "", "timout: 5m")

	mustSay(ns, misspelt, typo...)
	mustSay(ns, "rules, line 1", configMap("more", `teardown.dev/rules: "true"`, "rules: '[{name: a, selectr: b}]'")...)
	mustSay(ns, misspelt, "patch", "configmap", config.PolicyName, "--namespace", harness.SystemNamespace, "--dry-run=server", "--patch", `{"data": {"timout": "5m"}}`)
	mustSay(ns, accepted, configMap("another-programs", "", "timout: 5m")...)
	mustSay(off, accepted, typo...)

	mustSay(ns, accepted, configMap(config.PolicyName, "", "rules: '[{name: db, selector: app=database}]'")...)
	mustSay(ns, misspelt, typo...)
	// A busy function leaves the warnings out.
	harness.Eventually(t, "a warning of the selector", func() bool {
		_, err := ns.TryKubectl(append(configMap(config.PolicyName, "", "rules: '[{name: db, selector: app=databse}]'"), "--dry-run=server", "--warnings-as-errors")...)
		return strings.Contains(fmt.Sprint(err), "did you mean database?")
	})

	// One that has got in all the same can be labelled and deleted.
	ns.ForcePolicy(harness.Policy{"timout": "5m"})
	ns.WaitEvent("PolicyRefused", misspelt)
	mustSay(ns, accepted, "label", "configmap", config.PolicyName, "new=label")
	mustSay(ns, accepted, "delete", "configmap", config.PolicyName)
	ns.MustSurvive(pods...)
}
