package hook_test

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

const metrics = `# HELP in_flight Requests.
# TYPE in_flight gauge
in_flight{pool="main",node="db-12"} 2
in_flight{node="db-1",pool="main"} 1e0 1700000000
in_flight{pool="spare"} 0
in_flight_peak 99
# TYPE wait histogram
wait_bucket{le="+Inf"} 4
wait_count 4
lag NaN
`

// rehearse runs a step, after one that has captured ID, on a pod that always gives one reply.
func rehearse(t *testing.T, id, fields string, reply hook.Reply) (planner.HookResult, error) {
	t.Helper()
	steps, err := config.ParseSteps("[{exec: [a], capture: ID}, {"+fields+"}]", config.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	pod := hook.Endpoint{Name: "db-12", Address: netip.MustParseAddrPort("192.0.2.1:1")}
	return hook.Rehearse(steps[1], config.Values{"ID": id}).Try(t.Context(), pod, func(hook.Call) (hook.Reply, bool) { return reply, true })
}

func TestAnswers(t *testing.T) {
	const yes, no = "yes", "no"
	const members = `{"m": [{"at": "db-12", "lag": 3}, {"at": "a.b", "lag": "0"}], "by": {"db-12": "up", "a.b": "down"}}`
	for _, tt := range []struct{ question, body, want string }{
		{`metric: in_flight, atMost: 3`, metrics, yes},
		{`metric: in_flight, atMost: 2.5`, metrics, no},
		{`metric: in_flight, atMost: 3`, strings.ReplaceAll(metrics, "\n", "\r\n"), yes},
		{`metric: in_flight, atMost: 0`, "in_flight 0", yes},
		{`metric: 'in_flight{pool="spare"}', atMost: 0`, metrics, yes},
		{`metric: 'in_flight{pool="main", node="$(POD_NAME)"}', equals: 2.0`, metrics, yes},
		{`metric: wait_count, equals: 4`, metrics, yes},
		{`metric: wait_count, atMost: 0, not: true`, metrics, yes},
		{`metric: 'in_flight{pool="mian"}', atMost: 0`, metrics, `no series in_flight{pool="mian"}`},
		{`metric: in_fl, atMost: 0, not: true`, metrics, "no series in_fl"},
		{`metric: in_flight, atMost: 0`, "<html>" + private, "no series"},
		{`metric: in_flight, atMost: 0`, "in_flight " + private, "not in Prometheus' text format"},
		{`metric: lag, atMost: 0, not: true`, metrics, "lag is NaN"},
		{`atMost: 0`, " 0\n", yes},
		{`atMost: 0`, private, "the reply is NaN, infinite or no number"},
		{`atMost: 0`, "", "no number"},
		{`jsonPath: '.m[*].lag', atMost: 3`, members, yes},
		{`jsonPath: '.m[*].lag', atMost: 2`, members, no},
		{`jsonPath: '.m[?(@.at=="x")].lag', atMost: 2`, members, "has nothing at"},
		{`equals: syncing, not: true`, "idle", yes},
		{`equals: syncing, not: true`, "syncing", no},
		{`jsonPath: .state, equals: syncing, not: true`, "{}", "has nothing at"},
		{`not: true`, "", no},
		{`jsonPath: '.m[?(@.at=="$(POD_NAME)")].lag', equals: 3`, members, yes},
		{`jsonPath: '.m[?(@.at=="$(ID)")].lag', equals: 0`, members, yes},
		{`jsonPath: '.by.$(ID)', equals: down`, members, yes},
		{`jsonPath: "$.by['$(ID)']", equals: down`, members, yes},
		{`jsonPath: '$(POD_NAME)', equals: 1`, `{"db-12": 1}`, yes},
	} {
		result, err := rehearse(t, "a.b", "port: 1, until: {path: /, "+tt.question+"}", hook.Reply{Code: http.StatusOK, Body: tt.body})
		got := map[bool]string{true: yes, false: no}[result.Drained]
		if err != nil {
			got = err.Error()
		}
		if got != tt.want && (err == nil || tt.want == yes || tt.want == no || !strings.Contains(got, tt.want)) || strings.Contains(got+result.Unmet, private) {
			t.Errorf("%s: %s, want %s", tt.question, got, tt.want)
		}
	}
}

func TestAValueStaysAValue(t *testing.T) {
	for fields, want := range map[string]string{
		`port: 1, path: /, capture: {X: '.m[?(@.at=="$(ID)")].id'}`:        "does not fit",
		`port: 1, path: /, scheme: https, serverName: $(ID).db`:            "not a host name",
		`port: 1, until: {path: /, metric: 'up{node="$(ID)"}', atMost: 1}`: "no series",
	} {
		_, err := rehearse(t, private+`",a="`, fields, hook.Reply{Code: http.StatusOK, Body: `up{node="` + private + `",a=""} 1`})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), private) {
			t.Errorf("%s: %v, want %q", fields, err, want)
		}
	}
}

func TestANoNamesItsQuestionAndShowsOutputOnlyIfAsked(t *testing.T) {
	const waits = "port: 1, until: {path: /state, equals: OK}"
	for _, tt := range []struct {
		fields string
		reply  hook.Reply
		want   string
	}{
		{waits, hook.Reply{Code: 200, Body: "ok"}, `whether GET "/state" on port 1 has its body = "OK"`},
		{waits + ", showOutput: true", hook.Reply{Code: 200, Body: "first\r\n\x1b[2Jok\r\n\n"}, `has its body = "OK" (it said " [2Jok")`},
		{waits + ", showOutput: true", hook.Reply{Code: 200, Body: strings.Repeat("é", 5000)}, `(it said "` + strings.Repeat("é", 98) + `...")`},
		{waits + ", showOutput: true", hook.Reply{Code: 500, Body: "no quorum"}, `Internal Server Error (it said "no quorum")`},
		{"port: 1, showOutput: true, until: {path: /, jsonPath: .n, atMost: 0}", hook.Reply{Code: 200, Body: "{\n\"n\": 4\n}"}, `has {.n} at most 0 (it said "4")`},
		{"exec: [leave], showOutput: true", hook.Reply{Code: 252}, "exited with code 252 (it said nothing)"},
	} {
		result, err := rehearse(t, "", tt.fields, tt.reply)
		got := result.Unmet
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, tt.want) {
			t.Errorf("%s: %q, want it to end in %q", tt.fields, got, tt.want)
		}
	}
}

func TestShowOutputPrefersACommandsComplaint(t *testing.T) {
	f := newFixture(t, nil)
	f.complaint, f.run = "Error:\nno such node\n", prints("Leaving ...\n", 252)
	mustFail(t, f.start("exec: [leave], showOutput: true"), `exited with code 252 (it said "no such node")`)
}

func TestASkippedStepSaysSo(t *testing.T) {
	for code, skipped := range map[int]bool{0: true, 1: false} {
		f := newFixture(t, nil)
		f.run = func(ctx context.Context, command []string, stdout io.Writer) error {
			return prints("", map[string]int{"gone": code}[command[0]])(ctx, command, stdout)
		}
		if result := drained(t, f.start("exec: [leave], unless: {exec: [gone]}")); result.Skipped != skipped {
			t.Errorf("when unless exits with %d, the result is %+v", code, result)
		}
	}
}

func TestEveryPeerMustSayYesInOneRound(t *testing.T) {
	t.Parallel()
	var behind atomic.Value
	behind.Store("db-1")
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == behind.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	f.server.Start()
	runner := f.startStep(planner.Drain{Hook: f.hook("peer: all, until: {path: /$(PEER_NAME)}"), Peers: f.peers("db-0", "db-1", "db-2")})
	unmetAt := func(peer string) {
		t.Helper()
		if result := resultWhen(t, runner, peer+" says no", func(r planner.HookResult) bool {
			return r.Drained || strings.Contains(r.Unmet, "the peer "+peer)
		}); result.Drained || result.Failures > 0 {
			t.Fatalf("result = %+v while %s is behind", result, peer)
		}
	}
	unmetAt("db-1")
	behind.Store("db-2")
	unmetAt("db-2")
	behind.Store("none")
	drained(t, runner)
	if got := f.received(); strings.Join(got[len(got)-3:], ",") != "GET /db-0,GET /db-1,GET /db-2" {
		t.Errorf("the requests end with %q", got[len(got)-3:])
	}

	// The last member has nobody to wait for.
	mustDrain(t, f.start("peer: all, until: {path: /}"))
}
