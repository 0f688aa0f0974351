package hook_test

import (
	"context"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// peers adds pods at the fixture's server.
func (f *fixture) peers(names ...string) (peers []*ownership.Object) {
	f.others = map[string]*corev1.Pod{}
	for _, name := range names {
		f.others[name] = f.pod.DeepCopy()
		f.others[name].UID = types.UID(name)
		peers = append(peers, named(name, types.UID(name)))
	}
	return peers
}

func TestPeerCallMovesOnAfterAFailureAndOutlivesThePod(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/db-1/remove/db-12" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	f.server.Start()
	peers := f.peers("db-0", "db-1", "db-2", "db-3")
	f.others["db-0"].Status.Phase = corev1.PodPending
	f.pod.Status = corev1.PodStatus{Phase: corev1.PodFailed}
	drained(t, f.startStep(planner.Drain{Hook: f.hook("peer: true, path: /$(PEER_NAME)/remove/$(POD_NAME), until: {path: /$(PEER_NAME)}"), Peers: peers}))
	f.mustHaveReceived("POST /db-1/remove/db-12", "POST /db-2/remove/db-12", "GET /db-2")
}

func TestUnfitPeerIsNeitherCalledNorNamed(t *testing.T) {
	for want, change := range map[string]func(*fixture, *corev1.Pod){
		"peer db-0: the pod is gone":        func(_ *fixture, peer *corev1.Pod) { peer.UID = "replacement" },
		"peer db-0: the pod is terminating": func(_ *fixture, peer *corev1.Pod) { peer.DeletionTimestamp = new(metav1.Now()) },
		"peer db-0: the pod is on its host": func(f *fixture, _ *corev1.Pod) { f.limits.AllowHostNetworkHooks = false },
		"the pod is gone":                   func(f *fixture, _ *corev1.Pod) { f.pod.UID = "replacement" },
	} {
		for _, fields := range []string{"peer: true, path: /remove", "exec: [move, $(PEER_IP)]"} {
			f := newFixture(t, reply(200, ""))
			f.run = prints("", 0)
			f.server.Start()
			peers := f.peers("db-0")
			change(f, f.others["db-0"])
			mustFail(t, f.startStep(planner.Drain{Hook: f.hook(fields), Peers: peers}), want)
			f.mustHaveReceived()
		}
	}
}

func TestCommandWaitsForAPeerAndKeepsItWhilePolling(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	f.run = func(context.Context, []string, io.Writer) error {
		if len(f.received()) == 2 {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	peers := f.peers("db-0", "db-1")
	step := planner.Drain{Pod: target, Hook: f.hook("exec: [move, $(PEER_NAME), $(PEER_IP)], until: {exec: [moved, $(PEER_NAME)]}")}
	runner := f.startStep(step)
	mustFail(t, runner, "no other pod")
	step.Peers = peers
	runner.SyncSteps(step)
	drained(t, runner)
	f.mustHaveReceived(`db-12/proxy ["move" "db-0" "127.0.0.1"]`, `db-12/proxy ["moved" "db-0"]`, `db-12/proxy ["moved" "db-0"]`)
}
