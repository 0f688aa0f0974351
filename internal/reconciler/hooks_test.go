package reconciler

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/hook"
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
	r := &drainer{Runner: hook.NewPool(reads, config.DefaultSettings()).For(t.Context(), "shop", func() {})}
	t.Cleanup(r.Close)
	record := planner.Record{Key: "rule/db", Rule: config.Rule{Stages: []config.Stage{{Steps: []config.Hook{{Credentials: "db"}}}}}}
	for _, step := range []struct{ started, wantReads int }{{1, 1}, {1, 1}, {2, 2}} {
		record.Started = time.Unix(int64(step.started), 0)
		r.Sync(t.Context(), &planner.Plan{Records: []planner.Record{record}})
		if reads.count != step.wantReads {
			t.Errorf("%d reads by teardown %d; want %d", reads.count, step.started, step.wantReads)
		}
	}
}
