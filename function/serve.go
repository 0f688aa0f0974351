package function

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	maxHeaderBytes  = 64 << 10
	headerTimeout   = 5 * time.Second
	requestTimeout  = 15 * time.Second
	idleTimeout     = 90 * time.Second
	shutdownTimeout = 3 * time.Second
)

// Serve runs the function on its port until ctx ends.
func (f *Function) Serve(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", f.settings.Port))
	if err != nil {
		return fmt.Errorf("listening on PORT: %w", err)
	}
	server := &http.Server{
		Handler: f, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving: %w", err)
		}
		return nil
	})
	group.Go(func() error {
		f.Run(ctx)
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		// An event that is cut off here is found by the next process's first resync.
		_ = server.Shutdown(closing)
		return nil
	})
	return group.Wait()
}
