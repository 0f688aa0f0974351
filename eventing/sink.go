package eventing

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/delivery"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// The types of the results. NamespaceOf knows none of them, so one that comes back is ignored.
const (
	started   = "dev.teardown.started"
	completed = "dev.teardown.completed"
	failed    = "dev.teardown.failed"
)

const (
	maxQueuedResults = 1024
	sendTimeout      = 5 * time.Second
	flushTimeout     = 2 * time.Second
)

// resultData is the body of a result.
type resultData struct {
	Namespace string              `json:"namespace"`
	Teardown  planner.TeardownKey `json:"teardown"`
	Reason    config.Reason       `json:"reason"`
	Subject   ownership.Ref       `json:"subject"`
	Pods      int                 `json:"pods"`
	Started   time.Time           `json:"started"`
	Deadline  time.Time           `json:"deadline"`
	Outcome   planner.Outcome     `json:"outcome,omitempty"`
	Message   string              `json:"message"`
}

// Sink sends the start and end of each teardown to K_SINK, in order. A slow or dead
// receiver costs results, never a teardown's time.
type Sink struct {
	url         string
	queue       chan report.Milestone
	credentials credentials
}

// NewSink returns a Sink that sends nothing if the URL is empty. It trusts the
// authorities of caCerts, in PEM, beside the system's.
func NewSink(url, caCerts string) *Sink {
	return &Sink{url: url, queue: make(chan report.Milestone, maxQueuedResults), credentials: credentials{caCerts: caCerts, root: os.DirFS("/")}}
}

// Add queues a result, and reports false if the queue was full.
func (s *Sink) Add(result report.Milestone) bool {
	if s.url == "" {
		return true
	}
	select {
	case s.queue <- result:
		return true
	default:
		return false
	}
}

// Run sends results until ctx ends, and then for a moment more to empty the queue.
func (s *Sink) Run(ctx context.Context) {
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(flushTimeout, cancel) })()
	for sending.Err() == nil && (ctx.Err() == nil || len(s.queue) > 0) {
		select {
		case result := <-s.queue:
			if err := s.send(sending, result); err != nil {
				logging.FromContext(ctx).Warnw("Could not send a result to K_SINK", "namespace", result.Namespace, "teardown", result.Key, "error", err)
			}
		case <-ctx.Done():
		}
	}
}

func (s *Sink) send(ctx context.Context, result report.Milestone) error {
	e, err := resultEvent(result)
	if err != nil {
		return err
	}
	transport, done, err := s.credentials.transport()
	if err != nil {
		return err
	}
	defer done()
	client := delivery.NewClient(sendTimeout)
	client.Transport = transport
	// No reply is read, so none can set anything off.
	return delivery.Send(ctx, client, s.url, e, 0)
}

func resultEvent(result report.Milestone) (event.Event, error) {
	e := event.New()
	switch {
	case result.Outcome == "":
		e.SetType(started)
	case result.Outcome.Failed():
		e.SetType(failed)
	default:
		e.SetType(completed)
	}
	// The same in every replica, so that a receiver can drop repeats.
	id := sha256.Sum256(fmt.Append(nil, result.Namespace, result.RunID(), e.Type()))
	e.SetID(fmt.Sprintf("%x", id[:16]))
	e.SetTime(result.At)
	e.SetSource("/teardown/namespaces/" + result.Namespace)
	// An owner reference can hold any text, and this goes into a header.
	e.SetSubject(url.PathEscape(result.Subject.Kind) + "/" + url.PathEscape(result.Subject.Name))
	// A Trigger can filter on it, and so tell a deletion from a scale-in.
	e.SetExtension("reason", string(result.Reason))
	err := e.SetData(event.ApplicationJSON, resultData{
		Namespace: result.Namespace, Teardown: result.Key, Reason: result.Reason, Subject: result.Subject, Pods: result.Pods,
		Started: result.Started.UTC(), Deadline: result.Deadline.UTC(), Outcome: result.Outcome, Message: result.Message,
	})
	return e, err
}
