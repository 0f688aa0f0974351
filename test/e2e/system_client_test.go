//go:build e2e && systems

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// writer writes ten keys a second. It stays with a member until a write fails or takes two seconds, and then tries the next.
type writer struct {
	system *system
	db     database

	mu           sync.Mutex
	member       int
	acknowledged []string
	last         time.Time
	longestGap   time.Duration
}

func startWriter(t *testing.T, s *system, db database) *writer {
	w := &writer{system: s, db: db, last: time.Now()}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for i := 0; t.Context().Err() == nil; i++ {
			w.write(t.Context(), fmt.Sprint("key-", i))
			time.Sleep(100 * time.Millisecond)
		}
	})
	return w
}

func (w *writer) write(ctx context.Context, key string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := w.db.write(ctx, w.host(), key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.member = (w.member + 1) % int(*w.system.set.Spec.Replicas)
		return
	}
	w.acknowledged, w.longestGap, w.last = append(w.acknowledged, key), max(w.longestGap, time.Since(w.last)), time.Now()
}

func (w *writer) host() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.system.host(w.member)
}

// reset forgets the longest gap. It keeps the keys, which must outlast every scenario.
func (w *writer) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.longestGap, w.last = 0, time.Now()
}

type measurement struct {
	writable                    bool
	acknowledged, lost, members int
	longestGap                  time.Duration
	err                         error
}

func (m measurement) String() string {
	if !m.writable {
		return fmt.Sprintf("writes do not go on: %v", m.err)
	}
	return fmt.Sprintf("%d of %d acknowledged writes so far are lost; the longest wait for one was %v; the cluster lists %d members",
		m.lost, m.acknowledged, m.longestGap.Round(100*time.Millisecond), m.members)
}

// measure waits for one more write, and then for the cluster to list as many members as it should.
func (w *writer) measure(members int) (m measurement) {
	patience, since := systemPatience, time.Now()
	if !w.system.ruled && members < int(*w.system.set.Spec.Replicas) {
		patience = 30 * time.Second // it may have lost its quorum for good
	}
	m.err = w.system.retry(patience, func(ctx context.Context) error {
		w.mu.Lock()
		keys, last := slices.Clone(w.acknowledged), w.last
		m.acknowledged, m.longestGap = len(keys), w.longestGap
		w.mu.Unlock()
		if last.Before(since) {
			return errors.New("none is acknowledged")
		}
		stored, err := w.db.keys(ctx, w.host())
		m.lost = len(slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(stored, key) }))
		return err
	})
	if m.writable = m.err == nil; m.writable {
		_ = w.system.retry(patience, func(ctx context.Context) (err error) { // the count tells
			if _, m.members, err = w.db.roles(ctx, w.host()); m.members != members {
				err = errors.New("not yet")
			}
			return err
		})
	}
	return m
}

// runClient runs a system's own command-line client beside the test, and returns the words that it prints.
func runClient(ctx context.Context, program string, args ...string) ([]string, error) {
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return strings.Fields(string(out)), err
}

// podOf returns the pod's name in HOST, HOST:PORT or USER@HOST.
func podOf(address string) string {
	name, _, _ := strings.Cut(address[strings.Index(address, "@")+1:], ".")
	return name
}
