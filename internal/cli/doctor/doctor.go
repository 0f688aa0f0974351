// Package doctor checks an install, and says how to fix what is wrong. It leaves everything as it was.
package doctor

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/ownership"
)

const reinstall = "Apply the install's manifest again, or run helm upgrade."

// Grade is how a check came out.
type Grade string

// The verdicts.
const (
	OK     Grade = "ok"
	Failed Grade = "FAIL"
	// Doubtful is for what may be meant, and is probably a mistake.
	Doubtful Grade = "warning"
	// Unknown is for a check that could not be made.
	Unknown Grade = "unknown"
)

// Finding is one line of the report.
type Finding struct {
	Check   string `json:"check"`
	Verdict Grade  `json:"verdict"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// doctor is one run of the checks.
type doctor struct {
	*live.Connection
	// namespace is empty for all that have opted in.
	namespace  string
	namespaces []*ownership.Object
	function   live.FunctionPods
	gate       config.Gate
	// usingExec names the namespaces whose own rules run commands.
	usingExec []string

	check    string
	findings []Finding
}

// Check examines the install, and one namespace or, given "", all that have opted in.
func Check(ctx context.Context, cluster *live.Connection, namespace string) []Finding {
	d := &doctor{Connection: cluster, namespace: namespace, gate: cluster.Settings.Gate}
	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"function", d.checkFunction},
		{"namespaces", d.checkNamespaces},
		{"gate", d.checkGate},
		{"collector", d.checkCollector},
		{"hold", d.checkHold},
		{"fence", d.checkFunctionPolicy},
		{"reinstall", d.checkReinstallPolicy},
		{"rbac", d.checkRights},
		{"events", d.checkEvents},
		{"policies", d.checkPolicies},
		{"rules", d.checkRules},
	} {
		d.check = step.name
		if err := step.run(ctx); apierrors.IsForbidden(err) {
			d.add(Unknown, "Run doctor as a cluster administrator.", "%v", err)
		} else if err != nil {
			d.add(Failed, "Check that the API server is healthy, and run doctor again.", "%v", err)
		}
	}
	return d.findings
}

func (d *doctor) add(verdict Grade, fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{Check: d.check, Verdict: verdict, Message: fmt.Sprintf(format, args...), Fix: fix})
}

// conclude marks the check as OK unless something has been found.
func (d *doctor) conclude(format string, args ...any) {
	if !slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Check == d.check }) {
		d.add(OK, "", format, args...)
	}
}

func modeOf(namespace *ownership.Object) config.Mode { return config.ModeOf(namespace.Labels) }
