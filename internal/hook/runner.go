package hook

import (
	"context"
	"errors"
	"reflect"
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

// jobID is one step of one pod's drain, or one asking of a probe in one pod.
type jobID struct {
	target
	step   int
	asking planner.ProbeID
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

	mu            sync.Mutex
	open          map[planner.TeardownKey]teardown
	steps, probes map[jobID]*job
}

// job is a step or a probe in the background.
type job struct {
	cancel context.CancelFunc
	// step has only its Hook for a probe.
	step   planner.Drain
	result planner.HookResult
	// firstFailed is when the pod's run of failures began. It outlasts a readError.
	firstFailed time.Time
	// answer is nil until a probe has ended.
	answer *planner.ProbeResult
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
		steps: map[jobID]*job{}, probes: map[jobID]*job{},
	}
}

// Prepare takes the open teardowns. It reads the Secret for the new ones that need it,
// whose hooks may start after it has been deleted, and drops the copies of those that are over.
// A failed read shows in the result of each hook that needs the Secret.
func (r *Runner) Prepare(ctx context.Context, records ...planner.Record) {
	open := map[planner.TeardownKey]teardown{}
	var keyed []teardown
	for i := range records {
		record := &records[i]
		open[record.Key] = teardown{record.Key, record.Started.UnixNano()}
		if record.Rule.UsesSecret() {
			keyed = append(keyed, open[record.Key])
		}
	}
	r.mu.Lock()
	r.open = open
	r.mu.Unlock()
	if begun := r.keyring.keep(keyed); len(begun) > 0 {
		_, _ = r.keyring.get(ctx, begun[0]) // one read serves them all
	}
}

// SyncSteps starts the steps that are new, and cancels and forgets those that are no longer
// listed. A step is retried until then. One that is running takes up new Peers and Requested,
// and starts anew if its Hook has changed. It never blocks.
func (r *Runner) SyncSteps(drains ...planner.Drain) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := make(map[jobID]planner.Drain, len(drains))
	for _, drain := range drains {
		wanted[jobID{target: target{idOf(drain.Pod), r.open[drain.Teardown]}, step: drain.Step}] = drain
	}
	r.sync(r.steps, wanted, r.drain)
}

// sync makes the jobs those that are wanted, and runs each new one. The caller holds the lock.
func (r *Runner) sync(jobs map[jobID]*job, wanted map[jobID]planner.Drain, run func(context.Context, target, planner.Drain, *job)) {
	for id, job := range jobs {
		if step, listed := wanted[id]; listed && reflect.DeepEqual(step.Hook, job.step.Hook) {
			job.step = step
			continue
		}
		job.cancel()
		delete(jobs, id)
	}
	for id, step := range wanted {
		if jobs[id] == nil && r.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(r.ctx)
			j := &job{cancel: cancel, step: step}
			jobs[id] = j
			r.running.Go(func() { run(ctx, id.target, step, j) })
		}
	}
}

// Results says how each step of the last SyncSteps has fared, which lists a pod at most once.
// FailingSince is zero while the API server cannot be read, since the pod is not being asked.
func (r *Runner) Results() map[types.UID]planner.HookResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[types.UID]planner.HookResult, len(r.steps))
	for id, job := range r.steps {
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

// drain runs a step until it is done or ctx ends.
func (r *Runner) drain(ctx context.Context, target target, step planner.Drain, j *job) {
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
}

// update changes a job, and tells of it if its result or its answer is another.
func (r *Runner) update(j *job, change func()) {
	r.mu.Lock()
	before := *j
	change()
	differs := !reflect.DeepEqual(j.result, before.result) || j.answer != before.answer
	r.mu.Unlock()
	if differs {
		r.changed()
	}
}
