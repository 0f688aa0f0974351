package hook_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"teardown/config"
	"teardown/internal/hook"
)

var probed = hook.ProbeTarget{Name: target.Name, UID: target.UID, Teardown: target.Teardown}

func (f *fixture) probe(fields string) config.Probe {
	f.t.Helper()
	rules := "- {name: a, selector: a, stages: [{name: s, probe: {" + fields + "}}]}"
	document, err := config.Parse(config.Source{Data: map[string]string{"rules": rules}}, f.limits)
	if err != nil {
		f.t.Fatal(err)
	}
	return *config.Resolve(nil, []*config.Document{document}, f.limits).Rules[0].Stages[0].Probe
}

func answer(t *testing.T, runner *hook.Runner, probed hook.ProbeTarget) (result hook.ProbeOutcome) {
	t.Helper()
	eventually(t, "the probe has ended", func() (ended bool) {
		result, ended = runner.ProbeResults()[probed]
		return ended
	})
	return result
}

func TestProbeAnswers(t *testing.T) {
	t.Parallel()
	const get, metric = "port: admin, path: /", "port: admin, path: /, matches: ^is_leader 1$"
	tests := []struct {
		fields  string
		handler http.HandlerFunc
		run     func(context.Context, []string, io.Writer) error
		want    hook.ProbeAnswer
	}{
		{fields: get, handler: reply(200, ""), want: hook.Passed},
		{fields: get, handler: reply(503, ""), want: hook.NotPassed},
		{fields: get, handler: reply(500, private), want: hook.NoAnswer},
		{fields: get + ", timeout: 1s", handler: hang, want: hook.NoAnswer},
		{fields: get + ", credentials: absent", handler: reply(200, ""), want: hook.NoAnswer},
		{fields: metric, handler: reply(200, "# is_leader\nis_leader 1\nup 1\n"), want: hook.Passed},
		{fields: metric, handler: reply(200, "# is_leader 1\nis_leader 0\n"), want: hook.NotPassed},
		{fields: "exec: [role]", run: prints("", 0), want: hook.Passed},
		{fields: "exec: [role]", run: prints("", 1), want: hook.NotPassed},
		{fields: "exec: [role], equals: master", run: prints("slave\n", 0), want: hook.NotPassed},
		{fields: "exec: [role], equals: master", run: prints("master\n", 1), want: hook.NoAnswer},
	}
	for _, tt := range tests {
		f := newFixture(t, tt.handler)
		f.run, f.ineligible = tt.run, true
		f.server.Start()
		runner := f.runner()
		runner.SyncProbes(map[hook.ProbeTarget]config.Probe{probed: f.probe(tt.fields)})
		got := answer(t, runner, probed)
		if got.Answer != tt.want || (got.Failure != "") != (tt.want == hook.NoAnswer) || strings.Contains(got.Failure, private) {
			t.Errorf("%s: result = %+v; want %s", tt.fields, got, tt.want)
		}
	}
}

func TestProbeIsAskedOnceARoundAndWaitsForNoOne(t *testing.T) {
	f := newFixture(t, hang)
	f.run, f.limits.MaxHookRequests = prints("", 0), 2
	f.server.Start()
	runner := f.runner()
	long, silent := hook.Step{Hook: f.hook("path: /, timeout: 5m")}, f.probe("port: admin, path: /, timeout: 5m")
	runner.Sync(map[hook.Target]hook.Step{target: long, {Name: "db-1", UID: target.UID}: long})
	hanging := hook.ProbeTarget{Name: "db-2", UID: target.UID}
	runner.SyncProbes(map[hook.ProbeTarget]config.Probe{hanging: silent})
	eventually(t, "both steps and a probe hang", func() bool { return len(f.received()) == 3 })

	for _, round := range []int{1, 1, 2} {
		asked := probed
		asked.Round = round
		runner.SyncProbes(map[hook.ProbeTarget]config.Probe{hanging: silent, asked: f.probe("exec: [role]")})
		if got := answer(t, runner, asked); got.Answer != hook.Passed || len(runner.ProbeResults()) != 1 || len(f.received()) != 3+round {
			t.Fatalf("round %d: results = %+v after %q", round, runner.ProbeResults(), f.received())
		}
	}
}
