package config

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxHookHeaders = 20
	maxHookBody    = 16 << 10
)

// Scheme says whether a hook uses TLS.
type Scheme string

// The schemes.
const (
	HTTP  Scheme = "http"
	HTTPS Scheme = "https"
)

func parseScheme(text string) (Scheme, error) { return oneOf(text, "scheme", HTTP, HTTPS) }

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 300 || status > 599 {
		return 0, fmt.Errorf("%s is not a status from 300 to 599, such as 404; every 2xx is accepted already", quote(text))
	}
	return status, nil
}

func parsePort(text string) (intstr.IntOrString, error) {
	port := intstr.Parse(strings.ToLower(strings.TrimSpace(text)))
	problems := validation.IsValidPortName(port.StrVal)
	if port.Type == intstr.Int {
		problems = validation.IsValidPortNum(port.IntValue())
	}
	if len(problems) > 0 {
		return port, fmt.Errorf("%s is not a port; write a number from 1 to 65535, or a container port's name", quote(text))
	}
	return port, nil
}

func (s *scope) parseServerName(text string) (Template, error) {
	name := Template(strings.TrimSpace(text))
	sample, err := s.sample(name)
	if err == nil && !IsHostName(sample) {
		err = fmt.Errorf("%s is not a host name; write one that the pod's certificate has, such as $(%s).db.shop.svc", quote(text), PodName)
	}
	return name, err
}

// IsHostName reports whether a certificate could be for this name or address.
func IsHostName(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0
}

func parseMethod(text string) (string, error) {
	return oneOf(text, "method", http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
}

func (s *scope) parsePath(text string) (Template, error) {
	path := Template(strings.TrimSpace(text))
	sample, err := s.sample(path)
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
func (h *Hook) readBody(n node, s *scope) error {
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
		_, err := s.sample(Template(text))
		return Template(text), err
	})(n)
}
