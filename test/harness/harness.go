// Package harness is what the end-to-end tests, the demo and the benchmarks share:
// a namespace for each test, the function installed as users install it, and ways
// to see what became of a pod. Its helpers fail the test rather than return errors.
//
// It uses the cluster of test/cluster, inside which the tests must run, or the one
// that E2E_KUBECONFIG names. It never falls back on the user's current context.
package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// T is the part of testing.T that the harness needs, so that the demo can use it too.
type T interface {
	Helper()
	Name() string
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Patience is how long a test waits for something that must happen. It is long
// because the machine may be busy; only a failing test uses it up.
const Patience = 90 * time.Second

const pollInterval = 100 * time.Millisecond

// Eventually waits until done reports true.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	EventuallyWithin(t, Patience, what, done)
}

// EventuallyWithin is Eventually with a limit of the caller's.
func EventuallyWithin(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", limit, what)
		}
	}
}

// Consistently fails if holds reports false at any time during the period.
func Consistently(t T, period time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(period); holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return
		}
	}
	t.Fatalf("no longer true: %s", what)
}

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Feature is something that not every cluster has.
type Feature string

// The features, each worded to follow "needs".
const (
	// Kubelet means the test cluster's own node: its processes, files and network.
	Kubelet Feature = "the test cluster's real node"
	// Containers means that pods really run, on that node or on a cluster of the user's.
	Containers Feature = "nodes that run containers"
	Serving    Feature = "Knative Serving"
	Eventing   Feature = "Knative Eventing"
	// Standalone means that the tests install the function as a Deployment, which they do wherever Eventing is missing.
	Standalone Feature = "the function as a Deployment"
	// Audit means the test cluster's own API server, with either kind of node.
	Audit Feature = "the test cluster's API server and its audit log"
)

// Has reports whether the cluster has the feature.
func Has(t T, feature Feature) bool {
	t.Helper()
	return connect(t).features[feature]
}

var skipped struct {
	sync.Mutex
	lines []string
}

// Need skips the test on a cluster that lacks a feature. In CI it fails instead.
func Need(t T, features ...Feature) {
	t.Helper()
	for _, feature := range features {
		if Has(t, feature) {
			continue
		}
		if os.Getenv("CI") != "" {
			t.Fatalf("needs %s, and CI skips nothing", feature)
		}
		skipped.Lock()
		skipped.lines = append(skipped.lines, fmt.Sprintf("%s needs %s", t.Name(), feature))
		skipped.Unlock()
		t.Skipf("needs %s", feature)
	}
}

// Skipped says which tests Need has skipped and why, or nothing if none.
func Skipped() string {
	skipped.Lock()
	defer skipped.Unlock()
	if len(skipped.lines) == 0 {
		return ""
	}
	return fmt.Sprintf("%d tests did NOT run on this cluster; as root on Linux, `make test` runs them all:\n  %s\n",
		len(skipped.lines), strings.Join(slices.Sorted(slices.Values(skipped.lines)), "\n  "))
}

// Check fails the test if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// lasting is the test's context, still usable while the test cleans up.
func lasting(t T) context.Context { return context.WithoutCancel(t.Context()) }
