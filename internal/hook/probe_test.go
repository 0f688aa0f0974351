package hook_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

func (f *fixture) probe(fields string) planner.ProbeCall {
	f.t.Helper()
	rules := "- {name: a, selector: a, stages: [{name: s, probe: {" + fields + "}}]}"
	document, err := config.Parse(config.Source{Data: map[string]string{"rules": rules}}, f.limits)
	if err != nil {
		f.t.Fatal(err)
	}
	probe := config.Resolve(nil, []*config.Document{document}, f.limits).Rules[0].Stages[0].Probe
	return planner.ProbeCall{ID: planner.ProbeID{Pod: target.UID}, Pod: target, Probe: *probe}
}

func answer(t *testing.T, runner *hook.Runner, probed planner.ProbeCall) (result planner.ProbeResult) {
	t.Helper()
	eventually(t, "the probe has ended", func() (ended bool) {
		result, ended = runner.ProbeResults()[probed.ID]
		return ended
	})
	return result
}

func TestProbeAnswers(t *testing.T) {
	t.Parallel()
	const get, metric = "port: admin, path: /", "port: admin, path: /, matches: ^is_leader 1$"
	tests := []struct {
		fields        string
		handler       http.HandlerFunc
		run           func(context.Context, []string, io.Writer) error
		passed, fails bool
		timesOut      bool
	}{
		{fields: get, handler: reply(200, ""), passed: true},
		{fields: get, handler: reply(503, "")},
		{fields: get, handler: reply(500, private), fails: true},
		{fields: get + ", timeout: 1s", handler: hang, fails: true, timesOut: true},
		{fields: get + ", credentials: absent", handler: reply(200, ""), fails: true},
		{fields: metric, handler: reply(200, "# is_leader\nis_leader 1\nup 1\n"), passed: true},
		{fields: metric, handler: reply(200, "# is_leader 1\nis_leader 0\n")},
		{fields: "exec: [role]", run: prints("", 0), passed: true},
		{fields: "exec: [role]", run: prints("", 1)},
		{fields: "exec: [role], equals: master", run: prints("slave\n", 0)},
		{fields: "exec: [role], equals: master", run: prints("master\n", 1), fails: true},
	}
	for _, tt := range tests {
		f := newFixture(t, tt.handler)
		f.run, f.ineligible = tt.run, true
		f.server.Start()
		runner := f.runner()
		probed := f.probe(tt.fields)
		runner.SyncProbes(probed)
		got := answer(t, runner, probed)
		if got.Passed != tt.passed || (got.Failure != "") != tt.fails || got.TimedOut != tt.timesOut || strings.Contains(got.Failure, private) {
			t.Errorf("%s: result = %+v; want passed = %t, a failure = %t, a timeout = %t", tt.fields, got, tt.passed, tt.fails, tt.timesOut)
		}
	}
}

func TestProbeIsAskedOnceARoundAndWaitsForNoOne(t *testing.T) {
	f := newFixture(t, hang)
	f.run, f.limits.MaxHookRequests = prints("", 0), 2
	f.server.Start()
	runner := f.runner()
	long, hanging := f.hook("path: /, timeout: 5m"), f.probe("port: admin, path: /, timeout: 5m")
	runner.SyncSteps(drainOf(long), planner.Drain{Pod: named("db-1", target.UID), Hook: long})
	runner.SyncProbes(hanging)
	eventually(t, "both steps and a probe hang", func() bool { return len(f.received()) == 3 })

	for _, round := range []int{1, 1, 2} {
		asked := f.probe("exec: [role]")
		asked.ID.Round = round
		runner.SyncProbes(hanging, asked)
		if got := answer(t, runner, asked); !got.Passed || len(runner.ProbeResults()) != 1 || len(f.received()) != 3+round {
			t.Fatalf("round %d: results = %+v after %q", round, runner.ProbeResults(), f.received())
		}
	}
}
