package harness

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// claim is this process's hold on the cluster. Test runs share the cluster, and one
// has it to itself while it changes the function.
var claim struct {
	sync.Mutex
	tests int
	file  *os.File
}

// share keeps the function installed and undisturbed until the test ends. Within a
// test that called Disrupt it changes nothing.
func share(t T) {
	t.Helper()
	c := connect(t)
	claim.Lock()
	defer claim.Unlock()
	if claim.tests == 0 {
		prepareManifest(t)
		for c.relock(t, syscall.LOCK_SH); !installed(t); c.relock(t, syscall.LOCK_SH) {
			c.relock(t, syscall.LOCK_EX)
			ensureInstalled(t)
		}
	}
	holdUntilEnd(t)
}

// monopolize keeps every other test off the cluster until this one ends.
func monopolize(t T) {
	t.Helper()
	c := connect(t)
	claim.Lock()
	defer claim.Unlock()
	if claim.tests > 0 {
		t.Fatalf("Disrupt must be the first call of a test that is not parallel, and t.Parallel the first of one that is")
	}
	prepareManifest(t)
	c.relock(t, syscall.LOCK_EX)
	holdUntilEnd(t)
}

func holdUntilEnd(t T) {
	claim.tests++
	t.Cleanup(func() {
		claim.Lock()
		defer claim.Unlock()
		if claim.tests--; claim.tests == 0 {
			unlock()
		}
	})
}

// relock takes the lock anew. Whoever waits for it holds the turnstile, so that a
// stream of sharers cannot starve one who needs it alone.
func (c *cluster) relock(t T, how int) {
	t.Helper()
	unlock()
	turnstile, err := c.flock("turnstile", syscall.LOCK_EX)
	Check(t, err)
	defer turnstile.Close()
	claim.file, err = c.flock("lock", how)
	Check(t, err)
}

func unlock() {
	if claim.file != nil {
		_ = claim.file.Close()
		claim.file = nil
	}
}

// flock returns a locked file. Closing it releases the lock.
func (c *cluster) flock(name string, how int) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
