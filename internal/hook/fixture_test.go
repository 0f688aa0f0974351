package hook_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

var target = named("db-12", "uid-12")

func named(name string, uid types.UID) *ownership.Object {
	return &ownership.Object{Ref: ownership.Ref{Name: name, UID: uid}}
}

// drainOf is a step for target, in the teardown "db".
func drainOf(step config.Hook) planner.Drain {
	return planner.Drain{Pod: target, Teardown: "db", Hook: step}
}

// open returns the records of teardowns that need the Secret.
func open(keys ...planner.TeardownKey) (records []planner.Record) {
	for _, key := range keys {
		records = append(records, planner.Record{Key: key, Rule: config.Rule{Stages: []config.Stage{{Steps: []config.Hook{{Credentials: "db"}}}}}})
	}
	return records
}

// fixture is a pod that is a server on loopback, and a cluster that shows it under any name.
type fixture struct {
	t      *testing.T
	server *httptest.Server
	limits config.Limits

	mu     sync.Mutex
	pod    corev1.Pod
	secret map[string]string
	// complaint is what each command writes to its standard error.
	complaint string
	// unlimited leaves out the keys that let the credentials "db" go to any path of the server.
	unlimited bool
	requests  []string
	// queued has the namespace of each read at low priority.
	queued []string
	// podErr and secretErr are the API server's answers, if set.
	podErr, secretErr error
	// ineligible makes the pod's owners prove nothing.
	ineligible bool
	// others are the pods that differ from pod, by name.
	others map[string]*corev1.Pod
	// run stands in for the pod's programs. They are listed among the requests.
	run func(ctx context.Context, command []string, stdout io.Writer) error
}

// newFixture leaves the server for the test to start.
func newFixture(t *testing.T, handler http.HandlerFunc) *fixture {
	t.Helper()
	f := &fixture{t: t, limits: config.DefaultLimits()}
	f.limits.AllowHostNetworkHooks = true
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.change(func() { f.requests = append(f.requests, strings.TrimSpace(r.Method+" "+r.RequestURI+" "+string(body))) })
		handler(w, r)
	}))
	f.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(f.server.Close)
	f.listenOn(f.server.Listener)
	return f
}

func (f *fixture) listenOn(listener net.Listener) {
	address := netip.MustParseAddrPort(listener.Addr().String())
	f.server.Listener = listener
	f.pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: target.UID},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy"}, {
			Name:  "db",
			Ports: []corev1.ContainerPort{{Name: "admin", ContainerPort: int32(address.Port())}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address.Addr().String()},
	}
}

func (f *fixture) port() string { return fmt.Sprint(f.pod.Spec.Containers[1].Ports[0].ContainerPort) }

func (f *fixture) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fixture) received() (requests []string) {
	f.change(func() { requests = slices.Clone(f.requests) })
	return requests
}

func (f *fixture) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	if f.ineligible {
		return nil, errors.New("the pod is not eligible")
	}
	return f.AnyPod(ctx, namespace, name)
}

type lowPriorityKey struct{}

func (*fixture) LowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, true)
}

func (f *fixture) AnyPod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	if ctx.Value(lowPriorityKey{}) != nil {
		f.change(func() { f.queued = append(f.queued, namespace) })
	}
	f.change(func() { pod, err = cmp.Or(f.others[name], &f.pod).DeepCopy(), f.podErr })
	pod.Namespace, pod.Name = namespace, name
	return pod, err
}

func (f *fixture) Exec(ctx context.Context, _, name, container string, command []string, stdout, stderr io.Writer) error {
	if stderr != nil {
		_, _ = io.WriteString(stderr, f.complaint)
	}
	f.change(func() { f.requests = append(f.requests, fmt.Sprintf("%s/%s %q", name, container, command)) })
	return f.run(ctx, command, stdout)
}

func (f *fixture) HookSecret(context.Context, string) (*corev1.Secret, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.secretErr != nil {
		return nil, f.secretErr
	}
	if f.secret == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), config.HookSecret)
	}
	secret := &corev1.Secret{Data: map[string][]byte{}}
	if !f.unlimited {
		secret.Data["db.ports"], secret.Data["db.paths"] = []byte(f.port()), []byte("/*")
	}
	for key, value := range f.secret {
		secret.Data[key] = []byte(value)
	}
	return secret, nil
}

func (f *fixture) hook(fields string) config.Hook {
	f.t.Helper()
	if strings.Contains(fields, "path:") {
		fields = "port: admin, " + fields
	}
	parsed, err := config.ParseSteps("{"+fields+"}", config.DefaultLimits())
	if err != nil {
		f.t.Fatal(err)
	}
	return parsed[0]
}

func (f *fixture) pool(qps int) *hook.Pool {
	return hook.NewPool(f, config.Settings{SystemNamespace: "teardown-system", QPS: qps, Limits: f.limits})
}

func (f *fixture) runner() *hook.Runner {
	runner := f.pool(config.DefaultSettings().QPS).For(f.t.Context(), "shop", func() {})
	f.t.Cleanup(runner.Close)
	return runner
}

func (f *fixture) start(fields string) *hook.Runner {
	runner := f.runner()
	runner.Prepare(f.t.Context(), open("db")...)
	runner.SyncSteps(drainOf(f.hook(fields)))
	return runner
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// outcome waits for the hook's first success or failure.
func outcome(t *testing.T, runner *hook.Runner) (result planner.HookResult) {
	t.Helper()
	eventually(t, "the hook has a result", func() bool {
		result = runner.Results()[target.UID]
		return result.Drained || result.Failures > 0
	})
	return result
}

func mustDrain(t *testing.T, runner *hook.Runner) {
	t.Helper()
	if result := outcome(t, runner); !result.Drained || result.Failures > 0 {
		t.Fatalf("result = %+v; want it drained", result)
	}
}

// private is what a pod or a Secret holds, and no failure may repeat.
const private = "hunter2"

func mustFail(t *testing.T, runner *hook.Runner, want string) {
	t.Helper()
	result := outcome(t, runner)
	if result.Drained || !strings.Contains(result.Failure, want) || strings.Contains(result.Failure, private) {
		t.Fatalf("result = %+v; want a failure with %q, and without %q", result, want, private)
	}
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
