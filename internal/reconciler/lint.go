package reconciler

import (
	"context"
	"hash/maphash"
	"time"

	"golang.org/x/time/rate"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/lint"
	"teardown/internal/planner"
)

const (
	// A lint costs a list of every kind, so all namespaces share a slow rate of those that no new policy calls for.
	lintEvery, lintBurst = 6 * time.Second, 20
	// lintAgainAfter renews the Events, and finds what has changed besides the pods and the policy.
	lintAgainAfter = 21 * time.Minute
)

// NewLintRate returns a Shared.LintRate.
func NewLintRate() *rate.Limiter { return rate.NewLimiter(rate.Every(lintEvery), lintBurst) }

// Linted is what a namespace was like when it was last checked for mistakes. It outlives the controller.
type Linted struct {
	policy, pods uint64
	at           time.Time
}

var seed = maphash.MakeSeed()

// lint reports in observe mode what `teardown doctor` would. A namespace without pods has nothing to judge by.
func (c *Controller) lint(ctx context.Context, trigger Trigger, d Decision) {
	if trigger.Linted == nil || d.Input.Mode != config.Observe || len(d.Open) > 0 || trigger.Namespace.Terminating() {
		return
	}
	now, last := Linted{policy: 1, at: d.Input.Now}, *trigger.Linted
	for _, kept := range c.loader.stored.Policies {
		now.policy += maphash.String(seed, kept.Source.Name+"@"+kept.ResourceVersion)
	}
	for _, o := range d.Input.Graph.Objects() {
		if o.IsPod() && !o.Finished {
			now.pods += maphash.Comparable(seed, o.UID)
		}
	}
	switch {
	case now.pods == 0:
		return
	case trigger.Reload && now.policy != last.policy:
	case now.pods == last.pods && now.at.Sub(last.at) < lintAgainAfter, !c.LintRate.AllowN(now.at, 1):
		return
	}
	survey := lint.Survey{Client: c.Client, Settings: c.Settings, AsFunction: c.Client}
	inventory, err := survey.Read(kube.LowPriority(ctx), trigger.Namespace.Name, d.Input.Policy)
	if *trigger.Linted = now; err != nil {
		logging.FromContext(ctx).Warnw("Could not check the namespace for mistakes", "error", err)
		return
	}
	var events []planner.Event
	for _, problem := range lint.Check(inventory) {
		events = append(events, planner.Event{Reason: planner.PolicyWarning, Object: problem.Object, Message: problem.Message})
	}
	c.Reporter.Report(ctx, trigger.Namespace, events)
}
