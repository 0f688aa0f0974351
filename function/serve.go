package function

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"teardown/internal/server"
)

const shutdownTimeout = 3 * time.Second

// Serve runs the function on its port until ctx ends.
func (f *Function) Serve(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", f.settings.Port))
	if err != nil {
		return fmt.Errorf("listening on PORT: %w", err)
	}
	server := server.New(f)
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
