package hook

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"teardown/config"
)

// The keys of the Secret. Each follows the credentials' name and a dot; keyCA
// may also stand alone, for every hook of the namespace.
const (
	keyCA            = "ca.crt"
	keyCert          = "tls.crt"
	keyKey           = "tls.key"
	keyUsername      = "username"
	keyPassword      = "password"
	keyToken         = "token"
	keyAuthorization = "authorization"
	keyPorts         = "ports"
	keyPaths         = "paths"
)

// Secret is the data of config.HookSecret. It is nil when there is no such Secret.
type Secret map[string][]byte

// credentials are the keys of a Secret that start with one name.
type credentials struct {
	secret Secret
	name   string
}

// authorize gives a request the hook's credentials, and returns its TLS settings.
func (s Secret) authorize(req *http.Request, hook config.Hook, port uint16) (*tls.Config, error) {
	c := credentials{secret: s, name: hook.Credentials}
	if c.name != "" {
		if err := c.check(hook.Scheme); err != nil {
			return nil, err
		}
		if err := c.permit(port, req.URL.Path); err != nil {
			return nil, err
		}
		if err := c.setHeader(req); err != nil {
			return nil, err
		}
	}
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if hook.Scheme != config.HTTPS {
		return settings, nil
	}
	return settings, c.setCertificates(settings)
}

func (c credentials) key(suffix string) string { return c.name + "." + suffix }

func (c credentials) has(suffix string) bool {
	_, ok := c.secret[c.key(suffix)]
	return ok
}

// value drops the byte order mark and the line end that a file or echo leaves.
func (c credentials) value(suffix string) string {
	return strings.TrimRight(strings.TrimPrefix(string(c.secret[c.key(suffix)]), "\ufeff"), "\r\n")
}

func (c credentials) failf(format string, args ...any) error {
	return fmt.Errorf("the Secret %s "+format, append([]any{config.HookSecret}, args...)...)
}

func (c credentials) check(scheme config.Scheme) error {
	headers := slices.DeleteFunc([]string{keyToken, keyUsername, keyAuthorization}, func(suffix string) bool { return !c.has(suffix) })
	header := len(headers) > 0
	switch {
	case c.secret == nil:
		return c.failf("is missing, and the hook needs its credentials %q", c.name)
	case c.has(keyUsername) != c.has(keyPassword):
		return c.failf("needs both %s and %s", c.key(keyUsername), c.key(keyPassword))
	case c.has(keyCert) != c.has(keyKey):
		return c.failf("needs both %s and %s", c.key(keyCert), c.key(keyKey))
	case len(headers) > 1:
		return c.failf("has both %s and %s; remove one", c.key(headers[0]), c.key(headers[1]))
	case !header && !c.has(keyCert) && !c.has(keyCA):
		return c.failf("has no credentials %q; add %s, %s or %s", c.name, c.key(keyToken), c.key(keyUsername), c.key(keyCert))
	case !header && scheme != config.HTTPS:
		return c.failf(`has only certificates for %q; add "scheme: https" to the hook`, c.name)
	}
	return nil
}

// permit applies the Secret's own limits, which its owner sets against whoever writes rules.
// Only a preStop command, whose pod has the Secret mounted, gets here without them.
func (c credentials) permit(port uint16, target string) error {
	if c.has(keyPorts) && !slices.Contains(c.list(keyPorts), strconv.Itoa(int(port))) {
		return c.failf("does not list port %d under %s", port, c.key(keyPorts))
	}
	// Servers differ on what these mean, and some would leave the prefix.
	plain := !strings.ContainsAny(target, `;\%`) && !strings.Contains(target, "..")
	covers := func(allowed string) bool {
		prefix, wild := strings.CutSuffix(allowed, "*")
		return target == allowed || wild && plain && strings.HasPrefix(target, prefix)
	}
	if c.has(keyPaths) && !slices.ContainsFunc(c.list(keyPaths), covers) {
		return c.failf("does not list this path under %s", c.key(keyPaths))
	}
	return nil
}

func (c credentials) list(suffix string) []string {
	return strings.FieldsFunc(c.value(suffix), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (c credentials) setHeader(req *http.Request) error {
	if c.has(keyUsername) {
		req.SetBasicAuth(c.value(keyUsername), c.value(keyPassword))
	}
	for suffix, scheme := range map[string]string{keyToken: "Bearer ", keyAuthorization: ""} {
		if !c.has(suffix) {
			continue
		}
		value := strings.TrimSpace(c.value(suffix))
		if value == "" || !httpguts.ValidHeaderFieldValue(value) {
			return c.failf("must have one line of text under %s", c.key(suffix))
		}
		req.Header.Set("Authorization", scheme+value)
	}
	return nil
}

func (c credentials) setCertificates(settings *tls.Config) error {
	caKey := keyCA
	if c.has(keyCA) {
		caKey = c.key(keyCA)
	}
	if ca, ok := c.secret[caKey]; ok {
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(ca, []byte("\ufeff"))) {
			return c.failf("has no PEM certificate under %s", caKey)
		}
	}
	if c.has(keyCert) {
		pair, err := tls.X509KeyPair([]byte(c.value(keyCert)), []byte(c.value(keyKey)))
		if err != nil {
			return c.failf("has no matching PEM pair under %s and %s", c.key(keyCert), c.key(keyKey))
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return nil
}
