// Package lint finds the mistakes that a valid policy can still have: a selector that
// matches nothing, a port that no pod has, a misspelt label. `plan`, `doctor` and the
// function in observe mode all ask it, and so say the same. Check is pure; Read fills its input.
package lint

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
)

// Inventory is what is known of one namespace. What is not known is not judged.
type Inventory struct {
	Namespace       string
	SystemNamespace string
	Policy          config.Policy
	// Items are the Namespace and the objects in it.
	Items []Item
	// PodsUnknown and ServicesUnknown are set if those could not be listed.
	PodsUnknown, ServicesUnknown bool

	// Secret counts only if SecretKnown. Nil then means that there is none.
	Secret      hook.Secret
	SecretKnown bool

	NetworkPolicies []networkingv1.NetworkPolicy
	Function        FunctionPod

	// OnDelete marks the StatefulSets whose controller rolls nothing out.
	OnDelete map[types.UID]bool

	// ExecDenied is set if the function is known to lack the right to run commands here.
	ExecDenied bool
}

// Item is an object, with what a teardown does not keep of it.
type Item struct {
	*ownership.Object
	Annotations map[string]string
	// Spec is a pod's. Only hostNetwork and its containers' names and ports count.
	Spec *corev1.PodSpec
}

// Problem is one mistake.
type Problem struct {
	// Object is the one to look at.
	Object  ownership.Ref
	Message string
	// Fails is set if a step or a probe cannot work. Any other problem may be meant.
	Fails bool
}

// maxProblems bounds a report, and the Events of one namespace.
const maxProblems = 50

type checker struct {
	Inventory
	namespace ownership.Ref
	problems  []Problem
	// calls are those of all steps and probes, by the name of their credentials.
	calls map[string]hook.Calls
}

// Check returns the problems, in the same order and words for the same inventory.
func Check(in Inventory) []Problem {
	c := &checker{Inventory: in, calls: map[string]hook.Calls{}, namespace: ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: in.Namespace}}
	for _, item := range in.Items {
		if item.GroupKind() == ownership.Namespace {
			c.namespace = item.Ref
		}
	}
	if !in.PodsUnknown {
		c.checkRules()
		c.checkCredentials()
	}
	c.checkMarks()
	if more := len(c.problems) - maxProblems; more > 0 {
		c.problems = c.problems[:maxProblems]
		c.warnf(c.namespace, "There are %d more problems.", more)
	}
	return c.problems
}

func (c *checker) warnf(about ownership.Ref, format string, args ...any) {
	c.problems = append(c.problems, Problem{Object: about, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) failf(about ownership.Ref, format string, args ...any) {
	c.problems = append(c.problems, Problem{Object: about, Message: fmt.Sprintf(format, args...), Fails: true})
}
