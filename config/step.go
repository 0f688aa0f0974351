package config

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	defaultHookTimeout = 10 * time.Second
	// maxHookLine bounds a path, a header's name or value, and the text to wait for.
	maxHookLine = 1024
)

// ParseSteps reads one step or a list of them, written like a stage's drain field.
func ParseSteps(text string, limits Limits) ([]Hook, error) {
	documents, _, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, errors.New("it takes one hook, such as {port: 8080, path: /drain}")
	}
	return parseSteps(documents[0], limits)
}

func parseSteps(n node, limits Limits) ([]Hook, error) {
	items := n.oneOrList()
	switch {
	case len(items) == 0:
		return nil, n.failf(`the list is empty; add a step, such as "- {port: 8080, path: /drain}", or leave the field out`)
	case n.Kind == yaml.SequenceNode && len(items) > limits.MaxSteps:
		return nil, n.fail(aboveLimit(len(items), limits.MaxSteps, "MAX_STEPS"))
	}
	var (
		steps []Hook
		s     scope
	)
	for _, item := range items {
		step, err := parseStep(item, &s, limits)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func parseStep(n node, s *scope, limits Limits) (Hook, error) {
	h := Hook{Timeout: metav1.Duration{Duration: min(defaultHookTimeout, limits.MaxHookTimeout)}, OnFailure: FailureContinue}
	var (
		until node
		peer  string
	)
	known := fields{
		"when":       several(&h.When, ParseReason),
		"once":       scalar(&h.Once, parseBool),
		"peer":       scalar(&peer, func(text string) (string, error) { return oneOf(text, "value", "true", "false", "all") }),
		"showOutput": scalar(&h.ShowOutput, parseBool),
		"method":     scalar(&h.Method, parseMethod),
		"path":       scalar(&h.Path, s.parsePath),
		"body":       func(n node) error { return h.readBody(n, s) },
		"accept":     several(&h.Accept, parseStatus),
		"exec":       s.command(&h.Exec, limits),
		"capture":    func(n node) error { return h.readCapture(n, s) },
		"deadline":   scalar(&h.Deadline.Duration, limits.parseTimeout),
		"unless": func(n node) error {
			h.Unless = &Until{}
			return h.Unless.read(n, s, limits, nil)
		},
		"until": func(n node) error { //nolint:unparam // Every field's reader has this type.
			until = n // read last, since it may use what the call captures
			return nil
		},
		"onFailure": scalar(&h.OnFailure, func(text string) (OnFailure, error) {
			return oneOf(text, "value", FailureContinue, FailureHold)
		}),
	}
	maps.Copy(known, h.connectionFields(s, limits))
	if err := n.decode(known); err != nil {
		return Hook{}, err
	}
	h.Peer, h.AllPeers = peer == "true", peer == "all"
	if err := s.checkUses(n, h); err != nil {
		return Hook{}, err
	}
	s.declare(h)
	if until.Node != nil {
		h.Until = &Until{}
		if err := cmp.Or(h.Until.read(until, s, limits, nil), s.checkUses(until, h)); err != nil {
			return Hook{}, err
		}
	}
	if err := cmp.Or(h.completeCall(n), h.completeConnection(n)); err != nil {
		return Hook{}, err
	}
	return h, nil
}

// completeCall refuses fields of the call that do not go together, and fills in its method.
func (h *Hook) completeCall(n node) error {
	switch {
	case h.WaitsOnly() && h.Until == nil:
		return n.at("path").failf(`missing; add one, such as "path: /drain", a command, such as "exec: [dbctl, leave]", or an "until" to wait for`)
	case h.WaitsOnly():
		return h.completeWait(n)
	case h.AllPeers:
		return n.at("peer").failf(`"all" is for a step that only waits; give its "until" a step of its own`)
	case h.Path != "" && h.Exec != nil:
		return n.at("exec").failf(`it cannot go with "path"; make them two steps of a list`)
	case h.Exec != nil && h.Peer:
		return n.at("peer").failf("a command runs only in the pod that is stopping; it can name a peer as $(%s) or $(%s)", PeerName, PeerIP)
	case h.Capture != nil && (h.Unless != nil || h.Accept != nil):
		return n.at("capture").failf(`with "unless" or "accept" there may be nothing to capture; capture in a step of its own`)
	case h.Deadline.Duration > 0 && h.OnFailure == FailureHold:
		return n.at("deadline").failf(`a step with "onFailure: hold" is not given up; remove one`)
	case h.Exec != nil:
		return n.refuse(`it is for an HTTP call, and this step has "exec"; remove it`,
			given{"method": h.Method != "", "body": h.Body != "", "accept": h.Accept != nil})
	}
	h.Method = cmp.Or(h.Method, http.MethodPost)
	return nil
}

// completeWait is completeCall for a step that has none.
func (h *Hook) completeWait(n node) error {
	if h.Until.Exec != nil && (h.Peer || h.AllPeers && !h.Uses(PeerName, PeerIP)) {
		return n.at("peer").failf("a command runs only in the pod that is stopping; it can name a peer as $(%s) or $(%s)", PeerName, PeerIP)
	}
	h.Peer = h.Peer || h.AllPeers && h.Until.Exec == nil
	return n.refuse(`it is for a call, and this step only waits; remove it, or add "path" or "exec"`, given{
		"method": h.Method != "", "body": h.Body != "", "accept": h.Accept != nil, "capture": h.Capture != nil, "unless": h.Unless != nil, "once": h.Once,
	})
}

// connectionFields are those that say how to reach a pod. Steps and probes share them.
func (h *Hook) connectionFields(s *scope, limits Limits) fields {
	return fields{
		"scheme":      scalar(&h.Scheme, parseScheme),
		"port":        scalar(&h.Port, parsePort),
		"serverName":  scalar(&h.ServerName, s.parseServerName),
		"headers":     h.readHeaders,
		"credentials": scalar(&h.Credentials, parseName),
		"container":   scalar(&h.Container, parseContainer),
		"timeout":     scalar(&h.Timeout.Duration, limits.parseHookTimeout),
	}
}

// completeConnection refuses connectionFields that are missing or would do nothing, and fills in the scheme.
func (h *Hook) completeConnection(n node) error {
	hasPort := h.Port != intstr.IntOrString{}
	switch {
	case h.Container != "" && !h.UsesExec():
		return n.at("container").failf(`it says where "exec" runs, and there is none; remove it`)
	case !h.UsesHTTP():
		return n.refuse(`it is for HTTP, and nothing here has a "path"; remove it`, given{
			"port": hasPort, "scheme": h.Scheme != "", "serverName": h.ServerName != "",
			"headers": h.Headers != nil, "credentials": h.Credentials != "",
		})
	case !hasPort:
		return n.at("port").failf(`missing; add a number or a container port's name, such as "port: 8080"`)
	case h.ServerName != "" && h.Scheme != HTTPS:
		return n.at("serverName").failf(`it is for TLS; add "scheme: https"`)
	}
	h.Scheme = cmp.Or(h.Scheme, HTTP)
	return nil
}
