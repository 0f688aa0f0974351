// Package eventing is CloudEvents in and out: it decodes ApiServerSource's events into
// namespaces to reconcile, makes the same events where there is no Eventing, and sends results.
package eventing

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
)

// The types of the events that the function acts on.
const (
	resourceDeleted  = "dev.knative.apiserver.resource.delete"
	resourceUpdated  = "dev.knative.apiserver.resource.update"
	resourceAdded    = "dev.knative.apiserver.resource.add"
	referenceDeleted = "dev.knative.apiserver.ref.delete"
	referenceUpdated = "dev.knative.apiserver.ref.update"
	ping             = "dev.knative.sources.ping"
)

// MaxEventBytes is more than the largest object that the API server accepts, even in base64.
const MaxEventBytes = 5 << 20

// Decode reads one CloudEvent, binary or structured. An error wraps
// *http.MaxBytesError if the body is too large.
func Decode(r *http.Request) (event.Event, error) {
	if r.ContentLength > MaxEventBytes {
		return event.Event{}, tooLarge(&http.MaxBytesError{Limit: MaxEventBytes})
	}
	// The SDK neither bounds a body nor says why reading it failed.
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(nil, r.Body, MaxEventBytes)); errors.As(err, new(*http.MaxBytesError)) {
		return event.Event{}, tooLarge(err)
	} else if err != nil {
		return event.Event{}, fmt.Errorf("reading the body: %w", err)
	}
	message := cehttp.NewMessage(r.Header, io.NopCloser(body))
	switch message.ReadEncoding() {
	case binding.EncodingBinary, binding.EncodingStructured:
	case binding.EncodingBatch:
		return event.Event{}, errors.New("batches are not accepted: send one CloudEvent a request")
	default:
		return event.Event{}, errors.New("not a CloudEvent: it needs a known Ce-Specversion header or the content type " + event.ApplicationCloudEventsJSON)
	}
	e, err := binding.ToEvent(r.Context(), message)
	if err == nil {
		err = e.Validate()
	}
	if err != nil {
		return event.Event{}, fmt.Errorf("invalid CloudEvent: %w", err)
	}
	return *e, nil
}

func tooLarge(cause error) error {
	return fmt.Errorf("an event may have %d bytes: %w", MaxEventBytes, cause)
}

// subject is what NamespaceOf needs of an event's body, in Resource or in Reference mode.
type subject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	place
	Metadata struct {
		place
		DeletionTimestamp string   `json:"deletionTimestamp"`
		Finalizers        []string `json:"finalizers"`
	} `json:"metadata"`
	// Status is read only for a Job. Other kinds have other shapes there.
	Status json.RawMessage `json:"status"`
}

var job = batchv1.SchemeGroupVersion.WithKind("Job")

// finishedJob reports whether the subject is a Job that has no pod left to stop, and does not wait for us.
func (s subject) finishedJob() bool {
	var status batchv1.JobStatus
	if schema.FromAPIVersionAndKind(s.APIVersion, s.Kind) != job || json.Unmarshal(s.Status, &status) != nil {
		return false
	}
	return status.Active == 0 && !slices.Contains(s.Metadata.Finalizers, config.ForegroundFinalizer) &&
		slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
		})
}

type place struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// IsPing reports whether an event asks for a resync of every namespace.
func IsPing(e event.Event) bool { return e.Type() == ping }

// NamespaceOf returns the namespace that an event asks to have reconciled. It is empty if the
// event speaks of no deletion, or of a finished Job's. Nothing else of an event is kept, so a
// forged, repeated or late one can cause no more than a reconcile.
func NamespaceOf(e event.Event) (string, error) {
	if !slices.Contains([]string{resourceDeleted, resourceUpdated, referenceDeleted, referenceUpdated}, e.Type()) {
		return "", nil
	}
	var s subject
	if err := json.Unmarshal(e.Data(), &s); err != nil {
		return "", fmt.Errorf("the event's data is not a Kubernetes object in JSON: %w", err)
	}
	where := s.Metadata.place
	if strings.HasPrefix(e.Type(), "dev.knative.apiserver.ref.") {
		where = s.place
	}
	if where.Name == "" {
		return "", errors.New("the event's data names no object")
	}
	if s.APIVersion == "v1" && s.Kind == ownership.Namespace.Kind {
		where.Namespace = where.Name
	}
	// Foreground and namespace deletions begin as updates. A reference does not show
	// what changed, so each of its updates may be one.
	if (e.Type() == resourceUpdated && s.Metadata.DeletionTimestamp == "") || s.finishedJob() {
		return "", nil
	}
	return where.Namespace, nil
}
