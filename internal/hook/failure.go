package hook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	"teardown/config"
)

var errNoConnection = errors.New("the connection failed")

// readError is a failure to read from the API server, which says nothing about the pod.
type readError struct{ error }

// statusError is a reply that is not 2xx.
type statusError int

func (code statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the pod answered %d %s", int(code), http.StatusText(int(code))))
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return text + "; check the hook's credentials"
	case code/100 == 3:
		return text + "; redirects are not followed"
	default:
		return text
	}
}

// explain puts a transport's error in our own words, because net/http and
// crypto/x509 quote what the other side sent.
func explain(ctx context.Context, hook config.Hook, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no complete reply within %s", hook.Timeout.Duration)
	}
	if cause := explainTLS(err); cause != "" {
		return errors.New("TLS failed: " + cause)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%w: %w", errNoConnection, errno)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && op.Timeout() {
		return fmt.Errorf("%w: no answer within %s; check that no NetworkPolicy is in the way", errNoConnection, connectTimeout)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: the pod closed it", errNoConnection)
	}
	return fmt.Errorf("%w: the reply is not well-formed %s; check the port and the scheme", errNoConnection, strings.ToUpper(string(hook.Scheme)))
}

func explainTLS(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Sprintf("the pod's certificate is from an unknown authority; put its CA under %s in the Secret %s", keyCA, config.HookSecret)
	case errors.As(err, new(x509.HostnameError)):
		return "the pod's certificate is for another name; set serverName to one that it has"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the pod's certificate has expired or is not valid for a server"
	case errors.As(err, new(tls.RecordHeaderError)):
		return `the port does not speak TLS; use "scheme: http"`
	case op != nil && op.Op == "remote error":
		return fmt.Sprintf("the pod refused the handshake (%v); check the client certificate", op.Err) // an alert is a number, and Go names it
	default:
		return ""
	}
}
