package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	defaultHookTimeout = 10 * time.Second
	maxHookHeaders     = 20
	// maxHookLine bounds a path, a header's name or value, and the text to wait for.
	maxHookLine = 1024
	maxHookBody = 16 << 10
)

// Hook is an HTTP call that drains a pod before its delete.
type Hook struct {
	Scheme Scheme             `json:"scheme"`
	Port   intstr.IntOrString `json:"port"`
	// ServerName is the name that the pod's certificate must have. Empty means its IP.
	ServerName string            `json:"serverName,omitempty"`
	Method     string            `json:"method"`
	Path       Template          `json:"path"`
	Headers    map[string]string `json:"headers,omitempty"`
	Body       Template          `json:"body,omitempty"`
	// Credentials is the prefix of this hook's keys in HookSecret.
	Credentials string `json:"credentials,omitempty"`
	// Timeout bounds each request.
	Timeout   metav1.Duration `json:"timeout"`
	Until     *Until          `json:"until,omitempty"`
	OnFailure OnFailure       `json:"onFailure"`
}

// Until is a GET that is repeated after a hook's call, until the pod says that it has drained.
type Until struct {
	Path Template `json:"path"`
	// JSONPath picks what to compare from the reply. Empty means the whole reply.
	JSONPath string `json:"jsonPath,omitempty"`
	// Equals is nil when any 2xx will do.
	Equals *string `json:"equals,omitempty"`
}

// Scheme says whether a hook uses TLS.
type Scheme string

// The schemes.
const (
	HTTP  Scheme = "http"
	HTTPS Scheme = "https"
)

// OnFailure says what happens to a pod whose hook has not succeeded when the timeout ends.
type OnFailure string

// The answers to a hook that fails.
const (
	FailureContinue OnFailure = "continue"
	FailureHold     OnFailure = "hold"
)

// ParseHook reads one hook, written like a stage's drain field.
func ParseHook(text string, limits Limits) (Hook, error) {
	documents, err := parseYAML(text)
	if err != nil {
		return Hook{}, err
	}
	if len(documents) != 1 {
		return Hook{}, errors.New("it takes one hook, such as {port: 8080, path: /drain}")
	}
	return parseHook(documents[0], limits)
}

func parseHook(n node, limits Limits) (Hook, error) {
	hook := Hook{
		Scheme:    HTTP,
		Method:    http.MethodPost,
		Timeout:   metav1.Duration{Duration: min(defaultHookTimeout, limits.MaxHookTimeout)},
		OnFailure: FailureContinue,
	}
	err := n.decode(fields{
		"scheme":      scalar(&hook.Scheme, func(text string) (Scheme, error) { return oneOf(text, "scheme", HTTP, HTTPS) }),
		"port":        scalar(&hook.Port, parsePort),
		"serverName":  scalar(&hook.ServerName, parseServerName),
		"method":      scalar(&hook.Method, parseMethod),
		"path":        scalar(&hook.Path, parsePath),
		"headers":     hook.readHeaders,
		"body":        hook.readBody,
		"credentials": scalar(&hook.Credentials, parseName),
		"timeout":     scalar(&hook.Timeout.Duration, limits.parseHookTimeout),
		"until":       hook.readUntil,
		"onFailure": scalar(&hook.OnFailure, func(text string) (OnFailure, error) {
			return oneOf(text, "value", FailureContinue, FailureHold)
		}),
	})
	switch {
	case err != nil:
		return Hook{}, err
	case hook.Port == intstr.IntOrString{}:
		return Hook{}, n.at("port").failf(`missing; add a number or a container port's name, such as "port: 8080"`)
	case hook.Path == "":
		return Hook{}, n.at("path").failf(`missing; add one, such as "path: /drain"`)
	case hook.ServerName != "" && hook.Scheme != HTTPS:
		return Hook{}, n.at("serverName").failf(`it is for TLS; add "scheme: https"`)
	}
	return hook, nil
}

func parsePort(text string) (intstr.IntOrString, error) {
	port := intstr.Parse(strings.ToLower(clean(text)))
	problems := validation.IsValidPortName(port.StrVal)
	if port.Type == intstr.Int {
		problems = validation.IsValidPortNum(port.IntValue())
	}
	if len(problems) > 0 {
		return port, fmt.Errorf("%s is not a port; write a number from 1 to 65535, or a container port's name", quote(text))
	}
	return port, nil
}

func parseServerName(text string) (string, error) {
	name := strings.ToLower(clean(text))
	if _, err := netip.ParseAddr(name); err != nil && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%s is not a host name; write one that the pod's certificate has, such as db.shop.svc", quote(text))
	}
	return name, nil
}

func parseMethod(text string) (string, error) {
	return oneOf(text, "method", http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
}

func parsePath(text string) (Template, error) {
	path := Template(clean(text))
	sample, err := path.sample()
	switch {
	case err != nil:
		return "", err
	case len(path) > maxHookLine:
		return "", tooLong(len(path), maxHookLine)
	case !strings.HasPrefix(sample, "/") || strings.HasPrefix(sample, "//"):
		return "", fmt.Errorf("%s must start with one slash, like /drain; the host is always the pod", quote(text))
	case strings.Contains(sample, "{"):
		return "", fmt.Errorf("%s has a brace; write a variable as $(%s), or a brace as %%7B", quote(text), PodName)
	}
	parsed, err := url.ParseRequestURI(sample)
	if err != nil || strings.ContainsAny(sample, " #") {
		return "", fmt.Errorf("%s is not a URL's path; write a space as %%20, # as %%23 and %% as %%25", quote(text))
	}
	if slices.Contains(strings.Split(parsed.Path, "/"), "..") {
		return "", fmt.Errorf(`%s has ".."; write the path that it leads to`, quote(text))
	}
	return path, nil
}

func (h *Hook) readHeaders(n node) error {
	entries, err := n.entries()
	if err != nil {
		return err
	}
	if len(entries) > maxHookHeaders {
		return n.failf("it has %d headers; the most is %d", len(entries), maxHookHeaders)
	}
	for _, e := range entries {
		name := http.CanonicalHeaderKey(e.key.Value)
		if !httpguts.ValidHeaderFieldName(name) || len(name) > maxHookLine {
			return e.key.failf("%s is not a header's name; write one like Content-Type", quote(name))
		}
		header := n.child(e.value, "."+name)
		value, err := header.text()
		if err != nil {
			return err
		}
		value = strings.TrimSpace(value)
		_, repeated := h.Headers[name]
		switch {
		case repeated:
			return header.failf("it is given twice; join the values with a comma")
		case name == "Authorization" || name == "Proxy-Authorization":
			return header.failf(`a ConfigMap is no place for it; put it in the Secret %s and name it under "credentials"`, HookSecret)
		case slices.Contains([]string{"Connection", "Content-Length", "Transfer-Encoding", "Upgrade"}, name):
			return header.failf("the client sets this header; remove it")
		case !httpguts.ValidHeaderFieldValue(value) || len(value) > maxHookLine:
			return header.failf("it must be one line of at most %d bytes", maxHookLine)
		}
		if h.Headers == nil {
			h.Headers = map[string]string{}
		}
		h.Headers[name] = value
	}
	return nil
}

// readBody takes text as it is, and a mapping or a list as the JSON that it looks like.
func (h *Hook) readBody(n node) error {
	if n.Kind != yaml.ScalarNode {
		value, err := n.jsonValue()
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(value)
		if err != nil {
			return n.failf("it holds a number that JSON lacks; put that in quotes")
		}
		n.Node = &yaml.Node{Kind: yaml.ScalarNode, Line: n.Line, Value: string(encoded)}
	}
	return scalar(&h.Body, func(text string) (Template, error) {
		if len(text) > maxHookBody {
			return "", tooLong(len(text), maxHookBody)
		}
		_, err := Template(text).sample()
		return Template(text), err
	})(n)
}

func (h *Hook) readUntil(n node) error {
	h.Until = &Until{}
	err := n.decode(fields{
		"path":     scalar(&h.Until.Path, parsePath),
		"jsonPath": scalar(&h.Until.JSONPath, parseJSONPath),
		"equals": scalar(&h.Until.Equals, func(text string) (*string, error) {
			if len(text) > maxHookLine {
				return nil, tooLong(len(text), maxHookLine)
			}
			return new(strings.TrimSpace(text)), nil
		}),
	})
	switch {
	case err != nil:
		return err
	case h.Until.Path == "":
		return n.at("path").failf(`missing; add what to poll, such as "path: /status"`)
	case h.Until.JSONPath != "" && h.Until.Equals == nil:
		return n.at("equals").failf(`missing; add the value to wait for, such as "equals: idle"`)
	}
	return nil
}
