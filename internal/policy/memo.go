package policy

import (
	"sync/atomic"

	"teardown/config"
)

// Cached is what governs a namespace, as the function has it in memory.
type Cached struct {
	Mode        config.Mode
	Terminating bool
	Policy      config.Policy
}

// Memo remembers what was last found to be in force in one namespace. Its zero value
// knows nothing. It is safe for concurrent use, and no call waits.
type Memo struct {
	changes atomic.Uint64
	last    atomic.Pointer[reading]
}

type reading struct {
	InForce
	// changes is how many there had been when the read began.
	changes uint64
}

// Invalidate says that a ConfigMap has changed.
func (m *Memo) Invalidate() { m.changes.Add(1) }

// Forget drops the last reading.
func (m *Memo) Forget() { m.last.Store(nil) }

// Get returns the last reading, and whether nothing has changed since it began.
func (m *Memo) Get() (f InForce, current bool) {
	if last := m.last.Load(); last != nil {
		return last.InForce, last.changes == m.changes.Load()
	}
	return f, false
}

// Begin is called before a read, and returns the function that takes its result.
func (m *Memo) Begin() (remember func(InForce)) {
	changes := m.changes.Load()
	return func(f InForce) { m.last.Store(&reading{f, changes}) }
}
