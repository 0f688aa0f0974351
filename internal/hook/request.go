package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	maxReplyHeaderBytes = 32 << 10
	maxReplyBytes       = 1 << 20
	// connectTimeout lets an unreachable pod fail early, however long the hook may take to answer.
	connectTimeout = 5 * time.Second
)

// request is one HTTP exchange of a hook.
type request struct {
	method     string
	path, body config.Template
}

func call(ctx context.Context, hook config.Hook, pod Endpoint) error {
	r := request{method: hook.Method, path: hook.Path, body: hook.Body}
	return r.describe(hook, r.send(ctx, hook, pod, io.Discard))
}

// describe says which request failed, in the policy's own words.
func (r request) describe(hook config.Hook, err error) error {
	if err == nil {
		return nil
	}
	path, _, _ := strings.Cut(string(r.path), "?")
	return fmt.Errorf("%s %.100q on port %s: %w", r.method, path, hook.Port.String(), err)
}

// send makes the request and copies a 2xx reply's body to reply.
func (r request) send(ctx context.Context, hook config.Hook, pod Endpoint, reply io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout.Duration)
	defer cancel()
	req, err := r.build(ctx, hook, pod)
	if err != nil {
		return err
	}
	tlsConfig, err := pod.Secret.authorize(req, hook, pod.Address.Port())
	if err != nil {
		return err
	}
	// A bare Transport follows no redirect and, without Proxy, uses no proxy. It keeps
	// no connection either, since the address may be another pod's by the next request.
	transport := &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        tlsConfig,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyHeaderBytes,
	}
	defer transport.CloseIdleConnections() // also ends a handshake that hangs
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return explain(ctx, hook, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode/100 != 2 {
		return statusError(resp.StatusCode)
	}
	size, err := io.Copy(reply, io.LimitReader(resp.Body, maxReplyBytes+1))
	if err != nil {
		return explain(ctx, hook, err)
	}
	if size > maxReplyBytes {
		return fmt.Errorf("the reply is longer than %d bytes", maxReplyBytes)
	}
	return nil
}

func (r request) build(ctx context.Context, hook config.Hook, pod Endpoint) (*http.Request, error) {
	target, err := pod.requestURI(r.path)
	if err != nil {
		return nil, err
	}
	target.Scheme, target.Host = string(hook.Scheme), pod.Address.String()
	contentType := cmp.Or(hook.Headers["Content-Type"], contentTypeOf(r.body))
	body, err := pod.expand(r.body, escaperFor(contentType))
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "teardown")
	for name, value := range hook.Headers {
		req.Header.Set(name, value)
	}
	if body != "" {
		req.Header.Set("Content-Type", contentType)
	}
	// Servers such as Jetty refuse a Host that differs from the name in the handshake.
	req.Host = cmp.Or(hook.Headers["Host"], hook.ServerName, req.Host)
	return req, nil
}

func (e Endpoint) requestURI(template config.Template) (*url.URL, error) {
	rawPath, rawQuery, _ := strings.Cut(string(template), "?")
	path, err := e.expand(config.Template(rawPath), url.PathEscape)
	if err != nil {
		return nil, err
	}
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return nil, err
	}
	target.RawQuery, err = e.expand(config.Template(rawQuery), url.QueryEscape)
	return target, err
}

func (e Endpoint) expand(template config.Template, escape func(string) string) (string, error) {
	return template.Expand(func(variable config.Variable) (string, error) {
		switch variable {
		case config.PodName:
			return escape(e.Name), nil
		case config.PodNamespace:
			return escape(e.Namespace), nil
		default:
			_, ordinal, ok := ownership.SplitOrdinal(e.Name)
			if !ok {
				return "", fmt.Errorf("the hook uses $(%s), but the pod's name ends in no ordinal", variable)
			}
			return strconv.Itoa(ordinal), nil
		}
	})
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
		return func(text string) string { return text }
	}
}
