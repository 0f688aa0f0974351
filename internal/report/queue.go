package report

import (
	"context"
	"time"
)

// Drain hands each item of a queue to deliver. When ctx ends it goes on until the
// queue is empty, for at most grace, so that a shutdown loses nothing that is quick to send.
func Drain[T any](ctx context.Context, queue <-chan T, grace time.Duration, deliver func(context.Context, T)) {
	delivering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	for delivering.Err() == nil && (ctx.Err() == nil || len(queue) > 0) {
		select {
		case item := <-queue:
			deliver(delivering, item)
		case <-ctx.Done():
		}
	}
}
