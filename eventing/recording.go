package eventing

import (
	"bytes"
	"context"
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

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/replay"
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

// ReadRecording reconciles each entry of a recording through Decode, as the function
// would, and calls do with the event. An entry is a CloudEvent in JSON, or an HTTP
// request as {"headers": {...}, "body": ...}.
func ReadRecording(ctx context.Context, text []byte, do func(event.Event) error) error {
	return manifest.EachJSON(text, func(entry json.RawMessage, _ int) error {
		var recorded recordedRequest
		if !bytes.HasPrefix(entry, []byte("{")) || json.Unmarshal(entry, &recorded) != nil {
			return errors.New(`neither a CloudEvent nor a request of the form {"headers": {...}, "body": ...}`)
		}
		var quoted string
		switch {
		case recorded.Headers == nil:
			recorded = recordedRequest{Headers: map[string]headerValues{cehttp.ContentType: {event.ApplicationCloudEventsJSON}}, Body: entry}
		case json.Unmarshal(recorded.Body, &quoted) == nil:
			// That takes in null, for no body.
			recorded.Body = []byte(quoted)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(recorded.Body))
		if err != nil {
			return err
		}
		for name, values := range recorded.Headers {
			request.Header[http.CanonicalHeaderKey(name)] = values
		}
		e, err := Decode(request)
		if err != nil {
			return err
		}
		return do(e)
	})
}

// Simulated says what an event tells a simulated cluster. Unlike the function, that
// has no API server to ask, and so has to believe the body.
func Simulated(e event.Event) (replay.Change, error) {
	hint, relevant, err := HintOf(e)
	told := replay.Change{At: e.Time(), Wakes: relevant, Namespace: hint.Namespace, Gone: e.Type() == resourceDeleted || e.Type() == referenceDeleted}
	if err != nil {
		return told, err
	}
	switch e.Type() {
	case referenceDeleted, referenceUpdated:
		var ref corev1.ObjectReference
		err = json.Unmarshal(e.Data(), &ref)
		told.Object, told.NameOnly = &ownership.Object{Ref: ownership.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}}, true
	case resourceAdded, resourceUpdated, resourceDeleted:
		var whole unstructured.Unstructured
		if err = utiljson.Unmarshal(e.Data(), &whole.Object); err == nil {
			told.Object, err = ownership.FromUnstructured(&whole)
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

// Send posts an event to a function, in binary mode as a Broker does.
func Send(ctx context.Context, client *http.Client, url string, e event.Event) error {
	request, err := cehttp.NewHTTPRequestFromEvent(ctx, url, e)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	const enough = 256
	reply, _ := io.ReadAll(io.LimitReader(response.Body, enough)) // it only adds to the status
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the answer was %s: %q", response.Status, strings.TrimSpace(string(reply)))
	}
	return nil
}
