package kube

import (
	"context"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// lowPriorityShare is the part of the request rate that low-priority work may use. The rest, and
	// the whole burst, stay free for a small teardown that has just begun.
	lowPriorityShare = 0.8

	// An overloaded API server halves the rate, down to the garbage collector's own. The
	// rate then grows by a tenth each second.
	slowestQPS = 20
	recovery   = 1.1
)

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

// limiter is one request rate with a slower one inside it. flowcontrol's token bucket
// cannot change its rate, and fails a request that would wait past its deadline.
type limiter struct {
	qps      float64
	all, low *rate.Limiter

	mu     sync.Mutex
	slowed time.Time
	// sent counts the requests since counted, and lately is their rate before that.
	counted      time.Time
	sent, lately float64
}

func newLimiter(qps int) *limiter {
	return &limiter{
		qps: float64(qps), counted: time.Now(),
		all: rate.NewLimiter(rate.Limit(qps), 2*qps), low: rate.NewLimiter(lowPriorityShare*rate.Limit(qps), qps),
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
	defer l.count()
	return take(ctx, l.all)
}

func take(ctx context.Context, bucket *rate.Limiter) error {
	token := bucket.Reserve()
	if delay := token.Delay(); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			token.Cancel()
		}
	}
	return ctx.Err()
}

// count measures the rate, and lets it recover.
func (l *limiter) count() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if seconds := time.Since(l.counted).Seconds(); seconds >= 1 {
		l.lately, l.sent, l.counted = l.sent/seconds, 0, time.Now()
		l.setRate(float64(l.all.Limit()) * math.Pow(recovery, seconds))
	}
	l.sent++
}

// slowDown goes by what was sent, which may be far less than was allowed. The requests
// that are in flight together count as one refusal.
func (l *limiter) slowDown() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.slowed) >= time.Second {
		l.slowed = time.Now()
		l.setRate(min(float64(l.all.Limit()), max(l.lately, l.sent)) / 2)
	}
}

func (l *limiter) setRate(qps float64) {
	qps = min(max(qps, slowestQPS), l.qps)
	l.all.SetLimit(rate.Limit(qps))
	l.all.SetBurst(2 * int(qps))
	l.low.SetLimit(rate.Limit(lowPriorityShare * qps))
	l.low.SetBurst(int(qps))
}

// The rest of flowcontrol.RateLimiter.

func (l *limiter) Accept()         { _ = l.Wait(context.Background()) }
func (l *limiter) TryAccept() bool { return l.all.Allow() }
func (l *limiter) QPS() float32    { return float32(l.all.Limit()) }
func (l *limiter) Stop()           {}

// overloadWatcher tells the limiter when the API server asks for fewer requests.
type overloadWatcher struct {
	http.RoundTripper
	limiter *limiter
}

// RoundTrip counts only the plain-text 429 of the API server's flow control. One that is
// a Status may be a tenant's doing, through a webhook or a disruption budget.
func (w overloadWatcher) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := w.RoundTripper.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusTooManyRequests && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		w.limiter.slowDown()
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport, to close its connections.
func (w overloadWatcher) WrappedRoundTripper() http.RoundTripper { return w.RoundTripper }
