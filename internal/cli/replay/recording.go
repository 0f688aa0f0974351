package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"teardown/eventing"
	"teardown/internal/cli/manifest"
	"teardown/internal/cli/workload"
	"teardown/internal/lint"
	"teardown/internal/ownership"
)

// recordedRequest is the form of a recording that was made at a subscriber's door.
type recordedRequest struct {
	Headers map[string]headerValues `json:"headers"`
	Body    json.RawMessage         `json:"body"`
}

// headerValues is a string, or a list of them.
type headerValues []string

func (h *headerValues) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, (*[]string)(h))
	}
	*h = make(headerValues, 1)
	return json.Unmarshal(text, &(*h)[0])
}

// ReadEvents reads a recording as it would be sent.
func ReadEvents(text []byte) (events []event.Event, _ error) {
	err := manifest.EachJSON(text, func(entry json.RawMessage) error {
		e, err := decode(entry)
		events = append(events, e)
		return err
	})
	return events, err
}

// ReadChanges reads a recording for Run.
func ReadChanges(text []byte) (changes []Change, _ error) {
	err := manifest.EachJSON(text, func(entry json.RawMessage) error {
		e, err := decode(entry)
		if err != nil {
			return err
		}
		change, err := changeOf(e)
		changes = append(changes, change)
		return err
	})
	return changes, err
}

// decode makes an HTTP request of an entry, for the function's own decoder.
func decode(entry json.RawMessage) (event.Event, error) {
	var recorded recordedRequest
	if !bytes.HasPrefix(entry, []byte("{")) || json.Unmarshal(entry, &recorded) != nil {
		return event.Event{}, errors.New(`neither a CloudEvent nor a request of the form {"headers": {...}, "body": ...}`)
	}
	var quoted string
	switch {
	case recorded.Headers == nil:
		recorded = recordedRequest{Headers: map[string]headerValues{cehttp.ContentType: {event.ApplicationCloudEventsJSON}}, Body: entry}
	case json.Unmarshal(recorded.Body, &quoted) == nil:
		// That takes in null, for no body.
		recorded.Body = []byte(quoted)
	}
	request := &http.Request{Method: http.MethodPost, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(recorded.Body))}
	for name, values := range recorded.Headers {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	return eventing.Decode(request)
}

// changeOf says what an event tells the simulated cluster. With no API server to ask, it has to believe the body.
func changeOf(e event.Event) (Change, error) {
	namespace, err := eventing.NamespaceOf(e)
	if err != nil {
		return Change{}, err
	}
	what, fromAPIServer := strings.CutPrefix(e.Type(), "dev.knative.apiserver.")
	told := Change{At: e.Time(), Wakes: namespace != "" || eventing.IsPing(e), Namespace: namespace}
	if !fromAPIServer {
		return told, nil
	}
	told.Gone = what == "resource.delete" || what == "ref.delete"
	switch what {
	case "ref.delete", "ref.update":
		var ref corev1.ObjectReference
		err = json.Unmarshal(e.Data(), &ref)
		told.Object, told.NameOnly = &ownership.Object{Ref: ownership.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}}, true
	case "resource.add", "resource.update", "resource.delete":
		var whole unstructured.Unstructured
		var item lint.Item
		if err = utiljson.Unmarshal(e.Data(), &whole.Object); err == nil {
			item, err = manifest.ItemOf(&whole)
		}
		if told.Object, told.spec = item.Object, item.Spec; workload.Scales(whole.GroupVersionKind().GroupKind()) {
			told.desired = new(workload.DesiredOf(&whole))
			if replicas, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "spec", "replicas"); replicas != nil && told.desired.Replicas == nil {
				return told, errors.New("spec.replicas takes a whole number, without quotes or a point")
			}
		}
		if told.Namespace = whole.GetNamespace(); whole.GroupVersionKind().GroupKind() == ownership.Namespace {
			told.Namespace = whole.GetName()
		}
	}
	if err != nil {
		return told, fmt.Errorf("the event's data is not a Kubernetes object in JSON: %w", err)
	}
	return told, nil
}
