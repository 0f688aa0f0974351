package reconciler

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// secretReads counts them. Nothing here runs a hook, so no pod is read.
type secretReads struct {
	hook.Cluster
	count int
}

func (s *secretReads) HookSecret(context.Context, string) (*corev1.Secret, error) {
	s.count++
	return &corev1.Secret{}, nil
}

func TestEachTeardownOfAKeyReadsTheSecretForItself(t *testing.T) {
	reads := &secretReads{}
	r := newRunner(t, emptyCluster(t, nil), ownership.Ref{Name: "shop"})
	r.hooks = hook.NewPool(reads, config.DefaultLimits()).For(t.Context(), "shop", func() {})
	record := planner.Record{Key: "rule/db", Rule: config.Rule{Stages: []config.Stage{{Drain: &config.Hook{}}}}}
	for _, pass := range []struct{ started, wantReads int }{{1, 1}, {1, 1}, {2, 2}} {
		record.Started = time.Unix(int64(pass.started), 0)
		r.runHooks(t.Context(), decision{Plan: planner.Plan{Records: []planner.Record{record}}})
		if reads.count != pass.wantReads {
			t.Errorf("%d reads by teardown %d; want %d", reads.count, pass.started, pass.wantReads)
		}
	}
}
