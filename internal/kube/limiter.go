package kube

import (
	"context"

	"k8s.io/client-go/util/flowcontrol"
)

// bulkShare is the part of the request rate that bulk work may use. The rest, and
// the whole burst, stay free for a small teardown that has just begun.
const bulkShare = 0.8

type bulkKey struct{}

// Bulk marks the requests of a context as ones that can queue: sweeps, Events and
// the deletes of a large teardown.
func Bulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

// limiter is one request rate with a slower lane inside it.
type limiter struct {
	flowcontrol.RateLimiter
	bulk flowcontrol.RateLimiter
}

func newLimiter(qps int) limiter {
	return limiter{
		RateLimiter: flowcontrol.NewTokenBucketRateLimiter(float32(qps), 2*qps),
		bulk:        flowcontrol.NewTokenBucketRateLimiter(bulkShare*float32(qps), qps),
	}
}

func (l limiter) Wait(ctx context.Context) error {
	if ctx.Value(bulkKey{}) != nil {
		if err := l.bulk.Wait(ctx); err != nil {
			return err
		}
	}
	return l.RateLimiter.Wait(ctx)
}
