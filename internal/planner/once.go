package planner

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

const (
	// tryNextPodAfter is how long a once step may fail in one pod before it is tried in another.
	tryNextPodAfter = 3 * time.Second
	// maxTried keeps a step that fails everywhere from using up a large stage's timeout.
	maxTried = 3
)

// OnceKey names a step that runs once for its stage.
type OnceKey string

func onceKey(stage config.Stage, step int) OnceKey { return OnceKey(fmt.Sprint(stage.Name, "/", step)) }

// Once is how far such a step has got. Its JSON is a stored format.
type Once struct {
	// Tried lists the pods in which it has run. The last is the present one.
	Tried  []types.UID   `json:"tried,omitempty"`
	Done   bool          `json:"done,omitempty"`
	Values config.Values `json:"values,omitempty"`
	// GivenUp is set if it is Done without having succeeded.
	GivenUp bool `json:"givenUp,omitempty"`
}

func (r *Record) setOnce(key OnceKey, once Once) {
	if r.Once == nil {
		r.Once = map[OnceKey]Once{}
	}
	r.Once[key] = once
	r.changed()
}

// onceRunner picks the pod in which a once step runs while another waits for it. That
// may be a pod of a later batch, so that a crashed pod is not stopped ahead of a backup.
func (p *planning) onceRunner(t *teardown, waiting *pod, index int) *pod {
	key := onceKey(waiting.Stage, index)
	tried := t.Once[key].Tried
	var current, untried *pod
	for _, pod := range t.pods {
		switch {
		case !t.canRunOnce(pod, waiting):
		case len(tried) > 0 && tried[len(tried)-1] == pod.Pod.UID:
			current = pod
		case len(tried) < maxTried && !slices.Contains(tried, pod.Pod.UID) && (untried == nil || (pod.Pod.Ready && !untried.Pod.Ready)):
			untried = pod
		}
	}
	if current != nil {
		since := p.hookResult(t, current, index).FailingSince
		if since.IsZero() || (untried == nil && (current == waiting || waiting.Steps[index].OnFailure != config.FailureHold)) {
			return current
		}
		if p.draining[current.Pod.UID] || p.Now.Before(since.Add(tryNextPodAfter)) {
			p.recheckAt(since.Add(tryNextPodAfter))
			return current
		}
	}
	if untried == nil {
		untried, tried = waiting, nil
	}
	t.setOnce(key, Once{Tried: append(slices.Clip(tried), untried.Pod.UID)})
	return untried
}

// canRunOnce requires the same step to be the pod's next, since it may use what the earlier ones capture.
func (t *teardown) canRunOnce(pod, waiting *pod) bool {
	// A step that has begun commits a requested pod, which must not happen ahead of its turn.
	inTurn := t.Reason == "" || t.inCurrentBatch(pod)
	return inTurn && pod.stage == waiting.stage && !pod.Pod.Terminating() && t.needsDrain(pod) && t.member(pod).Step == t.member(waiting).Step
}

// skippedOnce reports whether a step that a whole stage needed has been given up.
func (r *Record) skippedOnce() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Once)), func(once Once) bool { return once.GivenUp })
}
