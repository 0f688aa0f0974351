package hook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/internal/ownership"
)

// Check says, from a pod's name and spec alone, why a step would fail in it every time.
// A spec without containers is taken to be unknown.
func Check(step config.Hook, name string, spec *corev1.PodSpec, limits config.Limits) error {
	if _, _, ok := ownership.SplitOrdinal(name); !ok && step.Uses(config.PodOrdinal) {
		return errors.New("it uses $(POD_ORDINAL), but the pod's name ends in no ordinal")
	}
	if spec == nil || len(spec.Containers) == 0 {
		return nil
	}
	if step.UsesExec() {
		if _, err := containerOf(&corev1.Pod{Spec: *spec}, step.Container); err != nil {
			return err
		}
	}
	if !step.UsesHTTP() || step.Peer {
		return nil
	}
	_, err := PortOf(step, spec, limits)
	return err
}

// PortOf returns the port on which a step would call a pod.
func PortOf(step config.Hook, spec *corev1.PodSpec, limits config.Limits) (uint16, error) {
	if spec.HostNetwork && !limits.AllowHostNetworkHooks {
		return 0, errHostNetwork
	}
	return portNumber(&corev1.Pod{Spec: *spec}, step.Port)
}

// Undeclared reports whether a pod declares ports, and this is none of them. It may listen there all the same.
func Undeclared(port uint16, spec *corev1.PodSpec) (undeclared bool) {
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, declared := range container.Ports {
			if declared.ContainerPort == int32(port) {
				return false
			}
			undeclared = true
		}
	}
	return undeclared
}

// Check says why the Secret would fail a step's requests to a port. A path that has a variable is not checked.
func (s Secret) Check(step config.Hook, port uint16) error {
	for _, target := range targetsOf(step) {
		secret := s
		if strings.Contains(target.Path, "$(") {
			secret = maps.Clone(s)
			delete(secret, credentials{name: step.Credentials}.key(keyPaths))
		}
		if _, err := secret.authorize(&http.Request{URL: target, Header: http.Header{}}, step, port); err != nil {
			return fmt.Errorf("for %.100q, %w", target.Path, err)
		}
	}
	return nil
}
