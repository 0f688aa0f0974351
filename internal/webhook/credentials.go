package webhook

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The keys of the Secret, beside those of a TLS Secret.
const (
	caKey          = "ca.crt"
	pathKey        = "path"
	nextPrefix     = "next-"
	previousPrefix = "previous-"
)

// validPath is a path that the API server accepts, and that is too long to guess.
var validPath = regexp.MustCompile(`^/[a-z0-9]{26,63}$`)

// keyPair is a certificate, its key and the authority that signed it, in PEM.
type keyPair struct{ cert, key, ca []byte }

func keyPairIn(data map[string][]byte, prefix string) keyPair {
	return keyPair{cert: data[prefix+corev1.TLSCertKey], key: data[prefix+corev1.TLSPrivateKeyKey], ca: data[prefix+caKey]}
}

// load fails unless an API server that trusts the authority would accept the certificate for host.
func (p keyPair) load(host string, now time.Time) (tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return certificate, err
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	if !options.Roots.AppendCertsFromPEM(p.ca) {
		return certificate, errors.New(caKey + " holds no certificate")
	}
	options.Intermediates.AppendCertsFromPEM(p.cert)
	// A replica whose clock is behind must not throw away what another has just made.
	if now.Before(certificate.Leaf.NotBefore) {
		options.CurrentTime = certificate.Leaf.NotBefore
	}
	_, err = certificate.Leaf.Verify(options)
	return certificate, err
}

// credentials are what the replicas share through the Secret. A rotation has two steps:
// the API server is told to trust next, and only later does next become current. The
// previous authority stays trusted, for a replica that has not caught up.
type credentials struct {
	current, next keyPair
	previousCA    []byte
	path          string
}

// credentialsIn makes a path if the Secret has none.
func credentialsIn(data map[string][]byte) credentials {
	c := credentials{current: keyPairIn(data, ""), next: keyPairIn(data, nextPrefix), previousCA: data[previousPrefix+caKey], path: string(data[pathKey])}
	if !validPath.MatchString(c.path) {
		c.path = "/" + strings.ToLower(rand.Text())
	}
	return c
}

func (c credentials) data() map[string][]byte {
	data := map[string][]byte{pathKey: []byte(c.path)}
	for prefix, pair := range map[string]keyPair{"": c.current, nextPrefix: c.next, previousPrefix: {ca: c.previousCA}} {
		for key, value := range map[string][]byte{corev1.TLSCertKey: pair.cert, corev1.TLSPrivateKeyKey: pair.key, caKey: pair.ca} {
			if len(value) > 0 {
				data[prefix+key] = value
			}
		}
	}
	return data
}

func (c credentials) caBundle() []byte {
	authorities := slices.DeleteFunc([][]byte{c.previousCA, c.current.ca, c.next.ca}, func(ca []byte) bool { return len(ca) == 0 })
	return bytes.Join(slices.CompactFunc(authorities, bytes.Equal), []byte("\n"))
}
