package hook

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// teardown tells one teardown from every other of its namespace. Its key alone comes round again.
type teardown struct {
	key     planner.TeardownKey
	started int64
}

// podID tells a pod from a replacement of the same name.
type podID struct {
	name string
	uid  types.UID
}

func idOf(pod *ownership.Object) podID { return podID{pod.Name, pod.UID} }

// target is a pod, and the teardown whose copy of the Secret its hooks use.
type target struct {
	podID
	teardown teardown
}

// stepID is one step of one pod's drain.
type stepID struct {
	target
	step int
}

// Runner runs one namespace's hooks in the background.
type Runner struct {
	pool      *Pool
	namespace string
	changed   func()
	// Probes have a share of their own, so that they never queue behind long steps.
	share, probeShare share
	repeats           repeats
	keyring           keyring

	ctx     context.Context // the lifetime of every drain
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	open   map[planner.TeardownKey]teardown
	jobs   map[stepID]*job
	probes map[probeID]*probeJob
}

type job struct {
	cancel context.CancelFunc
	step   planner.Drain
	result planner.HookResult
	// firstFailed is when the pod's run of failures began. It outlasts a readError.
	firstFailed time.Time
}

// note takes in the outcome of an attempt: a failure, or a NotYetError.
func (j *job) note(failure error, began time.Time) {
	if notYet, ok := errors.AsType[NotYetError](failure); ok {
		j.result, j.firstFailed = planner.HookResult{Unmet: string(notYet), Failures: j.result.Failures}, time.Time{}
		return
	}
	j.result = planner.HookResult{Failure: failure.Error(), Failures: j.result.Failures + 1}
	if errors.As(failure, new(readError)) {
		return
	}
	if j.firstFailed.IsZero() {
		j.firstFailed = began
	}
	j.result.FailingSince = j.firstFailed
}

// For returns a namespace's Runner, which works until ctx ends or it is closed.
// It calls changed, which must not block, from its own goroutines after a result changes.
func (p *Pool) For(ctx context.Context, namespace string, changed func()) *Runner {
	ctx, stop := context.WithCancel(ctx)
	return &Runner{
		pool: p, namespace: namespace, changed: changed,
		share: p.newShare(), probeShare: p.newShare(), repeats: p.newRepeats(),
		keyring: keyring{cluster: p.cluster, namespace: namespace},
		ctx:     ctx, stop: stop,
		jobs: map[stepID]*job{}, probes: map[probeID]*probeJob{},
	}
}

// Prepare takes the open teardowns. It reads the Secret for the new ones that have steps or probes,
// whose hooks may start after it has been deleted, and drops the copies of those that are over.
// A failed read shows in the result of each hook that needs the Secret.
func (r *Runner) Prepare(ctx context.Context, records ...planner.Record) {
	open := map[planner.TeardownKey]teardown{}
	for i := range records {
		if record := &records[i]; record.HasHooks() {
			open[record.Key] = teardown{record.Key, record.Started.UnixNano()}
		}
	}
	r.mu.Lock()
	r.open = open
	r.mu.Unlock()
	if begun := r.keyring.keep(slices.Collect(maps.Values(open))); len(begun) > 0 {
		_, _ = r.keyring.get(ctx, begun[0]) // one read serves them all
	}
}

// SyncSteps starts the steps that are new, and cancels and forgets those that are no longer
// listed. A step is retried until then. One that is running takes up new Peers and Requested,
// and starts anew if its Hook has changed. It never blocks.
func (r *Runner) SyncSteps(drains ...planner.Drain) {
	r.mu.Lock()
	defer r.mu.Unlock()
	steps := make(map[stepID]planner.Drain, len(drains))
	for _, drain := range drains {
		steps[stepID{target{idOf(drain.Pod), r.open[drain.Teardown]}, drain.Step}] = drain
	}
	for id, job := range r.jobs {
		if step, listed := steps[id]; listed && reflect.DeepEqual(step.Hook, job.step.Hook) {
			job.step = step
			continue
		}
		job.cancel()
		delete(r.jobs, id)
	}
	for id, step := range steps {
		if r.jobs[id] == nil && r.ctx.Err() == nil {
			r.jobs[id] = r.start(id.target, step)
		}
	}
}

// Results says how each step of the last SyncSteps has fared, which lists a pod at most once.
// FailingSince is zero while the API server cannot be read, since the pod is not being asked.
func (r *Runner) Results() map[types.UID]planner.HookResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[types.UID]planner.HookResult, len(r.jobs))
	for id, job := range r.jobs {
		result := job.result
		result.Step = id.step
		results[id.uid] = result
	}
	return results
}

// Close cancels every step and probe, and returns when none is running.
func (r *Runner) Close() {
	r.stop()
	r.SyncSteps()
	r.SyncProbes()
	r.running.Wait()
	r.keyring.keep(nil)
}

func (r *Runner) start(target target, step planner.Drain) *job {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &job{cancel: cancel, step: step}
	var (
		began     time.Time
		peers     rotation
		repeating bool
	)
	// request is one to the pod, or to this peer.
	request := func(ctx context.Context, now planner.Drain, peer podID, send func(Endpoint) error) error {
		return r.share.do(ctx, func() error {
			read := r.pool.cluster.Pod
			if now.Requested {
				read = r.pool.cluster.AnyPod
			}
			pod, err := r.locate(ctx, target, step.Hook, read, peer)
			began = time.Now() // the wait for a slot and for the API server is not the pod's
			if err != nil {
				if errors.As(err, new(peerError)) && !errors.As(err, new(readError)) {
					peers.fail()
				}
				return err
			}
			pod.largeReplies = r.share.largeReplies
			// A peer that the call has named stays, whatever the pod itself then answers to polls.
			if err = send(pod); err != nil && !errors.As(err, new(NotYetError)) && (step.Hook.Peer || step.Hook.WaitsOnly() || !errors.As(err, new(pollError))) {
				peers.fail()
			}
			return err
		})
	}
	reach := func(ctx context.Context, send func(Endpoint) error) error {
		if repeating {
			if err := r.repeats.wait(ctx); err != nil {
				return err
			}
		}
		r.mu.Lock()
		now := j.step // the last SyncSteps may have brought other peers
		r.mu.Unlock()
		began = time.Now()
		next, err := peers.next(now)
		for i := 0; i < len(next) && err == nil; i++ {
			err = request(ctx, now, next[i], send)
		}
		return err
	}
	r.running.Go(func() {
		result, err := Drain(ctx, step.Hook, step.Values, reach, func(failure error) {
			repeating = true
			r.update(j, func() { j.note(failure, began) })
		})
		if err == nil {
			r.update(j, func() {
				result.Failures = j.result.Failures
				j.result = result
			})
		}
	})
	return j
}

func (r *Runner) update(j *job, change func()) {
	r.mu.Lock()
	before := j.result
	change()
	differs := !reflect.DeepEqual(j.result, before)
	r.mu.Unlock()
	if differs {
		r.changed()
	}
}
