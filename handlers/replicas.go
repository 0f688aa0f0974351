package handlers

import (
	"hash/crc32"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Two replicas that work on one teardown make each request twice, and void each other's plans.
// So one waits a little. Nothing but speed rests on that: the other may be slow, or dead.
// Neither waits where a rule needs the hooks' Secret, of which each must get a copy before an uninstall deletes it.
const (
	// headStart is for news that every replica hears. Most teardowns have made their deletes by then.
	headStart = 500 * time.Millisecond
	// standBy is for another replica's record.
	standBy = 2 * time.Second
)

// Overhear is Enqueue for a deletion that the other replicas hear of too.
func (d *Dispatcher) Overhear(namespace string) bool {
	s := d.state(namespace)
	if s != nil {
		d.overhear(s, deletion)
	}
	return s != nil
}

// overhear asks for a reconcile, which in an idle namespace comes after the first replica's.
func (d *Dispatcher) overhear(s *namespaceState, why cause) {
	if s.idle.Load() && !s.usesSecret.Load() && !d.goesFirst(s.name) {
		s.headStartEnds.CompareAndSwap(0, d.clock.Now().Add(headStart).UnixNano())
	}
	d.request(s, why)
}

// headStartLeft is zero if there is work that the first replica will not do.
func (s *namespaceState) headStartLeft(now time.Time) time.Duration {
	if cause(s.pending.Load())&(addressed|reload) != 0 {
		return 0
	}
	return max(time.Unix(0, s.headStartEnds.Load()).Sub(now), 0)
}

// goesFirst shares the namespaces out among the function's pods. A process that is none of them waits for nobody.
func (d *Dispatcher) goesFirst(namespace string) bool {
	var pods []string
	for _, item := range d.replicas.objects.List() {
		if pod := item.(*metav1.PartialObjectMetadata); pod.DeletionTimestamp == nil {
			pods = append(pods, pod.Name)
		}
	}
	slices.Sort(pods)
	i := slices.Index(pods, d.pod)
	return i < 0 || i == int(crc32.ChecksumIEEE([]byte(namespace)))%len(pods)
}
