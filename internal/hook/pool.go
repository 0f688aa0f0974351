package hook

import (
	"context"
	"io"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"teardown/config"
)

const (
	// sharedRequests is how many requests in flight the namespaces divide among them.
	sharedRequests = 512
	// requestsPerSecond paces a namespace, because each request also costs a read of its pod.
	requestsPerSecond = 50

	// promptJobs is how many steps and probes a namespace may run at once, and still read its pods at normal priority.
	promptJobs = 8

	// Replies above smallReplyBytes have few slots of their own, so that a request which hangs costs little memory.
	smallReplyBytes                     = 32 << 10
	sharedLargeReplies, ownLargeReplies = 32, 4

	// qpsPerRepeat keeps polls and retries to a quarter of the API request rate: each reads its pod, and an owner.
	qpsPerRepeat = 8
	// A namespace has ownRepeats beyond that, and gets one back each ownRepeatInterval.
	ownRepeats, ownRepeatInterval = 100, 5 * time.Second
)

// Cluster is what hooks need of the API server. Reads are uncached, and errors are the API's own.
type Cluster interface {
	// Pod returns a pod only if it is eligible for deletion.
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	AnyPod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	HookSecret(ctx context.Context, namespace string) (*corev1.Secret, error)
	Exec(ctx context.Context, namespace, name, container string, command []string, stdout, stderr io.Writer) error
	// LowPriority marks the requests of a context as ones that can queue.
	LowPriority(ctx context.Context) context.Context
}

// Pool divides what hooks cost among the namespaces.
type Pool struct {
	cluster         Cluster
	limits          config.Limits
	systemNamespace string

	requests, largeReplies slots
	repeats                *rate.Limiter
}

// NewPool returns a Pool that has nothing running.
func NewPool(cluster Cluster, settings config.Settings) *Pool {
	return &Pool{
		cluster: cluster, limits: settings.Limits, systemNamespace: settings.SystemNamespace,
		requests: slots{size: sharedRequests}, largeReplies: slots{size: sharedLargeReplies},
		repeats: rate.NewLimiter(rate.Limit(settings.QPS)/qpsPerRepeat, 1),
	}
}

func (p *Pool) newShare() share {
	return share{
		pace:         rate.NewLimiter(requestsPerSecond, requestsPerSecond),
		requests:     p.requests.newPart(p.limits.MaxHookRequests),
		largeReplies: p.largeReplies.newPart(ownLargeReplies),
	}
}

func (p *Pool) newRepeats() repeats {
	return repeats{own: rate.NewLimiter(rate.Every(ownRepeatInterval), ownRepeats), shared: p.repeats, turn: make(chan struct{}, 1)}
}
