package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/planner"
)

// reportWithin is how many polls the function gets to report the end of a teardown whose pods are gone.
const reportWithin = 30

// UnknownOutcome is that of a teardown whose end the function has not reported.
const UnknownOutcome planner.Outcome = "unknown"

// Conclusion is how a teardown ended.
type Conclusion struct {
	Outcome planner.Outcome
	Message string
}

// Conclusions is called when Watch has seen the last pod go. It gives the function's own word on the teardowns
// that were seen, and on those of the scope that ran beside them. If none was, that is the scope's last deletion.
// With drains, the caller knows of pods with steps, so that there has to be one.
func (w *Watcher) Conclusions(ctx context.Context, drains bool) (all []Conclusion, _ error) {
	for _, name := range slices.Sorted(maps.Keys(w.namespaces)) {
		n := w.namespaces[name]
		if w.scope.Namespace == "" && len(n.seen) == 0 {
			continue
		}
		conclusions, err := w.awaitConclusions(ctx, n, drains)
		if err != nil {
			return nil, err
		}
		all = append(all, conclusions...)
	}
	return all, nil
}

func (w *Watcher) awaitConclusions(ctx context.Context, n *namespace, drains bool) ([]Conclusion, error) {
	for polls := 0; ; polls++ {
		function, err := w.cluster.Function(ctx)
		if err == nil {
			err = w.cluster.ReadHistory(ctx, &n.History, n.Name, n.deleted)
		}
		if err != nil {
			return nil, err
		}
		conclusions := n.conclusions(w.scope, drains)
		unknown := slices.ContainsFunc(conclusions, func(e Conclusion) bool { return e.Outcome == UnknownOutcome })
		if !unknown || function.Down() || n.History.Forbidden || polls == reportWithin {
			return conclusions, nil
		}
		if err := w.cluster.Await(ctx, nil, live.PollEvery); err != nil {
			return nil, err
		}
	}
}

func (n *namespace) conclusions(scope live.Scope, drains bool) (conclusions []Conclusion) {
	unknown := func(title string) {
		why := "the function has not reported its end"
		if n.History.Forbidden {
			why = "you may not list its Events"
		}
		conclusions = append(conclusions, Conclusion{UnknownOutcome, "The pods of " + title + " are gone, but may not have been drained: " + why + "."})
	}
	var followed []*live.Run
	for i := range n.seen {
		t := &n.seen[i]
		run := n.History.Of(t)
		if run != nil && run.Over() {
			followed = append(followed, run)
		} else if hasSteps(t) || (run != nil && run.Announced && !n.History.Forbidden) {
			unknown(t.Title)
		}
	}
	over := slices.DeleteFunc(slices.Clone(n.History.Runs), func(run *live.Run) bool {
		return !run.Over() || (!slices.Contains(followed, run) && !scope.CoversRun(run))
	})
	if len(n.seen) == 0 {
		followed = n.lastDeletion(over)
	}
	for _, run := range over {
		if slices.ContainsFunc(followed, func(other *live.Run) bool { return run == other || run.Ended.After(other.Started) }) {
			conclusions = append(conclusions, Conclusion{run.Outcome, run.Conclusion})
		}
	}
	if drains && len(conclusions) == 0 {
		unknown(scope.Owner.String())
	}
	return conclusions
}

// lastDeletion returns at most one run. It passes over those whose subject has been created again.
func (n *namespace) lastDeletion(over []*live.Run) (last []*live.Run) {
	var ended time.Time
	for _, run := range over {
		if run.Reason == config.ReasonDelete && !run.Ended.Before(ended) && (n.graph == nil || (live.Scope{Owner: run.Subject}).Find(n.graph) == nil) {
			last, ended = []*live.Run{run}, run.Ended
		}
	}
	return last
}

func hasSteps(t *planner.Status) bool {
	return slices.ContainsFunc(t.Remaining, func(pod planner.PodStatus) bool { return len(pod.Steps) > 0 })
}

// see notes a teardown of whose end the function owes a report.
func (n *namespace) see(t *planner.Status) {
	// One that the function has yet to take up seems to start anew at each reading.
	same := func(seen planner.Status) bool { return seen.Key == t.Key && n.History.Of(&seen) == n.History.Of(t) }
	if !slices.ContainsFunc(n.seen, same) {
		n.seen = append(n.seen, *t)
	}
}
