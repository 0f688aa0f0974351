package webhook

import (
	"bytes"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/webhook/certificates/resources"

	"teardown/config"
)

const (
	certificateLifetime = 365 * 24 * time.Hour
	renewBefore         = certificateLifetime / 3
	// trustDelay is how long every API server is given to learn of a new authority.
	trustDelay = 15 * time.Second
)

// rotate takes the next step that is due, if any.
func (r *registrar) rotate(ctx context.Context, c *credentials) error {
	current, currentErr := c.current.load(r.host(), r.now())
	_, nextErr := c.next.load(r.host(), r.now())
	switch {
	case nextErr == nil && (currentErr != nil || r.longTrusted(c.next)):
		c.previousCA, c.current, c.next = c.current.ca, c.next, keyPair{}
		return nil
	case nextErr == nil:
		return nil
	}
	c.next = keyPair{}
	if currentErr == nil && r.issuedSecret == "" && current.Leaf.NotAfter.Sub(r.now()) > renewBefore {
		return nil
	}
	issued, err := r.issue(ctx)
	switch {
	case err != nil:
		return err
	case currentErr != nil:
		c.previousCA, c.current = nil, issued
	case !bytes.Equal(issued.cert, c.current.cert):
		c.next = issued
	}
	return nil
}

func (r *registrar) longTrusted(pair keyPair) bool {
	return bytes.Contains(r.trusted, pair.ca) && r.now().Sub(r.trustedSince) >= trustDelay
}

// issue makes a certificate, or reads the latest that another issuer has made.
func (r *registrar) issue(ctx context.Context) (keyPair, error) {
	if r.issuedSecret == "" {
		key, cert, ca, err := resources.CreateCerts(ctx, config.GateName, r.namespace, r.now().Add(certificateLifetime))
		return keyPair{cert: cert, key: key, ca: ca}, err
	}
	secret, err := r.secrets.Get(ctx, r.issuedSecret, metav1.GetOptions{})
	if err != nil {
		return keyPair{}, fmt.Errorf("reading WEBHOOK_TLS_SECRET: %w", err)
	}
	pair := keyPairIn(secret.Data, "")
	if _, err := pair.load(r.host(), r.now()); err != nil {
		return keyPair{}, fmt.Errorf("the Secret %s has no usable certificate: %w", r.issuedSecret, err)
	}
	return pair, nil
}

// host is the name by which the API server knows the webhook's Service.
func (r *registrar) host() string { return config.GateName + "." + r.namespace + ".svc" }
