package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"knative.dev/pkg/logging"

	"teardown/config"
)

const (
	resyncEvery      = time.Minute
	retryAfter       = 2 * time.Second
	reconcileTimeout = 30 * time.Second
)

type watcher interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type secretClient interface {
	watcher
	Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error)
	Update(context.Context, *corev1.Secret, metav1.UpdateOptions) (*corev1.Secret, error)
}

// identity is what the server shows to a caller, and expects of the API server.
type identity struct {
	certificate tls.Certificate
	path        string
}

// registrar keeps a certificate and a secret path in the Secret, and tells the API server
// of both. Replicas need no leader: the first to write wins, and the others read what it wrote.
type registrar struct {
	namespace string
	// issuedSecret is where another issuer puts certificates, or empty if we make them.
	issuedSecret   string
	secrets        secretClient
	configurations []ConfigurationClient
	now            func() time.Time

	serving    atomic.Pointer[identity]
	registered atomic.Bool

	// trusted is the caBundle that the API server has had, as far as we saw, since trustedSince.
	trusted      []byte
	trustedSince time.Time
}

func newRegistrar(settings config.Settings, secrets secretClient, configurations ...ConfigurationClient) *registrar {
	return &registrar{namespace: settings.SystemNamespace, issuedSecret: settings.WebhookTLSSecret, secrets: secrets, configurations: configurations, now: time.Now}
}

func (r *registrar) run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { notify(ctx, r.secrets, config.GateName, changed) })
	for _, client := range r.configurations {
		watches.Go(func() { notify(ctx, client, config.GateName, changed) })
	}
	for {
		next, err := r.reconcile(ctx)
		if err != nil {
			next = retryAfter
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				logging.FromContext(ctx).Errorw("Cannot register the webhook; `teardown doctor` says what the install lacks", "error", r.redact(err))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(next):
		}
	}
}

// redact keeps the path out of the log: a refusal may quote what it refused.
func (r *registrar) redact(err error) string {
	if serving := r.serving.Load(); serving != nil {
		return strings.ReplaceAll(err.Error(), serving.path[1:], "REDACTED")
	}
	return err.Error()
}

// notify signals each change of one object. Why a watch fails, reconcile finds out and reports.
func notify(ctx context.Context, objects watcher, name string, changed chan<- struct{}) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		changes, err := objects.Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name}))
		if err != nil {
			return
		}
		defer changes.Stop()
		for range changes.ResultChan() {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}, retryAfter)
}

// reconcile returns when it is due again.
func (r *registrar) reconcile(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	// Read before the Secret, their resourceVersions keep us from undoing what another replica
	// has registered from a newer Secret.
	var configurations []*Configuration
	for _, client := range r.configurations {
		configuration, err := GetConfiguration(ctx, client)
		if err != nil {
			return 0, err
		}
		configurations = append(configurations, configuration)
	}
	secret, err := r.secrets.Get(ctx, config.GateName, metav1.GetOptions{})
	if err != nil {
		return 0, fmt.Errorf("reading the Secret: %w", err)
	}
	c := credentialsIn(secret.Data)
	// A failed renewal does not keep a good certificate from being served.
	rotationErr := r.rotate(ctx, &c)
	certificate, err := c.current.load(r.host(), r.now())
	if err != nil {
		return 0, errors.Join(rotationErr, fmt.Errorf("there is no certificate to serve: %w", err))
	}
	if data := c.data(); !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		secret.Data = data
		if _, err := r.secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return 0, fmt.Errorf("writing the Secret: %w", err)
		}
	}
	r.serving.Store(&identity{certificate: certificate, path: c.path})
	for i, client := range r.configurations {
		if err := r.register(ctx, client, configurations[i], c); err != nil {
			return 0, err
		}
	}
	if bundle := c.caBundle(); !bytes.Equal(r.trusted, bundle) {
		r.trusted, r.trustedSince = bundle, r.now()
	}
	r.registered.Store(true)
	if c.next.cert != nil {
		return max(r.trustedSince.Add(trustDelay).Sub(r.now()), 0), rotationErr
	}
	return resyncEvery, rotationErr
}
