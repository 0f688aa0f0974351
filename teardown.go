// Package teardown is the entry that Knative's func builds. The function takes a
// deleted resource's pods down the way that their namespace asks, and deletes only
// what Kubernetes was already going to delete.
package teardown

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"teardown/function"
)

// Instance has the methods that func's HTTP runtime looks for.
type Instance struct {
	// function is nil until Start has made it, and requests can come before that.
	function atomic.Pointer[function.Function]
	stopped  context.Context //nolint:containedctx // Start and Stop can be called in either order.
	stop     context.CancelFunc
	running  sync.Mutex
}

// New returns an instance that has not been started.
func New() *Instance {
	i := &Instance{}
	i.stopped, i.stop = context.WithCancel(context.Background())
	return i
}

// Start reads the process's environment, which is also what func passes, and works
// in the background until Stop.
func (i *Instance) Start(_ context.Context, _ map[string]string) error {
	ctx, f, err := function.FromEnvironment(i.stopped, function.Options{})
	if err != nil {
		return err
	}
	i.running.Lock()
	i.function.Store(f)
	go func() {
		defer i.running.Unlock()
		f.Run(ctx)
	}()
	return nil
}

// Stop returns when the work has ended, which takes a few seconds at most.
func (i *Instance) Stop(context.Context) error {
	i.stop()
	i.running.Lock()
	defer i.running.Unlock()
	return nil
}

// Handle takes a CloudEvent, or serves the metrics.
func (i *Instance) Handle(w http.ResponseWriter, r *http.Request) {
	f := i.function.Load()
	if f == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	f.ServeHTTP(w, r)
}

// Ready reports whether the function reaches the API and its reconciles are completing.
func (i *Instance) Ready(context.Context) (bool, error) {
	f := i.function.Load()
	return f != nil && f.Ready() == nil, nil
}

// Alive is false when only a restart can help.
func (i *Instance) Alive(context.Context) (bool, error) {
	f := i.function.Load()
	return f == nil || f.Alive() == nil, nil
}
