package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"teardown/config"
)

const (
	maxReplyHeaderBytes = 32 << 10
	// connectTimeout lets an unreachable pod fail early, however long the hook may take to answer.
	connectTimeout = 5 * time.Second
)

// request is an action over HTTP.
type request struct {
	method     string
	path, body config.Template
}

func (r request) name(a attempt) string {
	path, _, _ := strings.Cut(string(r.path), "?")
	if a.hook.Peer {
		return fmt.Sprintf("%s %.100q on port %s of the peer %s", r.method, path, a.hook.Port.String(), a.pod.PeerName)
	}
	return fmt.Sprintf("%s %.100q on port %s", r.method, path, a.hook.Port.String())
}

// do makes the request and copies a 2xx reply's body to reply.
func (r request) do(ctx context.Context, a attempt, reply io.Writer) error {
	hook, pod := a.hook, a.pod
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout.Duration)
	defer cancel()
	req, err := r.build(ctx, a)
	if err != nil {
		return err
	}
	tlsConfig, err := pod.Secret.authorize(req, hook, pod.Address.Port())
	if err != nil {
		return err
	}
	if tlsConfig.ServerName, err = a.serverName(); err != nil {
		return err
	}
	// Servers such as Jetty refuse a Host that differs from the name in the handshake.
	req.Host = cmp.Or(hook.Headers["Host"], tlsConfig.ServerName, req.Host)
	// A bare Transport follows no redirect and, without Proxy, uses no proxy. It keeps
	// no connection either, since the address may be another pod's by the next request.
	transport := &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        tlsConfig,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyHeaderBytes,
	}
	if pod.dial != nil {
		transport.DialContext = pod.dial
	}
	defer transport.CloseIdleConnections() // also ends a handshake that hangs
	resp, err := cmp.Or[http.RoundTripper](pod.transport, transport).RoundTrip(req)
	if err != nil {
		return explain(ctx, hook, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode/100 != 2 {
		if a.shown != nil {
			_, _ = io.Copy(&a.shown.body, io.LimitReader(resp.Body, maxReplyBytes)) // it only adds to the status
		}
		return statusError(resp.StatusCode)
	}
	size, err := io.Copy(a.shown.beside(reply), io.LimitReader(resp.Body, maxReplyBytes+1))
	if err != nil {
		return explain(ctx, hook, err)
	}
	if size > maxReplyBytes {
		return fmt.Errorf("the reply is longer than %d bytes", maxReplyBytes)
	}
	return nil
}

func (r request) build(ctx context.Context, a attempt) (*http.Request, error) {
	hook := a.hook
	target, err := a.requestURI(r.path)
	if err != nil {
		return nil, err
	}
	target.Scheme, target.Host = string(hook.Scheme), a.pod.Address.String()
	contentType := cmp.Or(hook.Headers["Content-Type"], contentTypeOf(r.body))
	body, err := a.expand(r.body, escaperFor(contentType))
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target.String(), strings.NewReader(body))
	if err != nil {
		return nil, errBadPath
	}
	req.Header.Set("User-Agent", "teardown")
	for name, value := range hook.Headers {
		req.Header.Set(name, value)
	}
	if body != "" {
		req.Header.Set("Content-Type", contentType)
	}
	return req, nil
}

func (a attempt) serverName() (string, error) {
	name, err := a.expand(a.hook.ServerName, verbatim)
	if err == nil && name != "" && !config.IsHostName(name) {
		return "", errors.New("with its variables' values, serverName is not a host name")
	}
	return strings.ToLower(name), err
}

// errBadPath stands in for errors that would quote a variable's value.
var errBadPath = errors.New("with its variables' values, the path is not valid or leads elsewhere")

func (a attempt) requestURI(template config.Template) (*url.URL, error) {
	rawPath, rawQuery, _ := strings.Cut(string(template), "?")
	var dotSegment bool // no escape keeps a server from resolving one
	path, err := a.expand(config.Template(rawPath), func(value string) string {
		dotSegment = dotSegment || slices.ContainsFunc(strings.Split(value, "/"), func(s string) bool { return s == "." || s == ".." })
		return url.PathEscape(value)
	})
	if err != nil {
		return nil, err
	}
	target, err := url.ParseRequestURI(path)
	if err != nil || dotSegment {
		return nil, errBadPath
	}
	target.RawQuery, err = a.expand(config.Template(rawQuery), url.QueryEscape)
	return target, err
}

func contentTypeOf(body config.Template) string {
	if text := strings.TrimSpace(string(body)); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

func escaperFor(contentType string) func(string) string {
	switch contentType = strings.ToLower(contentType); {
	case strings.Contains(contentType, "json"):
		return func(text string) string {
			quoted, _ := json.Marshal(text) // a string always encodes
			return string(quoted[1 : len(quoted)-1])
		}
	case strings.Contains(contentType, "x-www-form-urlencoded"):
		return url.QueryEscape
	case strings.Contains(contentType, "xml"):
		return html.EscapeString
	default:
		return verbatim
	}
}
