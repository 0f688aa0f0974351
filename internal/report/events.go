package report

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/printable"
)

// Component is the reporting component of every Event.
const Component = "teardown"

const (
	maxQueuedEvents = 2048
	// maxQueuedMilestones leaves room for the start and end of teardowns when their pods fill the line.
	maxQueuedMilestones = 4 * maxQueuedEvents
	flushTimeout        = 3 * time.Second
	// maxMessageBytes is the API's limit.
	maxMessageBytes = 1024
)

var eventRetries = wait.Backoff{Steps: 6, Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.2}

type pendingEvent struct {
	planner.Event
	namespace *ownership.Object
	at        time.Time
	// first, if set, is called unless another replica or process is found to have written the Event.
	first func()
}

func (e pendingEvent) settle(repeated bool) {
	if e.first != nil && !repeated {
		e.first()
	}
}

// eventWriter stands in for client-go's recorder, which drops an object's Events
// after 25, merges those of one reason, cannot write about a terminating namespace,
// and has one queue, in which a tenant's hanging webhook would delay everyone's Events.
type eventWriter struct {
	client          typedcorev1.EventsGetter
	systemNamespace string
	instance        string
	failed          func(pendingEvent)

	lifetime context.Context
	stop     context.CancelFunc
	writers  sync.WaitGroup

	mu    sync.Mutex
	lines map[string][]pendingEvent
}

func newEventWriter(client typedcorev1.EventsGetter, systemNamespace string, failed func(pendingEvent)) *eventWriter {
	host, _ := os.Hostname()
	w := &eventWriter{client: client, systemNamespace: systemNamespace, instance: cmp.Or(host, Component), failed: failed, lines: map[string][]pendingEvent{}}
	// All Events together take one party's turn, so a busy function deletes first and tells afterwards.
	ctx, _ := kube.WithQueue(kube.LowPriority(context.Background()))
	w.lifetime, w.stop = context.WithCancel(ctx)
	return w
}

// add queues an Event. Each namespace has a line of its own, so that its Events keep
// their order, and a webhook that hangs on them delays no other's.
func (w *eventWriter) add(ctx context.Context, e pendingEvent) {
	namespace := e.namespace.Name
	w.mu.Lock()
	defer w.mu.Unlock()
	line, served := w.lines[namespace]
	if len(line) >= maxQueuedMilestones || (len(line) >= maxQueuedEvents && !isMilestone(e.Event)) {
		logging.FromContext(ctx).Warnw("Dropped an Event: too many are queued", "reason", e.Reason, "name", e.Object.Name)
		e.settle(false)
		return
	}
	w.lines[namespace] = append(line, e)
	if !served {
		ctx := logging.WithLogger(w.lifetime, logging.FromContext(ctx))
		w.writers.Go(func() {
			for e, ok := w.next(namespace); ok && ctx.Err() == nil; e, ok = w.next(namespace) {
				w.deliver(ctx, e)
			}
		})
	}
}

func (w *eventWriter) next(namespace string) (pendingEvent, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := w.lines[namespace]
	if len(line) == 0 {
		delete(w.lines, namespace)
		return pendingEvent{}, false
	}
	w.lines[namespace] = line[1:]
	return line[0], true
}

func (w *eventWriter) close() {
	defer time.AfterFunc(flushTimeout, w.stop).Stop()
	w.writers.Wait()
	w.stop()
}

func (w *eventWriter) deliver(ctx context.Context, e pendingEvent) {
	// Nothing can be created in a terminating namespace, and we may create nothing in one that has opted out.
	elsewhere := e.namespace.Terminating() || config.ModeOf(e.namespace.Labels) == config.Off
	var repeated bool
	transient := func(err error) bool { return ctx.Err() == nil && !kube.IsRefusal(err) }
	err := retry.OnError(eventRetries, transient, func() (err error) {
		if !elsewhere {
			repeated, err = w.write(ctx, e, e.namespace.Name)
			if elsewhere = apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err); !elsewhere {
				return err
			}
		}
		repeated, err = w.write(ctx, e, w.systemNamespace)
		return err
	})
	e.settle(repeated)
	if err != nil {
		logging.FromContext(ctx).Warnw("Could not write an Event", "reason", e.Reason, "name", e.Object.Name, "error", err)
		if transient(err) {
			w.failed(e)
		}
	}
}

// eventUpdate is the part of an Event that changes.
type eventUpdate struct {
	Metadata      metav1.ObjectMeta `json:"metadata"`
	LastTimestamp metav1.Time       `json:"lastTimestamp"`
	Message       string            `json:"message"`
}

// write creates the Event. One that a restart, another replica or a long hold
// brings up again has the same name, and is only brought up to date.
func (w *eventWriter) write(ctx context.Context, e pendingEvent, namespace string) (repeated bool, err error) {
	event := w.event(e, namespace)
	_, err = w.client.Events(namespace).Create(ctx, event, metav1.CreateOptions{})
	if repeated = apierrors.IsAlreadyExists(err); repeated {
		update := eventUpdate{metav1.ObjectMeta{Annotations: event.Annotations}, event.LastTimestamp, event.Message}
		patch, _ := json.Marshal(update) // strings and a time always encode
		_, err = w.client.Events(namespace).Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return repeated, err
}

func (w *eventWriter) event(e pendingEvent, namespace string) *corev1.Event {
	// kubectl does not show the namespace of an Event's object.
	if namespace != e.namespace.Name {
		e.Message = "In namespace " + e.namespace.Name + ": " + e.Message
	}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s.%x", Component, topicOf(e.namespace.Name, e.Event)), Annotations: annotations(e.Event)},
		// A Namespace, too, is given as in itself: its Event would otherwise have to be in "default".
		InvolvedObject: corev1.ObjectReference{
			APIVersion: e.Object.APIVersion, Kind: e.Object.Kind, Namespace: e.namespace.Name, Name: e.Object.Name, UID: e.Object.UID,
		},
		Type:    corev1.EventTypeNormal,
		Reason:  string(e.Reason),
		Action:  "Teardown",
		Message: printable.Short(e.Message, maxMessageBytes),
		// Only with an eventTime may an Event be in another namespace than its object.
		EventTime:           metav1.NewMicroTime(e.at),
		FirstTimestamp:      metav1.NewTime(e.at),
		LastTimestamp:       metav1.NewTime(e.at),
		Count:               1,
		Source:              corev1.EventSource{Component: Component},
		ReportingController: Component,
		ReportingInstance:   w.instance,
	}
	if e.Warning() {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
