package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"teardown/test/apiserver"
)

// noon is the time of every command that a test runs against an apiserver.Server.
var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// stoppedClock always shows noon, and makes every pause short.
type stoppedClock struct{ clock.RealClock }

func (stoppedClock) Now() time.Time                       { return noon }
func (stoppedClock) Since(t time.Time) time.Duration      { return noon.Sub(t) }
func (stoppedClock) After(time.Duration) <-chan time.Time { return time.After(20 * time.Millisecond) }

// cluster is a small API server with the namespace shop, which is in enforce.
type cluster struct {
	*apiserver.Server
	t *testing.T
}

func newCluster(t *testing.T, objects ...string) cluster {
	t.Helper()
	shop := `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {teardown.dev/mode: enforce}}}`
	return cluster{apiserver.Start(t, strings.Join(append([]string{shop}, objects...), "\n---\n")), t}
}

// setOf is a StatefulSet. Pods whose set is left out of a cluster have a deleted owner.
func setOf(name string, metadata ...string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: %s, %s}}`, name, strings.Join(metadata, ", "))
}

// podOf is a running pod of the StatefulSet that its name begins with.
func podOf(name string, metadata ...string) string {
	set, _, _ := strings.Cut(name, "-")
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, labels: {app: %s},
 ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: %[2]s, uid: shop-%[2]s, controller: true}], %s}}`, name, set, strings.Join(metadata, ", "))
}

// terminatingUntil keeps a pod, as its kubelet would, until the test drops its finalizer.
func terminatingUntil(end time.Time) string {
	return "finalizers: [example.com/kubelet], deletionGracePeriodSeconds: 30, deletionTimestamp: " + end.Format(time.RFC3339)
}

func policyOf(data string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: config-teardown}, data: {` + data + `}}`
}

// functionPod has been Ready since the given time.
func functionPod(since time.Time) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: teardown-system, name: function, labels: {app.kubernetes.io/name: teardown}},
 spec: {containers: [{name: function, args: [serve]}]}, status: {conditions: [{type: Ready, status: "True", lastTransitionTime: %s}]}}`, since.Format(time.RFC3339))
}

// invocation is a command, and all that it has printed on either stream.
type invocation struct {
	t    *testing.T
	line string
	done chan struct{}
	code int

	mu     sync.Mutex
	output strings.Builder
}

func (i *invocation) Write(text []byte) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.output.Write(text)
}

func (i *invocation) printed() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.output.String()
}

// start runs a command in shop, with the input on standard input.
func (c cluster) start(line, input string) *invocation {
	i := &invocation{t: c.t, line: line, done: make(chan struct{})}
	root := newRootCommand(stoppedClock{})
	root.SetIn(strings.NewReader(input))
	root.SetOut(i)
	root.SetErr(i)
	// Only a test that fails uses this up.
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	go func() {
		defer close(i.done)
		defer cancel()
		i.code = run(ctx, root, append([]string{"teardown", "--kubeconfig", c.Kubeconfig, "-n", "shop"}, strings.Fields(line)...))
	}()
	c.t.Cleanup(func() { <-i.done })
	return i
}

func (c cluster) run(line string) *invocation { return c.start(line, "") }

// await returns once the command, which is still running, has printed the text.
func (i *invocation) await(text string) {
	i.t.Helper()
	for !strings.Contains(i.printed(), text) {
		select {
		case <-i.done:
			i.t.Fatalf("teardown %s ended before it printed %q:\n%s", i.line, text, i.printed())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// mustEnd checks the exit code, and that the output matches each pattern but those that start with "!".
func (i *invocation) mustEnd(code int, patterns ...string) {
	i.t.Helper()
	if <-i.done; i.code != code {
		i.t.Errorf("teardown %s exited with %d, want %d:\n%s", i.line, i.code, code, i.printed())
	}
	for _, pattern := range patterns {
		if plain, absent := strings.CutPrefix(pattern, "!"); regexp.MustCompile("(?m)"+plain).MatchString(i.printed()) == absent {
			i.t.Errorf("teardown %s: want %q in:\n%s", i.line, pattern, i.printed())
		}
	}
}

// mustHaveCalled checks all that was done to the pods.
func (c cluster) mustHaveCalled(want ...string) {
	c.t.Helper()
	got := strings.FieldsFunc(strings.ReplaceAll(c.CallsIn("shop"), ", ", ","), func(r rune) bool { return r == ',' })
	if slices.Sort(got); !slices.Equal(got, want) {
		c.t.Errorf("the pods got %q, want %q", got, want)
	}
}
