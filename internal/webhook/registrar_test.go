package webhook

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/webhook/certificates/resources"

	"teardown/config"
)

func reconcile(t *testing.T, replicas ...*registrar) {
	t.Helper()
	for _, r := range replicas {
		_, err := r.reconcile(t.Context())
		must(t, err)
	}
}

func serial(r *registrar) string { return r.serving.Load().certificate.Leaf.SerialNumber.String() }

func TestReplicasShareOneIdentityAndThenWriteNothing(t *testing.T) {
	c := newCluster(t)
	a, b := c.replica(), c.replica()
	// Its clock is behind the certificate's start.
	b.now = func() time.Time { return c.now().Add(-time.Hour) }
	reconcile(t, a)
	before := len(c.History(0))
	reconcile(t, b, a, b)
	c.mustReach(t, a, b)
	if writes := c.History(before); len(writes) > 0 {
		t.Errorf("%d more writes", len(writes))
	}
}

func TestRotationNeverLosesTheAPIServersTrust(t *testing.T) {
	c := newCluster(t)
	a, b := c.replica(), c.replica()
	reconcile(t, a, b)
	for range 3 {
		old := serial(a)
		c.elapsed += certificateLifetime - renewBefore + time.Hour
		reconcile(t, a, a, b)
		c.mustReach(t, a, b)
		if serial(a) != old {
			t.Fatal("the new certificate is served before every API server can know its authority")
		}
		c.elapsed += trustDelay
		reconcile(t, a)
		if serial(a) == old || serial(b) != old {
			t.Fatal("want the first replica on the new certificate, and the second on the old")
		}
		c.mustReach(t, a, b)
		reconcile(t, b)
	}
	if n := strings.Count(string(c.configuration(Validating).Webhooks[0].ClientConfig.CABundle), "BEGIN"); n != 2 {
		t.Errorf("%d authorities are trusted, want the last two", n)
	}
}

func TestRotationWaitsForARegistrationThatFails(t *testing.T) {
	c := newCluster(t)
	r := c.replica()
	reconcile(t, r)
	c.elapsed = certificateLifetime - time.Hour
	for range 3 {
		c.beforePatch = func() error { return errors.New("refused " + r.serving.Load().path) }
		if _, err := r.reconcile(t.Context()); err == nil || !strings.HasSuffix(r.redact(err), "refused /REDACTED") {
			t.Fatalf("error = %v", err)
		}
		c.mustReach(t, r)
		c.elapsed += trustDelay
	}
}

func TestRotationWaitsForBothConfigurations(t *testing.T) {
	c := newCluster(t)
	r := c.replica()
	reconcile(t, r)
	c.elapsed = certificateLifetime - time.Hour
	// From here on the mutating one cannot be registered.
	c.setField(Mutating, "0/clientConfig/service/name", "other")
	for range 3 {
		if _, err := r.reconcile(t.Context()); err == nil {
			t.Fatal("no error")
		}
		c.mustReach(t, r)
		c.elapsed += trustDelay
	}
}

func TestASlowReplicaUndoesNothing(t *testing.T) {
	c := newCluster(t)
	slow, fast := c.replica(), c.replica()
	c.beforePatch = func() error {
		c.setSecret(config.GateName, nil)
		reconcile(t, fast)
		return nil
	}
	if _, err := slow.reconcile(t.Context()); !apierrors.IsConflict(err) || slow.registered.Load() {
		t.Errorf("error = %v, want a conflict", err)
	}
	c.mustReach(t, fast)
}

func TestDamageIsRepaired(t *testing.T) {
	set := func(key, value string) func(*cluster) {
		return func(c *cluster) {
			data := c.secret(config.GateName)
			data[key] = []byte(value)
			c.setSecret(config.GateName, data)
		}
	}
	for name, damage := range map[string]func(*cluster){
		"configuration replaced": func(c *cluster) { c.Apply(shipped) },
		"Secret emptied":         func(c *cluster) { c.setSecret(config.GateName, nil) },
		"expired while down":     func(c *cluster) { c.elapsed = 2 * certificateLifetime },
		"key":                    set(corev1.TLSPrivateKeyKey, "junk"),
		"authority":              set(caKey, ""),
		"next certificate":       set(nextPrefix+corev1.TLSCertKey, "junk"),
		"short path":             set(pathKey, "/a"),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			r := c.replica()
			reconcile(t, r)
			damage(c)
			if due, err := r.reconcile(t.Context()); err != nil || due != resyncEvery {
				t.Errorf("due again in %v, error %v", due, err)
			}
			c.mustReach(t, r)
			if _, path := c.client(Validating, 0); len(path) < 26 {
				t.Errorf("the path is %q", path)
			}
		})
	}
}

func TestAWebhookThatFailsClosedNeverHasTheSecret(t *testing.T) {
	c := newCluster(t)
	r := c.replica()
	reconcile(t, r)
	c.setField(Validating, "0/failurePolicy", "Fail")
	reconcile(t, r)
	for i := range c.configuration(Validating).Webhooks {
		if _, path := c.client(Validating, i); path != publicPath {
			t.Errorf("webhook %d has the path %s", i, path)
		}
	}
}

func TestAnotherInstallsConfigurationIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	c.setField(Validating, "1/clientConfig/service/namespace", "other")
	if _, err := c.replica().reconcile(t.Context()); err == nil || c.configuration(Validating).Webhooks[0].ClientConfig.CABundle != nil {
		t.Errorf("error = %v, configuration = %v", err, c.configuration(Validating))
	}
}

func TestCertificatesOfAnotherIssuer(t *testing.T) {
	c := newCluster(t)
	r := c.replica()
	r.issuedSecret = "issued"
	issue := func(service string) {
		key, cert, ca, err := resources.CreateCerts(t.Context(), service, config.DefaultSystemNamespace, time.Now().Add(time.Hour))
		must(t, err)
		c.setSecret("issued", map[string][]byte{corev1.TLSCertKey: cert, corev1.TLSPrivateKeyKey: key, caKey: ca})
	}
	if _, err := r.reconcile(t.Context()); !apierrors.IsNotFound(err) || r.registered.Load() {
		t.Fatalf("with nothing issued, error = %v", err)
	}
	issue(config.GateName)
	reconcile(t, r, r)
	first := serial(r)

	issue("other")
	if _, err := r.reconcile(t.Context()); err == nil || !strings.Contains(err.Error(), testHost) {
		t.Errorf("with a certificate for another name, error = %v", err)
	}
	issue(config.GateName)
	reconcile(t, r, r)
	c.mustReach(t, r)
	if serial(r) != first {
		t.Error("the renewal is served before its authority is trusted")
	}

	c.elapsed += trustDelay
	reconcile(t, r)
	c.mustReach(t, r)
	if got := c.secret(config.GateName)[corev1.TLSCertKey]; serial(r) == first || string(got) != string(c.secret("issued")[corev1.TLSCertKey]) {
		t.Error("the renewal is not served")
	}
}
