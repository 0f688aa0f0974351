package hook

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

// Teardown tells one teardown from every other of its namespace, earlier ones included.
type Teardown string

// Target is one step of one pod's drain. The UID tells the pod from a replacement of the same name.
type Target struct {
	Name string
	UID  types.UID
	// Teardown is the one whose copy of the Secret the hook uses.
	Teardown Teardown
	// Step is the step's index.
	Step int
}

// Step is what to run for a Target.
type Step struct {
	Hook config.Hook
	// Values are what earlier steps have captured.
	Values config.Values
	// Peers are the pods that the step may call or name, the best first.
	Peers []Peer
	// Requested says that a held request proves the pod's deletion, so that its owners are not read.
	Requested bool
}

// Result is how a pod's step has fared so far.
type Result struct {
	// Teardown and Step are those of the Target.
	Teardown Teardown
	Step     int
	// Drained says that the step is done.
	Drained bool
	// Captured is what this step captured, once it is done. It is not safe to show.
	Captured config.Values
	// Failure is the latest one, until the pod says "not yet" or has drained. It is safe to show.
	Failure string
	// FailingSince is the start of the first attempt that has failed since then. It is
	// zero while the API server cannot be read, since the pod is not being asked.
	FailingSince time.Time
	// Failures counts the requests of this step that failed. It never falls.
	Failures int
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
	jobs   map[Target]*job
	probes map[ProbeTarget]*probeJob
}

type job struct {
	cancel context.CancelFunc
	step   Step
	result Result
	// firstFailed is when the pod's run of failures began. It outlasts a readError.
	firstFailed time.Time
}

// note takes in the outcome of an attempt: a failure, or nil for "not yet".
func (j *job) note(failure error, began time.Time) {
	if failure == nil {
		j.result, j.firstFailed = Result{Failures: j.result.Failures}, time.Time{}
		return
	}
	j.result = Result{Failure: failure.Error(), Failures: j.result.Failures + 1}
	if errors.As(failure, new(readError)) {
		return
	}
	if j.firstFailed.IsZero() {
		j.firstFailed = began
	}
	j.result.FailingSince = j.firstFailed
}

// For returns a namespace's Runner, which works until ctx ends or it is closed.
// It calls changed, which must not block, from its own goroutines after a Result changes.
func (p *Pool) For(ctx context.Context, namespace string, changed func()) *Runner {
	ctx, stop := context.WithCancel(ctx)
	return &Runner{
		pool: p, namespace: namespace, changed: changed,
		share: p.newShare(), probeShare: p.newShare(), repeats: p.newRepeats(),
		keyring: keyring{cluster: p.cluster, namespace: namespace},
		ctx:     ctx, stop: stop,
		jobs: map[Target]*job{}, probes: map[ProbeTarget]*probeJob{},
	}
}

// Prepare names the open teardowns that have steps or probes. It reads the Secret for those that
// are new, whose hooks may start after it has been deleted, and drops the copies of those
// that are over. A failed read shows in the Result of each hook that needs the Secret.
func (r *Runner) Prepare(ctx context.Context, open ...Teardown) {
	if begun := r.keyring.keep(open); len(begun) > 0 {
		_, _ = r.keyring.get(ctx, begun[0]) // one read serves them all
	}
}

// Sync starts the steps of new targets, and cancels and forgets those of targets that
// are no longer listed. A step is retried until then. One that is running takes up new
// Peers and Requested, and starts anew if its Hook has changed. Sync never blocks.
func (r *Runner) Sync(steps map[Target]Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for target, job := range r.jobs {
		if step, listed := steps[target]; listed && reflect.DeepEqual(step.Hook, job.step.Hook) {
			job.step = step
			continue
		}
		job.cancel()
		delete(r.jobs, target)
	}
	for target, step := range steps {
		if r.jobs[target] == nil && r.ctx.Err() == nil {
			r.jobs[target] = r.start(target, step)
		}
	}
}

// Results returns the Result of each target of the last Sync, which lists a pod at most once.
func (r *Runner) Results() map[types.UID]Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[types.UID]Result, len(r.jobs))
	for target, job := range r.jobs {
		result := job.result
		result.Teardown, result.Step = target.Teardown, target.Step
		results[target.UID] = result
	}
	return results
}

// Close cancels every step and probe, and returns when none is running.
func (r *Runner) Close() {
	r.stop()
	r.Sync(nil)
	r.SyncProbes(nil)
	r.running.Wait()
	r.keyring.keep(nil)
}

func (r *Runner) start(target Target, step Step) *job {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &job{cancel: cancel, step: step}
	var (
		began     time.Time
		peers     rotation
		repeating bool
	)
	reach := func(ctx context.Context, send func(Endpoint) error) error {
		if repeating {
			if err := r.repeats.wait(ctx); err != nil {
				return err
			}
		}
		return r.share.do(ctx, func() error {
			pod, err := r.locateStep(ctx, target, j, &peers)
			began = time.Now() // the wait for a slot and for the API server is not the pod's
			if err != nil {
				return err
			}
			pod.largeReplies = r.share.largeReplies
			// A peer that the call has named stays, whatever the pod itself then answers to polls.
			if err = send(pod); err != nil && (step.Hook.Peer || !errors.As(err, new(pollError))) {
				peers.fail()
			}
			return err
		})
	}
	r.running.Go(func() {
		captured, err := Drain(ctx, step.Hook, step.Values, reach, func(failure error) {
			repeating = true
			r.update(j, func() { j.note(failure, began) })
		})
		if err == nil {
			r.update(j, func() { j.result = Result{Drained: true, Captured: captured, Failures: j.result.Failures} })
		}
	})
	return j
}

// locateStep finds a job's pod and peer as the last Sync described them.
func (r *Runner) locateStep(ctx context.Context, target Target, j *job, peers *rotation) (endpoint Endpoint, err error) {
	r.mu.Lock()
	step := j.step
	r.mu.Unlock()
	read := r.pool.cluster.Pod
	if step.Requested {
		read = r.pool.cluster.AnyPod
	}
	var peer Peer
	if step.Hook.NeedsPeer() {
		if peer, err = peers.pick(step.Peers); err != nil {
			return Endpoint{}, err
		}
	}
	endpoint, err = r.locate(ctx, target, step.Hook, read, peer)
	if errors.As(err, new(peerError)) && !errors.As(err, new(readError)) {
		peers.fail()
	}
	return endpoint, err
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
