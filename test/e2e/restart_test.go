//go:build e2e && install

package e2e

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/webhook/certificates/resources"

	"teardown/config"
	"teardown/test/harness"
)

func TestInstallOutlastsARolloutAndARestartOfTheAPIServer(t *testing.T) {
	function := harness.Disrupt(t)
	enforce, strict := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Strict, nil)
	startBystander(t, strict)
	short, long := createPausedDatabase(t, enforce, 3), createPausedDatabase(t, strict, 4)
	for _, db := range []*pausedSet{short, long} {
		db.begin()
		db.ns.SetPolicy(laterPolicy)
	}

	// The new pod is Ready before the old one stops, so even enforce keeps its order.
	function.Restart()

	long.end(long.pods[0])
	short.mustFinishInOrder()
	mustHaveCompleted(t, enforce)
	mustHaveOneTimeout(t, enforce)
	strict.WaitTerminating(long.pods[1])

	function.RestartAPIServer()

	long.mustFinishInOrder()
	mustHaveCompleted(t, strict)
	mustHaveOneTimeout(t, strict)
	function.WaitReady()
}

func TestInstallHoldsThroughARestartAndARotation(t *testing.T) {
	function := harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	pod := heldPod(t, ns, nil)
	key, cert, ca, err := resources.CreateCerts(t.Context(), config.GateName, harness.SystemNamespace, time.Now().Add(time.Hour))
	harness.Check(t, err)
	patch, err := json.Marshal(corev1.Secret{Data: map[string][]byte{corev1.TLSPrivateKeyKey: key, corev1.TLSCertKey: cert, "ca.crt": ca}})
	harness.Check(t, err)
	harness.Kubectl(t, "--namespace", harness.SystemNamespace, "patch", "secret", config.GateName, "--patch", string(patch))
	waitServed(t, ns, true)
	waitForGate(t, ns, pod, true)
	stop := keepAsking(t, ns, pod)

	// The certificate ends soon, so one more replica starts in the middle of its rotation.
	function.Scale(harness.Replicas + 1)
	waitServed(t, ns, false)
	// The API server keeps its connections, and sees the new certificate only on a new one.
	function.Restart()

	stop()
	ns.MustSurvive(pod)
}
