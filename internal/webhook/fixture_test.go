package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"teardown/config"
	"teardown/test/apiserver"
)

const testHost = "teardown-gate.teardown-system.svc"

// shipped is the configurations as the chart installs them.
const shipped = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: teardown-gate}
webhooks:
  - {failurePolicy: Ignore, clientConfig: {service: {namespace: teardown-system, name: teardown-gate}}}
  - {failurePolicy: Fail, clientConfig: {service: {namespace: teardown-system, name: teardown-gate}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: teardown-gate}
webhooks:
  - {failurePolicy: Ignore, clientConfig: {service: {namespace: teardown-system, name: teardown-gate}}}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster has the objects that the chart installs, and a clock that a test can put forward.
type cluster struct {
	*apiserver.Server
	t       *testing.T
	elapsed time.Duration
	// beforePatch runs once, and may fail the patch.
	beforePatch func() error
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Server: apiserver.New(t, shipped), t: t}
	c.setSecret(config.GateName, nil)
	return c
}

func (c *cluster) now() time.Time { return time.Now().Add(c.elapsed) }

func (c *cluster) resource(of schema.GroupVersionResource) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(c.Config()).Resource(of)
}

func (c *cluster) replica() *registrar {
	r := newRegistrar(config.DefaultSettings(), c.Core().Secrets(config.DefaultSystemNamespace), interrupted{c.resource(Validating), c}, interrupted{c.resource(Mutating), c})
	r.now = c.now
	return r
}

// interrupted calls beforePatch.
type interrupted struct {
	dynamic.ResourceInterface
	c *cluster
}

func (i interrupted) Patch(ctx context.Context, name string, how types.PatchType, body []byte, options metav1.PatchOptions, _ ...string) (*unstructured.Unstructured, error) {
	if hook := i.c.beforePatch; hook != nil {
		i.c.beforePatch = nil
		if err := hook(); err != nil {
			return nil, err
		}
	}
	return i.ResourceInterface.Patch(ctx, name, how, body, options)
}

func (c *cluster) configuration(of schema.GroupVersionResource) *Configuration {
	c.t.Helper()
	configuration, err := GetConfiguration(c.t.Context(), c.resource(of))
	must(c.t, err)
	return configuration
}

// setField changes a field of a configuration, such as 0/failurePolicy for that of its first webhook.
func (c *cluster) setField(of schema.GroupVersionResource, field, value string) {
	c.t.Helper()
	_, err := c.resource(of).Patch(c.t.Context(), config.GateName, types.JSONPatchType,
		fmt.Appendf(nil, `[{"op": "replace", "path": "/webhooks/%s", "value": %q}]`, field, value), metav1.PatchOptions{})
	must(c.t, err)
}

func (c *cluster) secret(name string) map[string][]byte {
	c.t.Helper()
	secret, err := c.Core().Secrets(config.DefaultSystemNamespace).Get(c.t.Context(), name, metav1.GetOptions{})
	must(c.t, err)
	return secret.Data
}

func (c *cluster) setSecret(name string, data map[string][]byte) {
	c.t.Helper()
	text, err := json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: config.DefaultSystemNamespace, Name: name}, Data: data,
	})
	must(c.t, err)
	c.Apply(string(text))
}

// client is the TLS configuration and the path with which the API server would call a webhook.
func (c *cluster) client(of schema.GroupVersionResource, webhook int) (*tls.Config, string) {
	c.t.Helper()
	client, roots := c.configuration(of).Webhooks[webhook].ClientConfig, x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CABundle)
	return &tls.Config{RootCAs: roots, ServerName: testHost}, *client.Service.Path
}

// mustReach fails unless the API server would trust each replica, and each replica the API server.
func (c *cluster) mustReach(t *testing.T, replicas ...*registrar) {
	t.Helper()
	for _, of := range []schema.GroupVersionResource{Validating, Mutating} {
		client, path := c.client(of, 0)
		for i, r := range replicas {
			serving := r.serving.Load()
			if _, err := serving.certificate.Leaf.Verify(x509.VerifyOptions{Roots: client.RootCAs, DNSName: testHost, CurrentTime: c.now()}); err != nil {
				t.Fatalf("replica %d: %v", i, err)
			}
			if serving.path != path {
				t.Fatalf("replica %d expects the path %s, and %s is registered", i, serving.path, path)
			}
		}
	}
}
