package ownership

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The namespace controller puts each round's refusals in the namespace's status, where the admission policy
// teardown-pods-first reads them. The chart has these texts too.
const (
	// AwaitsFinalizers is the gate's refusal of a pod that has that policy let all go but what an operator needs.
	AwaitsFinalizers = "it stays until the finalizers of its operator are gone"
	// keptForOperator is that policy's refusal of the rest, which shows that such a round has been.
	keptForOperator = "kept for an operator that is still at work"
)

var remainingFinalizer = regexp.MustCompile(`([^\s,]+) in (\d+) resource instances`)

// Content is what the namespace controller has found in a deleted namespace. Its zero value is that nothing is known.
type Content struct {
	// Deleted is set once it has been allowed to delete the objects, which is when it counts their finalizers.
	Deleted bool
	// Finalizers has the number of objects with each.
	Finalizers map[string]string
}

// NewContent reads a namespace's conditions, so that no right on an operator's kinds is needed.
func NewContent(status corev1.NamespaceStatus) Content {
	content := Content{Finalizers: map[string]string{}}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.NamespaceDeletionContentFailure {
			content.Deleted = strings.Contains(condition.Message, keptForOperator)
		}
		if condition.Type == corev1.NamespaceFinalizersRemaining {
			for _, match := range remainingFinalizer.FindAllStringSubmatch(condition.Message, -1) {
				content.Finalizers[match[1]] = match[2]
			}
		}
	}
	return content
}

// Remaining names those of the finalizers that an object still has, each with their number.
func (c Content) Remaining(finalizers []string) (left []string, known bool) {
	for _, name := range slices.Sorted(slices.Values(finalizers)) {
		if count := c.Finalizers[name]; count != "" {
			left = append(left, name+" (on "+count+")")
		}
	}
	return left, c.Deleted
}
