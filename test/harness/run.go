package harness

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

// Run gives a program what `go test` gives a test. It returns whether body succeeded,
// after the cleanups, which also run when the context ends first.
func Run(ctx context.Context, name string, body func(T)) bool {
	r := &runner{ctx: ctx, name: name}
	select {
	case <-inGoroutine(func() { body(r) }):
	case <-ctx.Done():
	}
	for cleanup := r.lastCleanup(); cleanup != nil; cleanup = r.lastCleanup() {
		<-inGoroutine(cleanup)
	}
	return !r.Failed() && ctx.Err() == nil
}

// inGoroutine lets Fatalf end f and nothing else.
func inGoroutine(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

type runner struct {
	ctx      context.Context
	name     string
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (r *runner) Helper()                  {}
func (r *runner) Name() string             { return r.name }
func (r *runner) Context() context.Context { return r.ctx }
func (r *runner) Failed() bool             { return r.failed.Load() }

func (r *runner) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *runner) lastCleanup() func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.cleanups) == 0 {
		return nil
	}
	last := r.cleanups[len(r.cleanups)-1]
	r.cleanups = r.cleanups[:len(r.cleanups)-1]
	return last
}

func (r *runner) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf is silent after an interrupt, which is then the cause.
func (r *runner) Errorf(format string, args ...any) {
	if r.ctx.Err() == nil {
		r.failed.Store(true)
		r.Logf(r.name+": "+format, args...)
	}
}

func (r *runner) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// Skipf fails: a program that cannot do its work has not succeeded.
func (r *runner) Skipf(format string, args ...any) { r.Fatalf(format, args...) }
