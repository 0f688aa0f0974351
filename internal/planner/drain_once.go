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

// OnceKey names a step that runs once for its stage and reason.
type OnceKey string

// NewOnceKey takes the index of the step among all those of its stage.
func NewOnceKey(stage config.Stage, step int, reason config.Reason) OnceKey {
	return OnceKey(fmt.Sprint(stage.Name, "/", step, "/", reason))
}

func (pod *pod) onceKey(s step) OnceKey { return NewOnceKey(pod.stage(), s.index, pod.stepsReason()) }

// Once is how far such a step has got. Its JSON is a stored format.
type Once struct {
	// Tried lists the pods in which it has run. The last is the present one.
	Tried  []types.UID   `json:"tried,omitempty"`
	Done   bool          `json:"done,omitempty"`
	Values config.Values `json:"values,omitempty"`
	// GivenUp is set if it is Done without having succeeded, and Missed once a pod has been stopped without it.
	GivenUp bool `json:"givenUp,omitempty"`
	Missed  bool `json:"missed,omitempty"`
}

func (r *Record) setOnce(key OnceKey, once Once) {
	if r.Once == nil {
		r.Once = map[OnceKey]Once{}
	}
	r.Once[key] = once
}

// onceRunner picks the pod in which a once step runs while this one waits for it. That
// may be a pod of a later batch, so that a crashed pod is not stopped ahead of a backup.
func (pod *pod) onceRunner(s step) *pod {
	g, key := pod.g, pod.onceKey(s)
	tried := g.Once[key].Tried
	current, untried := g.onceCandidates(pod, s, tried)
	if current != nil {
		result, _ := current.result(s)
		since := result.FailingSince
		if since.IsZero() || (untried == nil && (current == pod || !s.holds())) || !g.p.reached(since.Add(tryNextPodAfter)) || current.running {
			return current
		}
	}
	if untried == nil {
		untried, tried = pod, nil
	}
	g.setOnce(key, Once{Tried: append(slices.Clip(tried), untried.uid())})
	return untried
}

// onceCandidates finds the pod in which a once step is running, and the best in which it has not been tried.
func (g *group) onceCandidates(waiting *pod, s step, tried []types.UID) (current, untried *pod) {
	for _, pod := range g.pods {
		switch {
		case !pod.canRunOnce(waiting, s):
		case len(tried) > 0 && tried[len(tried)-1] == pod.uid():
			current = pod
		case len(tried) < maxTried && !slices.Contains(tried, pod.uid()) && (untried == nil || (pod.object.Ready && !untried.object.Ready)):
			untried = pod
		}
	}
	return current, untried
}

// canRunOnce requires the same step to be the pod's next, since it may use what the earlier ones
// capture. A requested pod that has not begun may yet be spared, and one that has
// not been probed may be of another stage, so nothing runs in those.
func (pod *pod) canRunOnce(waiting *pod, s step) bool {
	return (pod.deleted() || pod.begun()) && (pod == waiting || pod.Asked || !pod.g.Rule.HasProbes()) && pod.Stage == waiting.Stage && pod.stepsReason() == waiting.stepsReason() &&
		!pod.object.Terminating() && pod.needsDrain() && pod.stepsLeft()[0].index == s.index
}

// missOnce notes the once steps that the pod goes without.
func (pod *pod) missOnce() {
	for _, s := range pod.steps() {
		if once := pod.g.Once[pod.onceKey(s)]; once.GivenUp {
			once.Missed = true
			pod.g.setOnce(pod.onceKey(s), once)
		}
	}
}

// skippedOnce reports whether a step that a whole stage needed has been given up.
func (r *Record) skippedOnce() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Once)), func(once Once) bool { return once.GivenUp })
}
