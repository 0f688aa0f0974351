// Package doctor checks an install, and says how to fix what is wrong. It leaves everything as it was.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	namespace    string
	namespaces   []*ownership.Object
	function     live.FunctionPods
	gate         config.Gate
	scalesToZero bool
	// usingExec names the namespaces whose own rules run commands.
	usingExec []string

	check string
	// unread is the failure of a get in this check. What the check finds after that would be a guess, and is dropped.
	unread   error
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
		err := step.run(ctx)
		if err, d.unread = cmp.Or(d.unread, err), nil; apierrors.IsForbidden(err) {
			d.add(Unknown, "Run doctor as a cluster administrator.", "%v", err)
		} else if err != nil {
			d.add(Failed, "Check that the API server is healthy, and run doctor again.", "%v", err)
		}
	}
	return d.findings
}

func (d *doctor) add(verdict Grade, fix, format string, args ...any) {
	if d.unread == nil {
		d.findings = append(d.findings, Finding{Check: d.check, Verdict: verdict, Message: fmt.Sprintf(format, args...), Fix: fix})
	}
}

// conclude marks the check as OK unless something has been found.
func (d *doctor) conclude(format string, args ...any) {
	if !slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Check == d.check }) {
		d.add(OK, "", format, args...)
	}
}

// get returns nil if there is no such object or no such kind, or if it fails.
func (d *doctor) get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	o, err := d.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		d.unread = cmp.Or(d.unread, err)
	}
	return o
}

func modeOf(namespace *ownership.Object) config.Mode { return config.ModeOf(namespace.Labels) }
