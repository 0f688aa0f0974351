package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"teardown/config"
)

const testHost = "teardown-gate.teardown-system.svc"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster has the objects that the chart installs, with the API server's check of resourceVersions.
type cluster struct {
	mu                   sync.Mutex
	secrets              map[string]*corev1.Secret
	validating, mutating Configuration
	writes               int
	elapsed              time.Duration
	// beforePatch runs once, and may fail the patch.
	beforePatch func() error
}

func newCluster() *cluster {
	c := &cluster{secrets: map[string]*corev1.Secret{config.GateName: {}}}
	c.reapply()
	return c
}

// reapply puts the configurations back as the chart ships them.
func (c *cluster) reapply() {
	c.validating, c.mutating = c.shipped(admissionv1.Ignore, admissionv1.Fail), c.shipped(admissionv1.Ignore)
}

func (c *cluster) shipped(policies ...admissionv1.FailurePolicyType) Configuration {
	configuration := Configuration{ObjectMeta: metav1.ObjectMeta{ResourceVersion: c.nextVersion()}}
	for _, policy := range policies {
		service := &admissionv1.ServiceReference{Namespace: config.DefaultSystemNamespace, Name: config.GateName}
		configuration.Webhooks = append(configuration.Webhooks,
			admissionv1.ValidatingWebhook{FailurePolicy: &policy, ClientConfig: admissionv1.WebhookClientConfig{Service: service}})
	}
	return configuration
}

func (c *cluster) nextVersion() string {
	c.writes++
	return strconv.Itoa(c.writes)
}

func (c *cluster) now() time.Time { return time.Now().Add(c.elapsed) }

func (c *cluster) replica() *registrar {
	r := newRegistrar(config.DefaultSettings(), fakeSecrets{c}, fakeConfigurations{c, &c.validating}, fakeConfigurations{c, &c.mutating})
	r.now = c.now
	return r
}

// client is the TLS configuration and the path with which the API server would call a webhook.
func (c *cluster) client(configuration *Configuration, webhook int) (*tls.Config, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	client, roots := configuration.Webhooks[webhook].ClientConfig, x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CABundle)
	return &tls.Config{RootCAs: roots, ServerName: testHost}, *client.Service.Path
}

// mustReach fails unless the API server would trust each replica, and each replica the API server.
func (c *cluster) mustReach(t *testing.T, replicas ...*registrar) {
	t.Helper()
	for _, configuration := range []*Configuration{&c.validating, &c.mutating} {
		client, path := c.client(configuration, 0)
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

func (c *cluster) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewEmptyWatch(), nil
}

var errConflict = apierrors.NewConflict(schema.GroupResource{}, config.GateName, errors.New("modified"))

type fakeSecrets struct{ *cluster }

func (c fakeSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.secrets[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return c.secrets[name].DeepCopy(), nil
}

func (c fakeSecrets) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if secret.ResourceVersion != c.secrets[config.GateName].ResourceVersion {
		return nil, errConflict
	}
	secret.ResourceVersion = c.nextVersion()
	c.secrets[config.GateName] = secret.DeepCopy()
	return secret, nil
}

type fakeConfigurations struct {
	*cluster
	configuration *Configuration
}

func (c fakeConfigurations) Get(context.Context, string, metav1.GetOptions, ...string) (*unstructured.Unstructured, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c.configuration)
	return &unstructured.Unstructured{Object: object}, err
}

func (c fakeConfigurations) Patch(_ context.Context, _ string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string) (*unstructured.Unstructured, error) {
	if hook := c.beforePatch; hook != nil {
		c.beforePatch = nil
		if err := hook(); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	patch, patchErr := jsonpatch.DecodePatch(body)
	before, encodeErr := json.Marshal(c.configuration)
	after, applyErr := patch.Apply(before)
	patched := &Configuration{}
	if err := errors.Join(patchErr, encodeErr, applyErr, json.Unmarshal(after, patched)); err != nil {
		return nil, err
	}
	if patched.ResourceVersion != c.configuration.ResourceVersion {
		return nil, errConflict
	}
	patched.ResourceVersion = c.nextVersion()
	*c.configuration = *patched
	return &unstructured.Unstructured{}, nil
}
