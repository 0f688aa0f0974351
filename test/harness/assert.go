package harness

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WaitTerminating waits until every pod has been deleted.
func (ns *Namespace) WaitTerminating(pods ...*Pod) {
	ns.t.Helper()
	for _, pod := range pods {
		Eventually(ns.t, pod.Name+" to be deleted", pod.Terminating)
	}
}

// WaitDead waits until every pod's processes have ended.
func (ns *Namespace) WaitDead(pods ...*Pod) {
	ns.t.Helper()
	for _, pod := range pods {
		Eventually(ns.t, pod.Name+" to die", func() bool { return !pod.Alive() })
	}
}

// MustSurvive requires that for a second nobody deletes the pods and their processes
// go on. Call it once the function has had reason to touch them.
func (ns *Namespace) MustSurvive(pods ...*Pod) {
	ns.t.Helper()
	Consistently(ns.t, time.Second, fmt.Sprint(Names(pods), " survive"), func() bool {
		return !slices.ContainsFunc(pods, func(p *Pod) bool { return p.Terminating() || !p.Alive() })
	})
	// The watch may lag.
	for _, pod := range pods {
		current, err := ns.Client.CoreV1().Pods(ns.Name).Get(lasting(ns.t), pod.Name, metav1.GetOptions{})
		Check(ns.t, err)
		if current.UID != pod.UID || current.DeletionTimestamp != nil {
			ns.t.Fatalf("%s must survive, but has been deleted", pod.Name)
		}
	}
}

// MustBeDeletedBy requires who sent each pod's first delete, and its grace in seconds.
// Without an audit log it can check only the grace.
func (ns *Namespace) MustBeDeletedBy(user string, grace int64, pods ...*Pod) {
	ns.t.Helper()
	for _, pod := range pods {
		got := pod.Deletion()
		if got.User != "" && got.User != user || got.Grace == nil || *got.Grace != grace {
			ns.t.Errorf("the first delete of %s must be by %s with grace=%d, but was: %v", pod.Name, user, grace, got)
		}
	}
}

// MustGoInOrder waits for all the pods to die, and requires that each batch was dead
// before any pod of the next was deleted. Pods that linger make it a sharper test.
func (ns *Namespace) MustGoInOrder(batches ...[]*Pod) {
	ns.t.Helper()
	ns.WaitDead(slices.Concat(batches...)...)
	for i := 1; i < len(batches); i++ {
		for _, later := range batches[i] {
			deleted := later.Deletion().At
			for _, earlier := range batches[i-1] {
				if earlier.outlived(later, deleted) {
					ns.t.Errorf("%s was deleted at %s, before %s was dead", later.Name, deleted.Format("15:04:05.000"), earlier.Name)
				}
			}
		}
	}
}

// outlived compares only times that a slow observer cannot put out of order.
func (p *Pod) outlived(other *Pod, deleted time.Time) bool {
	if lastAlive := p.read(&p.lastAlive); !lastAlive.IsZero() {
		return lastAlive.After(deleted) || p.Deletion().At.After(deleted)
	}
	return p.Died().After(other.TerminatingSince())
}

// MustGoTogether requires that every pod was deleted before any was dead. The pods must
// linger for longer than a busy machine takes to delete them all.
func (ns *Namespace) MustGoTogether(pods ...*Pod) {
	ns.t.Helper()
	ns.WaitTerminating(pods...)
	if connect(ns.t).simulated {
		return // A simulated pod is gone as soon as it is deleted.
	}
	for _, pod := range pods {
		deleted := pod.Deletion().At
		for _, other := range pods {
			if died := other.Died(); !died.IsZero() && died.Before(deleted) {
				ns.t.Errorf("%s was not deleted until %s was dead", pod.Name, other.Name)
			}
		}
	}
}

// OneByOne makes a batch of each pod.
func OneByOne(pods ...*Pod) [][]*Pod { return slices.Collect(slices.Chunk(pods, 1)) }

// Reversed is a copy of the pods, last first.
func Reversed(pods []*Pod) []*Pod {
	reversed := slices.Clone(pods)
	slices.Reverse(reversed)
	return reversed
}
