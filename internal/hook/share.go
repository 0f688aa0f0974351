package hook

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// slots are divided equally among the namespaces that use any. A newcomer gets its part
// at once, without waiting for those who took theirs when the parts were larger.
type slots struct {
	size  int64
	users atomic.Int64
}

// part is one namespace's use of some slots. It is never less than one.
type part struct {
	of *slots
	// queue admits as many as the namespace may ever hold, so that few wait on freed.
	queue chan struct{}

	mu    sync.Mutex
	held  int64
	freed chan struct{}
}

func (s *slots) newPart(most int) *part {
	return &part{of: s, queue: make(chan struct{}, most), freed: make(chan struct{})}
}

// take waits only ever for the namespace's own releases.
func (p *part) take(ctx context.Context) error {
	select {
	case p.queue <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		taken, freed := p.try()
		if taken {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			<-p.queue
			return ctx.Err()
		}
	}
}

func (p *part) try() (taken bool, freed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == 0 {
		p.of.users.Add(1)
	} else if p.held >= p.of.size/p.of.users.Load() {
		return false, p.freed
	}
	p.held++
	return true, nil
}

func (p *part) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held--; p.held == 0 {
		p.of.users.Add(-1)
	}
	close(p.freed)
	p.freed = make(chan struct{})
	<-p.queue
}

// share is what one namespace's steps, or its probes, may use of the pool.
type share struct {
	pace                   *rate.Limiter
	requests, largeReplies *part
}

// do runs request in its turn.
func (s share) do(ctx context.Context, request func() error) error {
	if err := s.requests.take(ctx); err != nil {
		return err
	}
	defer s.requests.release()
	if err := s.pace.Wait(ctx); err != nil {
		return err
	}
	return request()
}

// repeats paces one namespace's polls and retries, which unlike first tries have no end.
type repeats struct {
	// own spares a small teardown the queue for shared.
	own, shared *rate.Limiter
	// turn lets one of the namespace's repeats queue for shared at a time, so that namespaces alternate.
	turn chan struct{}
}

func (r repeats) wait(ctx context.Context) error {
	if r.own.Allow() {
		return nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		return r.shared.Wait(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
