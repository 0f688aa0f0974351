package disruption

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// finalizer is that of the operator, which is any pod of a last stage that waits for it.
	finalizer = "example.com/cleanup"
	// These are the words that the admission policy teardown-pods-first reads and says.
	operatorWaits   = "it stays until the finalizers of its operator are gone"
	keptForOperator = "kept for an operator that is still at work"
)

// Namespace has the pods, and an operator's objects.
type Namespace struct {
	Deleted time.Time
	Status  corev1.NamespaceStatus
	// Refusal is the text of the gate's last answer.
	Refusal string

	// objects have the finalizer, which the operator takes off once objectsDeleted.
	objects        int
	objectsDeleted bool
	// emptied is when the status first showed that none is left.
	emptied time.Time
}

// Meta is the namespace's metadata.
func (n *Namespace) Meta(name string) *metav1.ObjectMeta {
	m := &metav1.ObjectMeta{Name: name}
	if !n.Deleted.IsZero() {
		m.DeletionTimestamp = &metav1.Time{Time: n.Deleted}
	}
	return m
}

func (p *Pod) operator() bool { return p.last() && p.rule.WaitFor && p.Phase == Running }

// deleteNamespace takes all workloads with it. The judge knows no deletion of a pod without an owner.
func (c *Cluster) deleteNamespace(all []workload) {
	if !c.Namespace.Deleted.IsZero() || slices.ContainsFunc(c.Pods, func(p *Pod) bool { return p.Set == nil }) {
		return
	}
	c.Namespace.Deleted, c.Namespace.objects = c.Now, c.IntN(5)
	c.Tell("the namespace is deleted, with %d objects of the operator", c.Namespace.objects)
	for _, w := range all {
		c.deleteWorkload(w, false)
	}
	c.After(c.UpTo(5*time.Second), func() { c.emptyNamespace(false) })
}

// emptyNamespace is one round of the namespace controller. It stops at the first pod that it is refused,
// and may delete the operator's objects if the refusal of the round before said so.
func (c *Cluster) emptyNamespace(released bool) {
	n, refusal := &c.Namespace, ""
	for _, p := range slices.SortedFunc(slices.Values(c.Pods), func(a, b *Pod) int { return strings.Compare(a.Name, b.Name) }) {
		if !p.Terminating() && !c.admit(Request{Pod: p, By: NamespaceController}) {
			refusal = n.Refusal
			break
		}
	}
	if refusal == "" {
		return
	}
	waits := strings.Contains(refusal, operatorWaits)
	if waits && !n.emptied.IsZero() && c.Now.Sub(n.emptied) > slack && c.Now.Sub(c.troubled) > slack {
		c.fault(Needless, "the operator is held, and its objects are gone")
	}
	n.Status.Conditions = []corev1.NamespaceCondition{{Type: corev1.NamespaceDeletionContentFailure, Message: refusal}}
	if released {
		c.deleteObjects()
	}
	c.Changed()
	c.After(time.Second+c.UpTo(5*time.Second, 15*time.Second), func() { c.emptyNamespace(waits) })
}

func (c *Cluster) deleteObjects() {
	n := &c.Namespace
	for _, p := range c.Pods {
		if p.rule != noRule && p.Phase == Running && !p.Terminating() && !p.operator() {
			c.fault(Operator, "the namespace's objects are deleted, and %s still needs them", p)
		}
	}
	if !n.objectsDeleted {
		n.objectsDeleted = true
		c.operate()
	}
	n.Status.Conditions[0].Message += ", " + keptForOperator
	if n.objects > 0 {
		message := fmt.Sprintf("Some content in the namespace has finalizers remaining: %s in %d resource instances", finalizer, n.objects)
		n.Status.Conditions = append(n.Status.Conditions, corev1.NamespaceCondition{Type: corev1.NamespaceFinalizersRemaining, Message: message})
	} else if n.emptied.IsZero() {
		n.emptied = c.Now
	}
}

// operate takes off one finalizer after another, for as long as an operator runs.
func (c *Cluster) operate() {
	c.After(c.UpTo(time.Second, 10*time.Second), func() {
		if n := &c.Namespace; n.objects > 0 && slices.ContainsFunc(c.Pods, func(p *Pod) bool { return p.operator() && p.active() && p.Health == Healthy }) {
			n.objects--
			c.Tell("the operator has %d objects left", n.objects)
			c.operate()
		}
	})
}

// checkOperator judges a pod that is begun. The first timeout in its stage ends the wait of all.
func (c *Cluster) checkOperator(p *Pod) {
	switch n := &c.Namespace; {
	case n.Deleted.IsZero() || !p.operator():
	case slices.ContainsFunc(c.created, func(other *Pod) bool { return other.garbage() && other.sameStage(p) && c.over(other) }):
	case n.objects > 0:
		c.fault(Operator, "%s is begun, and %d objects still have its finalizer", p, n.objects)
	default:
		c.Seen["operators that outlasted their objects"]++
	}
}
