package hook_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/exec"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

// prints is a program that writes output and exits with a code.
func prints(output string, code int) func(context.Context, []string, io.Writer) error {
	return func(_ context.Context, _ []string, stdout io.Writer) error {
		_, _ = io.WriteString(stdout, output)
		if code != 0 {
			return exec.CodeExitError{Err: errors.New(private), Code: code}
		}
		return nil
	}
}

func (f *fixture) startStep(step planner.Drain) *hook.Runner {
	runner := f.runner()
	step.Pod = target
	runner.SyncSteps(step)
	return runner
}

// using returns a step that may use $(ID), with that value.
func (f *fixture) using(id, fields string) planner.Drain {
	f.t.Helper()
	steps, err := config.ParseSteps("[{exec: [a], capture: ID}, {"+fields+"}]", f.limits)
	if err != nil {
		f.t.Fatal(err)
	}
	return planner.Drain{Hook: steps[1], Values: config.Values{"ID": id}}
}

func (f *fixture) mustHaveReceived(want ...string) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.received()); diff != "" {
		f.t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func drained(t *testing.T, runner *hook.Runner) planner.HookResult {
	t.Helper()
	eventually(t, "the step is done", func() bool { return runner.Results()[target.UID].Drained })
	return runner.Results()[target.UID]
}

func TestExecPicksItsContainerAndKeepsAVariableOneArgument(t *testing.T) {
	for _, tt := range []struct{ field, annotation, want string }{
		{want: "proxy"}, {annotation: "db", want: "db"}, {annotation: "absent", want: "proxy"},
		{field: ", container: proxy", annotation: "db", want: "proxy"},
	} {
		f := newFixture(t, nil)
		f.run = prints(strings.Repeat("unread ", 1<<18), 0)
		f.pod.Annotations = map[string]string{"kubectl.kubernetes.io/default-container": tt.annotation}
		mustDrain(t, f.startStep(f.using(`a b; "$(POD_NAME)"`, "exec: [dbctl, $(ID), db@$(POD_IP), $$(ID)]"+tt.field)))
		f.mustHaveReceived(`db-12/` + tt.want + ` ["dbctl" "a b; \"$(POD_NAME)\"" "db@127.0.0.1" "$(ID)"]`)
	}
}

func TestExecFailureIsNamedAndEchoesNothing(t *testing.T) {
	t.Parallel()
	fails := func(err error) func(context.Context, []string, io.Writer) error {
		return func(context.Context, []string, io.Writer) error { return err }
	}
	for want, run := range map[string]func(context.Context, []string, io.Writer) error{
		`exec "dbctl": it exited with code 3`: prints(private, 3),
		"longer than 1048576 bytes":           prints(strings.Repeat(private, 1<<18), 0),
		"container proxy has no such program": fails(errors.New(private + ": executable file not found in $PATH")),
		"could not run it in container proxy": fails(errors.New("exec?command=" + private)),
		"an admission webhook or policy":      fails(apierrors.NewForbidden(corev1.Resource("pods"), private, errors.New("denied the request"))),
		"kubectl create rolebinding teardown-exec --clusterrole=teardown-exec --serviceaccount=teardown-system:teardown -n shop": fails(
			apierrors.NewForbidden(corev1.Resource("pods"), private, io.EOF)),
		"did not exit within 1s": func(ctx context.Context, _ []string, _ io.Writer) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		f := newFixture(t, nil)
		f.run = run
		mustFail(t, f.startStep(f.using(private, "exec: [dbctl, $(ID)], capture: OUT, timeout: 1s")), want)
	}
}

func TestExecRunsOnlyWhereItMay(t *testing.T) {
	for want, change := range map[string]func(*fixture, *planner.Drain){
		"not eligible":            func(f *fixture, _ *planner.Drain) { f.ineligible = true },
		"the pod is gone":         func(f *fixture, s *planner.Drain) { f.pod.UID, s.Requested = "replacement", true },
		"ALLOW_EXEC_HOOKS":        func(f *fixture, _ *planner.Drain) { f.limits.AllowExecHooks = false },
		`no container named "db"`: func(f *fixture, _ *planner.Drain) { f.pod.Spec.Containers[1].Name = "other" },
		"was not captured":        func(_ *fixture, s *planner.Drain) { s.Values = nil },
	} {
		f := newFixture(t, nil)
		f.run = prints("", 0)
		step := f.using("1", "exec: [dbctl, $(ID)], container: db")
		change(f, &step)
		mustFail(t, f.startStep(step), want)
		f.mustHaveReceived()
	}
}

func TestHeldRequestStandsInForEligibility(t *testing.T) {
	f := newFixture(t, nil)
	f.run, f.ineligible = prints("", 0), true
	mustDrain(t, f.startStep(planner.Drain{Hook: f.hook("exec: [dbctl]"), Requested: true}))
}

func TestUntilPollsACommand(t *testing.T) {
	t.Parallel()
	for until, busy := range map[string]func(context.Context, []string, io.Writer) error{
		"":                       prints("", 1),
		", matches: ^id=$(ID)$":  prints("role:x\r\nid=1x2\r\n", 0),
		", matches: ^id=1.2$$|z": prints("id=1.23", 0),
	} {
		f := newFixture(t, nil)
		runs := []func(context.Context, []string, io.Writer) error{prints("1.2\n", 0), busy, prints("role:x\r\nid=1.2\r\nend", 0)}
		f.run = func(ctx context.Context, command []string, stdout io.Writer) error {
			return runs[len(f.received())-1](ctx, command, stdout)
		}
		mustDrain(t, f.start("exec: [leave], capture: ID, until: {exec: [left, $(ID)]"+until+"}"))
		f.mustHaveReceived(`db-12/proxy ["leave"]`, `db-12/proxy ["left" "1.2"]`, `db-12/proxy ["left" "1.2"]`)
	}
}

func TestEqualsTakesVariables(t *testing.T) {
	t.Parallel()
	for equals, yes := range map[string]string{
		"$(POD_NAME)/$(ID)": "db-12/7", "$$(ID)": "$(ID)", "$$(OTHER)": "$(OTHER)",
	} {
		f := newFixture(t, nil)
		outputs := []string{"", "no", yes}
		f.run = func(ctx context.Context, command []string, stdout io.Writer) error {
			return prints(outputs[min(len(f.received()), len(outputs))-1], 0)(ctx, command, stdout)
		}
		mustDrain(t, f.startStep(f.using("7", "exec: [leave], until: {exec: [who], equals: "+equals+"}")))
		f.mustHaveReceived(`db-12/proxy ["leave"]`, `db-12/proxy ["who"]`, `db-12/proxy ["who"]`)
	}
}

func TestCapture(t *testing.T) {
	f := newFixture(t, reply(200, `{"header":{"id":"77"},"big":10276657743932975437,"m":[{"n":1,"at":"a"},{"n":2,"at":"b"}]}`))
	f.server.Start()
	got := drained(t, f.start(`path: /, capture: {ID: .header.id, BIG: .big, AT: "{.m[?(@.n==2)].at}"}`)).Captured
	if diff := cmp.Diff(config.Values{"ID": "77", "BIG": "10276657743932975437", "AT": "b"}, got); diff != "" {
		t.Errorf("captured (-want +got):\n%s", diff)
	}
	for value, want := range map[string]string{
		`[]`: "has 0 values", `["hunter2","b"]`: "has 2 values", `[""]`: "empty", `[null]`: "empty", `["hunter2\nb"]`: "not one line",
		`["` + strings.Repeat(private, 40) + `"]`: "longer than 256 bytes", private: "not JSON",
	} {
		f := newFixture(t, reply(200, `{"ids":`+value+`}`))
		f.server.Start()
		mustFail(t, f.start(`path: /, capture: {ID: "{.ids[*]}"}`), want)
	}
}

func TestCapturedValueStaysInItsPlace(t *testing.T) {
	f := newFixture(t, reply(200, ""))
	f.server.Start()
	mustDrain(t, f.startStep(f.using(`a/"&?`, `port: admin, path: "/m/$(ID)?id=$(ID)", body: {id: $(ID)}`)))
	for value, path := range map[string]string{"..": "/m/$(ID)", ".": "/m/$(ID)", "../" + private: "/m/$(ID)", private: "/m/%2$(ID)"} {
		mustFail(t, f.startStep(f.using(value, "port: admin, path: "+path)), "not valid or leads elsewhere")
	}
	f.mustHaveReceived(`POST /m/a%2F%22&%3F?id=a%2F%22%26%3F {"id":"a/\"\u0026?"}`)
}

func TestAcceptedStatusIsSuccess(t *testing.T) {
	f := newFixture(t, reply(404, ""))
	f.server.Start()
	mustDrain(t, f.start("path: /remove, accept: [404, 410]"))
	mustFail(t, f.start("path: /remove, accept: 410"), "404")
	mustFail(t, f.start("path: /remove, accept: 404, until: {path: /status}"), `GET "/status"`)
}

func TestUnlessIsAskedBeforeEachTry(t *testing.T) {
	t.Parallel()
	const ask, call = "GET /role", "POST /failover"
	for name, tt := range map[string]struct {
		replies []http.HandlerFunc
		want    []string
	}{
		"nothing to do":              {[]http.HandlerFunc{reply(200, "replica")}, []string{ask}},
		"needed":                     {[]http.HandlerFunc{reply(200, "leader"), reply(200, "")}, []string{ask, call}},
		"it worked though it failed": {[]http.HandlerFunc{reply(200, "leader"), reply(500, ""), reply(200, "replica")}, []string{ask, call, ask}},
		"no answer is not a no":      {[]http.HandlerFunc{reply(500, ""), reply(200, "replica")}, []string{ask, ask}},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
				tt.replies[min(int(requests.Add(1)), len(tt.replies))-1](w, r)
			})
			f.server.Start()
			drained(t, f.start("path: /failover, unless: {path: /role, equals: replica}"))
			f.mustHaveReceived(tt.want...)
		})
	}
}

func TestEachStepAndEachCorrectionRunsOnce(t *testing.T) {
	f := newFixture(t, reply(200, ""))
	f.server.Start()
	runner := f.runner()
	for _, next := range []struct {
		index int
		path  string
	}{{0, "/a"}, {0, "/a"}, {1, "/a"}, {1, "/corrected"}} {
		step := drainOf(f.hook("path: " + next.path))
		step.Step = next.index
		runner.SyncSteps(step)
		if result := drained(t, runner); result.Step != next.index {
			t.Errorf("result = %+v; want that of step %d", result, next.index)
		}
	}
	f.mustHaveReceived("POST /a", "POST /a", "POST /corrected")
}
