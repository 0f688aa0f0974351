package kube

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// lowPriorityShare is the part of the request rate that low-priority work may use. The rest, and
// the whole burst, stay free for a small teardown that has just begun.
const lowPriorityShare = 0.8

type (
	lowPriorityKey struct{}
	unlimitedKey   struct{}
	queueKey       struct{}
)

// LowPriority marks the requests of a context as ones that can queue: resyncs, Events,
// and the hooks' reads and the deletes of a large teardown.
func LowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, true)
}

// Queue is one party's place at the request rate. It lets one request of each priority
// wait there at a time, so parties take turns however many requests each has.
type Queue struct {
	normal, low chan struct{}
	moved       atomic.Int64
}

// WithQueue puts the requests of a context in a new Queue.
func WithQueue(ctx context.Context) (context.Context, *Queue) {
	q := &Queue{normal: make(chan struct{}, 1), low: make(chan struct{}, 1)}
	q.move()
	return context.WithValue(ctx, queueKey{}, q), q
}

// Moved is when the queue was made, or last had a turn.
func (q *Queue) Moved() time.Time { return time.Unix(0, q.moved.Load()) }

func (q *Queue) move() { q.moved.Store(time.Now().UnixNano()) }

// limiter is client-go's token bucket, with a slower one in front of it for low priority. The
// bucket alone is first come, first served: a namespace with one request waiting got 1 turn in
// 1,000 beside one with 500. With a Queue each, it gets half.
type limiter struct {
	flowcontrol.RateLimiter
	low flowcontrol.RateLimiter
}

func newLimiter(qps int) *limiter {
	return &limiter{
		RateLimiter: flowcontrol.NewTokenBucketRateLimiter(float32(qps), 2*qps),
		low:         flowcontrol.NewTokenBucketRateLimiter(lowPriorityShare*float32(qps), qps),
	}
}

// Wait has no timeout: a long queue of our own is no fault of the API server's.
func (l *limiter) Wait(ctx context.Context) error {
	if ctx.Value(unlimitedKey{}) != nil {
		return nil
	}
	low := ctx.Value(lowPriorityKey{}) != nil
	if q, ok := ctx.Value(queueKey{}).(*Queue); ok {
		turn := q.normal
		if low {
			turn = q.low
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
			defer q.move()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if low {
		if err := take(ctx, l.low); err != nil {
			return err
		}
	}
	return take(ctx, l.RateLimiter)
}

// take fails with the context's own error. The bucket gives up ahead of a deadline, with one that no caller knows.
func take(ctx context.Context, bucket flowcontrol.RateLimiter) error {
	if bucket.Wait(ctx) != nil {
		<-ctx.Done()
	}
	return ctx.Err()
}
