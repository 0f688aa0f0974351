package config

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// defaultProbeTimeout is short, because a batch waits for every pod's answer.
const defaultProbeTimeout = 5 * time.Second

// Probe is a question that picks a stage's pods. Its other fields mean what a Hook's do.
type Probe struct {
	Until
	Scheme      Scheme             `json:"scheme,omitempty"`
	Port        intstr.IntOrString `json:"port,omitzero"`
	ServerName  Template           `json:"serverName,omitempty"`
	Headers     map[string]string  `json:"headers,omitempty"`
	Credentials string             `json:"credentials,omitempty"`
	Container   string             `json:"container,omitempty"`
	Timeout     metav1.Duration    `json:"timeout"`
}

// Hook returns a step that makes no call, and has the probe as its Until.
func (p Probe) Hook() Hook {
	return Hook{
		Scheme: p.Scheme, Port: p.Port, ServerName: p.ServerName, Headers: p.Headers, Credentials: p.Credentials,
		Container: p.Container, Timeout: p.Timeout, Until: &p.Until,
	}
}

func parseProbe(n node, limits Limits) (*Probe, error) {
	h := Hook{Timeout: metav1.Duration{Duration: min(defaultProbeTimeout, limits.MaxHookTimeout)}, Until: &Until{}}
	s := &scope{}
	if err := h.Until.read(n, s, limits, h.connectionFields(s, limits)); err != nil {
		return nil, err
	}
	if h.NeedsPeer() {
		return nil, n.failf("a probe asks each pod about itself; remove $(%s) and $(%s)", PeerName, PeerIP)
	}
	if err := h.completeConnection(n); err != nil {
		return nil, err
	}
	return &Probe{
		Until: *h.Until, Scheme: h.Scheme, Port: h.Port, ServerName: h.ServerName, Headers: h.Headers,
		Credentials: h.Credentials, Container: h.Container, Timeout: h.Timeout,
	}, nil
}
