package hook_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/internal/hook"
	"teardown/internal/planner"
)

// resultWhen waits for a Result that meets the condition.
func resultWhen(t *testing.T, runner *hook.Runner, what string, condition func(planner.HookResult) bool) (result planner.HookResult) {
	t.Helper()
	eventually(t, what, func() bool {
		result = runner.Results()[target.UID]
		return condition(result)
	})
	return result
}

func TestFailingSinceIsTheStartOfTheRun(t *testing.T) {
	t.Parallel()
	var (
		status atomic.Int32
		first  atomic.Pointer[time.Time]
	)
	status.Store(http.StatusInternalServerError)
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/status" {
			first.CompareAndSwap(nil, new(time.Now()))
			w.WriteHeader(int(status.Load()))
		}
	})
	f.server.Start()
	runner := f.start("path: /drain, until: {path: /status}")
	result := resultWhen(t, runner, "two polls have failed", func(r planner.HookResult) bool { return r.Failures >= 2 })
	if result.FailingSince.IsZero() || result.FailingSince.After(*first.Load()) {
		t.Errorf("result = %+v; want it failing since before the first poll arrived, at %v", result, *first.Load())
	}

	status.Store(http.StatusServiceUnavailable)
	resultWhen(t, runner, `"not yet" ends the run`, func(r planner.HookResult) bool { return r.Failure == "" && r.FailingSince.IsZero() })

	relapse := time.Now()
	status.Store(http.StatusInternalServerError)
	result = resultWhen(t, runner, "it fails again", func(r planner.HookResult) bool { return r.Failure != "" })
	if !result.FailingSince.After(*first.Load()) {
		t.Errorf("result = %+v; want a new run, from about %v", result, relapse)
	}

	status.Store(http.StatusOK)
	result = resultWhen(t, runner, "it has drained", func(r planner.HookResult) bool { return r.Drained })
	if result.Failure != "" || !result.FailingSince.IsZero() {
		t.Errorf("result = %+v; want no failure left", result)
	}
}

func TestCrashLoopIsOneRunOfFailures(t *testing.T) {
	t.Parallel()
	var (
		f        *fixture
		restarts atomic.Int32
	)
	// Each new process accepts the call, and is gone before it has answered a poll.
	f = newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/status" {
			f.change(func() { f.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: restarts.Add(1)}} })
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	f.server.Start()
	runner := f.start("path: /drain, until: {path: /status}")
	first := outcome(t, runner)
	later := resultWhen(t, runner, "it fails again", func(r planner.HookResult) bool { return r.Failures > first.Failures })
	if first.FailingSince.IsZero() || !later.FailingSince.Equal(first.FailingSince) {
		t.Errorf("failing since %v, and then since %v; want one run", first.FailingSince, later.FailingSince)
	}
}

func TestFailedReadIsNotThePodsFailure(t *testing.T) {
	t.Parallel()
	down := errors.New("the API server is down")
	for want, fail := range map[string]func(*fixture){
		"reading the pod":    func(f *fixture) { f.podErr = down },
		"reading the Secret": func(f *fixture) { f.secretErr = down },
	} {
		f := newFixture(t, reply(200, ""))
		f.secret = secret{"db.token": private}
		fail(f)
		f.server.Start()
		if result := outcome(t, f.start("path: /drain, credentials: db")); !strings.Contains(result.Failure, want) || !result.FailingSince.IsZero() {
			t.Errorf("result = %+v; want a failure with %q that begins no run", result, want)
		}
	}
}

func TestFailedReadSuspendsARun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, reply(500, ""))
	f.server.Start()
	runner := f.start("path: /drain")
	first := outcome(t, runner)
	f.change(func() { f.podErr = errors.New("the API server is down") })
	resultWhen(t, runner, "the pod is no longer blamed", func(r planner.HookResult) bool { return r.FailingSince.IsZero() })
	f.change(func() { f.podErr = nil })
	resumed := resultWhen(t, runner, "the pod fails again", func(r planner.HookResult) bool { return !r.FailingSince.IsZero() })
	if !resumed.FailingSince.Equal(first.FailingSince) {
		t.Errorf("failing since %v, and then since %v; want one run", first.FailingSince, resumed.FailingSince)
	}
}
