//go:build e2e && install

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// issuedSecret is what cert-manager's self-signed issuer makes of the chart's Certificate: a leaf that is its own authority.
func issuedSecret(t *testing.T, lifetime time.Duration) *corev1.Secret {
	t.Helper()
	spec := func(field string) string {
		return harness.Kubectl(t, "--namespace", harness.SystemNamespace, "get", "certificates.cert-manager.io", config.GateName, "-o", "jsonpath={.spec."+field+"}")
	}
	public, private, keyErr := ed25519.GenerateKey(rand.Reader)
	leaf := &x509.Certificate{DNSNames: []string{spec("dnsNames[0]")}, NotBefore: time.Now(), NotAfter: time.Now().Add(lifetime), BasicConstraintsValid: true}
	leaf.Subject.CommonName = spec("commonName")
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, leaf, leaf, public, private)
	key, encodeErr := x509.MarshalPKCS8PrivateKey(private)
	harness.Check(t, errors.Join(keyErr, certificateErr, encodeErr))
	certificate, key = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: spec("secretName")}, Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key, "ca.crt": certificate},
	}
}

// The test stands in for cert-manager.
func TestInstallWithCertManager(t *testing.T) {
	install, function := bareCluster(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	for _, kind := range []string{"Issuer", "Certificate"} {
		installCRD(t, ns, "cert-manager.io", "v1", kind)
	}
	pod := heldPod(t, ns, nil)
	install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"), "--wait=hookOnly", "--set", "certManager.enabled=true,image="+harness.Image(t, "./cmd/teardown"))
	secrets, first := ns.Client.CoreV1().Secrets(harness.SystemNamespace), issuedSecret(t, time.Hour)
	_, err := secrets.Create(t.Context(), first, metav1.CreateOptions{})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Kubectl(t, "--namespace", harness.SystemNamespace, "delete", "secret", first.Name) })
	function.WaitReady()
	waitServed(t, ns, true)
	waitForGate(t, ns, pod, true)
	stop := keepAsking(t, ns, pod)

	_, err = secrets.Update(t.Context(), issuedSecret(t, 90*24*time.Hour), metav1.UpdateOptions{})
	harness.Check(t, err)
	waitServed(t, ns, false)
	// The API server sees the new certificate only on a new connection.
	function.Restart()

	stop()
	ns.MustSurvive(pod)
}
