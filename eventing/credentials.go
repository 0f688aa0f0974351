package eventing

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"k8s.io/client-go/transport"
)

// Where a SinkBinding mounts the sender's OIDC token and Eventing's trust bundles, from the root.
const (
	tokenFile    = "oidc/token"
	trustBundles = "knative-custom-certs/*"
)

// credentials are what Eventing's transport encryption and sender identity ask of a sender.
type credentials struct {
	caCerts string
	root    fs.FS
}

// transport reads the files anew, since both are rotated. The caller closes its connections.
func (c credentials) transport() (_ http.RoundTripper, done func(), err error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the system's certificates: %w", err)
	}
	roots.AppendCertsFromPEM([]byte(c.caCerts))
	bundles, _ := fs.Glob(c.root, trustBundles) // The pattern is valid.
	for _, name := range bundles {
		pem, _ := fs.ReadFile(c.root, name) // A volume also holds the kubelet's folders.
		roots.AppendCertsFromPEM(pem)
	}
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	switch token, err := fs.ReadFile(c.root, tokenFile); {
	case errors.Is(err, os.ErrNotExist):
		return base, base.CloseIdleConnections, nil
	case err != nil:
		return nil, nil, fmt.Errorf("reading the OIDC token: %w", err)
	default:
		return transport.NewBearerAuthRoundTripper(strings.TrimSpace(string(token)), base), base.CloseIdleConnections, nil
	}
}
