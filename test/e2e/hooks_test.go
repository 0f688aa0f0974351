//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"teardown/config"
	"teardown/test/harness"
)

func TestHookDrainsEachPodBeforeItsDelete(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Apply(documented(t, "hooks.md", "name: members"))
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 2, Env: map[string]string{"DRAIN_TAKES": "1s"}}.StatefulSet())
	ns.Create(harness.Workload{Name: "live", Labels: labelled("app=db,live=true")}.StatefulSet())
	pods, live := ns.WaitPods("app=db,!live", 2), ns.WaitPods("live", 1)

	ns.Delete(owner)
	ns.MustGoInOrder(pods[1:], pods[:1])
	mustNote(t, pods, "drain", "idle", "sigterm")
	if pods[0].Noted("drain").Before(pods[1].Noted("exit")) {
		t.Error("db-0 was drained while db-1 still ran")
	}
	ns.WaitEvent("Drained", "db-0")
	ns.MustSurvive(live...)
	mustNeverNote(t, "drain", live...)
}

func TestHookWithAClientCertificateOutlivesItsSecret(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: vault
  selector: app in (front, vault)
  settle: 2m
  stages:
    - {name: front, selector: app=front}
    - name: vault
      drain: {scheme: https, serverName: vault.test, port: 8443, path: /drain, credentials: vault}
`})
	certificate, key := serverCertificate(t, "vault.test")
	clientCertificate, clientKey := clientCertificate(t)
	secret := ns.Create(hookSecret(map[string]string{
		"ca.crt": certificate, "vault.tls.crt": clientCertificate, "vault.tls.key": clientKey,
		"vault.ports": "8443", "vault.paths": "/drain",
	}))
	frontOwner := ns.Create(harness.Workload{Name: "front"}.StatefulSet())
	vaultOwner := ns.Create(harness.Workload{
		Name: "vault", Image: standInImage, Args: []string{"mutual-tls"},
		Env: map[string]string{"TLS_CERT": certificate, "TLS_KEY": key, "CLIENT_CA": clientCertificate},
	}.StatefulSet())
	front, vault := ns.WaitPods("app=front", 1), ns.WaitPods("app=vault", 1)
	awaitNote(t, "start", vault...)

	ns.Delete(vaultOwner)
	harness.Eventually(t, "the function to read the Secret, and store its record", func() bool {
		return len(ns.Records()) > 0 && slices.ContainsFunc(ns.Requests(), func(r harness.Request) bool {
			return r.User == harness.FunctionUser && r.Resource == "secrets"
		})
	})
	stored := fmt.Sprint(ns.Records())
	ns.Delete(secret)
	ns.MustSurvive(front...)
	ns.Delete(frontOwner)

	ns.MustGoInOrder(front, vault)
	mustNote(t, vault, "drain", "exit")
	if keyLine := strings.Split(clientKey, "\n")[1]; strings.Contains(stored+ns.FunctionLog()+fmt.Sprint(ns.Events("")), keyLine) {
		t.Error("the client's key is in a record, a log line or an Event")
	}
}

// clientCertificate returns a certificate that is its own CA, and its key.
func clientCertificate(t *testing.T) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	signed, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "teardown"}, private)
	harness.Check(t, err)
	certificatePEM, err := cert.EncodeCertificates(signed)
	harness.Check(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(private)
	harness.Check(t, err)
	return string(certificatePEM), string(keyPEM)
}

func TestFailedHookIsLoudAndNeverPassesAsDrained(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	const timeout = 15 * time.Second
	failures := map[string]struct{ hook, cause string }{
		"refused":   {"port: 8081, path: /drain", "connection refused"},
		"hang":      {"port: http, path: '/sleep?for=1h', timeout: 1s", "no complete reply within 1s"},
		"tls":       {"port: http, path: /drain, scheme: https", "TLS failed"},
		"denied":    {"port: http, path: '/drain?status=401'", "401"},
		"no-secret": {"port: http, path: /drain, credentials: db", "teardown-hooks is missing"},
		"hold":      {"port: http, path: /drain, credentials: db, onFailure: hold", "teardown-hooks is missing"},
	}
	var rules strings.Builder
	for name, failure := range failures {
		fmt.Fprintf(&rules, "- {name: %s, selector: app=%[1]s, timeout: %v, stages: [{name: all, drain: {%s}}]}\n", name, timeout, failure.hook)
	}
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: rules.String()})
	var owners []*harness.Object
	for name := range failures {
		owners = append(owners, ns.Create(harness.Workload{Name: name}.StatefulSet()))
	}
	continued, held := ns.WaitPods("app!=hold", len(failures)-1), ns.WaitPods("app=hold", 1)

	start := time.Now()
	for _, owner := range owners {
		ns.Delete(owner)
	}
	for name, failure := range failures {
		ns.WaitEvent("HookFailed", "Pod/"+name+"-0", failure.cause)
	}
	ns.WaitDead(continued...)
	for _, pod := range continued {
		if waited := pod.Deletion().At.Sub(start); waited < timeout {
			t.Errorf("%s went after %v, undrained and with timeout left", pod.Name, waited)
		}
	}
	ns.WaitEvent("TimedOut", "hold")
	ns.MustSurvive(held...)
	if drained := ns.Events("Drained"); len(drained) > 0 {
		t.Errorf("a failed hook passed as drained: %s", drained[0].Message)
	}

	ns.Create(drainSecret())
	mustNote(t, held, "drain", "sigterm")
	ns.WaitEvent("Drained", "hold-0")
}
