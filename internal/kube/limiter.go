package kube

import (
	"context"

	"k8s.io/client-go/util/flowcontrol"
)

// lowPriorityShare is the part of the request rate that low-priority work may use. The rest, and
// the whole burst, stay free for a small teardown that has just begun.
const lowPriorityShare = 0.8

type lowPriorityKey struct{}

// LowPriority marks the requests of a context as ones that can queue: resyncs, Events and
// the deletes of a large teardown.
func LowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, true)
}

// limiter is one request rate with a slower one inside it.
type limiter struct {
	flowcontrol.RateLimiter
	low flowcontrol.RateLimiter
}

func newLimiter(qps int) limiter {
	return limiter{
		RateLimiter: flowcontrol.NewTokenBucketRateLimiter(float32(qps), 2*qps),
		low:         flowcontrol.NewTokenBucketRateLimiter(lowPriorityShare*float32(qps), qps),
	}
}

func (l limiter) Wait(ctx context.Context) error {
	// The client's own timeout begins only after this wait.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if ctx.Value(lowPriorityKey{}) != nil {
		if err := l.low.Wait(ctx); err != nil {
			return err
		}
	}
	return l.RateLimiter.Wait(ctx)
}
