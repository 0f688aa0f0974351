package config

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const maxWaitForFinalizers = 20

// WaitFor keeps a stage's pods in a deleted namespace while they may have work left there.
type WaitFor struct {
	// Finalizers keep the pods while another object of the namespace has one of them.
	Finalizers []string `json:"finalizers,omitempty"`
}

func (w *WaitFor) read(n node) error {
	switch err := n.decode(fields{"finalizers": several(&w.Finalizers, parseFinalizer)}); {
	case err != nil:
		return err
	case w.Finalizers == nil:
		return n.at("finalizers").failf(`missing; add what to wait for, such as "finalizers: [example.com/cleanup]"`)
	case len(w.Finalizers) > maxWaitForFinalizers:
		return n.at("finalizers").failf("it has %d finalizers; the most is %d", len(w.Finalizers), maxWaitForFinalizers)
	}
	return nil
}

func parseFinalizer(text string) (string, error) {
	switch {
	case len(validation.IsQualifiedName(text)) > 0:
		return "", fmt.Errorf("%s is not a finalizer; write it as in metadata.finalizers, such as example.com/cleanup", quote(text))
	case strings.HasPrefix(text, "teardown.dev/"):
		return "", fmt.Errorf("%s waits for the pods, so they cannot wait for it; name the operator's own finalizers", quote(text))
	}
	return text, nil
}
