package hook

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

// Teardown tells one teardown from every other of its namespace, earlier ones included.
type Teardown string

// Target is a pod to drain. The UID tells it from a replacement of the same name.
type Target struct {
	Name string
	UID  types.UID
	// Teardown is the one whose copy of the Secret the hook uses.
	Teardown Teardown
}

// Result is how a pod's hook has fared so far.
type Result struct {
	Drained bool
	// Failure is the latest one, until the pod says "not yet" or has drained. It is safe to show.
	Failure string
	// FailingSince is the start of the first attempt that has failed since then. It is
	// zero while the API server cannot be read, since the pod is not being asked.
	FailingSince time.Time
	// Failures counts the requests that failed. It never falls.
	Failures int
}

// Runner runs one namespace's hooks in the background.
type Runner struct {
	pool      *Pool
	namespace string
	changed   func()
	share     share
	keyring   keyring

	ctx     context.Context // the lifetime of every drain
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	jobs map[Target]*job
}

type job struct {
	cancel context.CancelFunc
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
		share:   p.newShare(),
		keyring: keyring{cluster: p.cluster, namespace: namespace},
		ctx:     ctx, stop: stop,
		jobs: map[Target]*job{},
	}
}

// Prepare names the open teardowns that have hooks. It reads the Secret for those that
// are new, whose hooks may start after it has been deleted, and drops the copies of those
// that are over. A failed read shows in the Result of each hook that needs the Secret.
func (r *Runner) Prepare(ctx context.Context, open ...Teardown) {
	if begun := r.keyring.keep(open); len(begun) > 0 {
		_, _ = r.keyring.get(ctx, begun[0]) // one read serves them all
	}
}

// Sync starts the hooks of new targets, and cancels and forgets those of targets
// that are no longer listed. A hook is retried until then. Sync never blocks.
func (r *Runner) Sync(hooks map[Target]config.Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for target, job := range r.jobs {
		if _, listed := hooks[target]; !listed {
			job.cancel()
			delete(r.jobs, target)
		}
	}
	for target, hook := range hooks {
		if r.jobs[target] == nil && r.ctx.Err() == nil {
			r.jobs[target] = r.start(target, hook)
		}
	}
}

// Results returns the Result of each target of the last Sync.
func (r *Runner) Results() map[types.UID]Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[types.UID]Result, len(r.jobs))
	for target, job := range r.jobs {
		results[target.UID] = job.result
	}
	return results
}

// Close cancels every hook and returns when none is running.
func (r *Runner) Close() {
	r.stop()
	r.Sync(nil)
	r.running.Wait()
	r.keyring.keep(nil)
}

func (r *Runner) start(target Target, hook config.Hook) *job {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &job{cancel: cancel}
	var began time.Time
	reach := func(ctx context.Context, send func(Endpoint) error) error {
		return r.share.do(ctx, func() error {
			pod, err := r.locate(ctx, target, hook)
			began = time.Now() // the wait for a slot and for the API server is not the pod's
			if err != nil {
				return err
			}
			return send(pod)
		})
	}
	r.running.Go(func() {
		err := Drain(ctx, hook, reach, func(failure error) { r.update(j, func() { j.note(failure, began) }) })
		if err == nil {
			r.update(j, func() { j.result = Result{Drained: true, Failures: j.result.Failures} })
		}
	})
	return j
}

func (r *Runner) update(j *job, change func()) {
	r.mu.Lock()
	before := j.result
	change()
	differs := j.result != before
	r.mu.Unlock()
	if differs {
		r.changed()
	}
}

// locate reads the pod last, so that its IP is as fresh as it can be.
func (r *Runner) locate(ctx context.Context, target Target, hook config.Hook) (Endpoint, error) {
	var secret Secret
	if needsSecret(hook) {
		var err error
		if secret, err = r.keyring.get(ctx, target.Teardown); err != nil {
			return Endpoint{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	pod, err := r.pool.cluster.Pod(ctx, r.namespace, target.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return Endpoint{}, readError{fmt.Errorf("reading the pod: %w", err)}
	}
	if err != nil || pod == nil || pod.UID != target.UID {
		return Endpoint{}, errors.New("the pod is gone")
	}
	endpoint, err := endpointOf(pod, hook.Port, r.pool.limits.AllowHostNetworkHooks)
	endpoint.Secret = secret
	return endpoint, err
}
