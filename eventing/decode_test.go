package eventing

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

type sentRequest struct {
	Headers map[string]string
	Body    json.RawMessage
}

func recordedRequests(tb testing.TB, name string) []sentRequest {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "recorded", name+".events.jsonl"))
	if err != nil {
		tb.Fatal(err)
	}
	var requests []sentRequest
	for line := range bytes.Lines(data) {
		var r sentRequest
		if err := json.Unmarshal(line, &r); err != nil {
			tb.Fatal(err)
		}
		requests = append(requests, r)
	}
	return requests
}

func post(headers map[string]string, body []byte) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)) //nolint:noctx // It is never sent.
	for name, value := range headers {
		r.Header.Set(name, value)
	}
	return r
}

func structured(body []byte) *http.Request {
	return post(map[string]string{"Content-Type": event.ApplicationCloudEventsJSON + "; charset=utf-8"}, body)
}

func decoded(tb testing.TB, r *http.Request) event.Event {
	tb.Helper()
	e, err := Decode(r)
	if err != nil {
		tb.Fatal(err)
	}
	return e
}

func TestEveryRecordingInBothEncodings(t *testing.T) {
	// An x for each event that is a request, and a dot for each that is ignored.
	recordings := map[string]struct {
		namespace string
		pattern   string
	}{
		"ksvc-background":                   {"shop-f379", "x...x..x"},
		"ksvc-foreground":                   {"shop-944e", "x......xxxxxxxxxxxx"},
		"namespace":                         {"shop-4374", "xx..x.........xx"},
		"ping":                              {"", "x"},
		"statefulset-background":            {"shop-4206", "x"},
		"statefulset-foreground":            {"shop-8ea2", "xxxxxxxxxxxx"},
		"statefulset-orphan":                {"shop-e300", "xxx"},
		"statefulset-orphan-with-finalizer": {"shop-938d", "xxxx"},
		"statefulset-reference-mode":        {"shop-4206", "x"},
	}
	if files, _ := filepath.Glob("testdata/recorded/*.events.jsonl"); len(files) != len(recordings) {
		t.Fatalf("%d recordings are tested, of %v", len(recordings), files)
	}
	for name, want := range recordings {
		t.Run(name, func(t *testing.T) {
			var binaryPattern, structuredPattern string
			mark := func(e event.Event) string {
				namespace, err := NamespaceOf(e)
				if err != nil || (namespace != "" && namespace != want.namespace) {
					t.Errorf("NamespaceOf = %q, %v; want %q", namespace, err, want.namespace)
				}
				return map[bool]string{true: "x", false: "."}[namespace != "" || IsPing(e)]
			}
			for _, r := range recordedRequests(t, name) {
				e := decoded(t, post(r.Headers, r.Body))
				whole, err := json.Marshal(e)
				if err != nil {
					t.Fatal(err)
				}
				binaryPattern += mark(e)
				structuredPattern += mark(decoded(t, structured(whole)))
			}
			if binaryPattern != want.pattern || structuredPattern != want.pattern {
				t.Errorf("requests: binary %s, structured %s; want %s", binaryPattern, structuredPattern, want.pattern)
			}
		})
	}
}

func TestTheBuiltInSourceMakesTheRecordedEvents(t *testing.T) {
	changes := map[string]watch.EventType{resourceDeleted: watch.Deleted, resourceUpdated: watch.Modified}
	for _, name := range []string{"ksvc-foreground", "namespace"} {
		for _, r := range recordedRequests(t, name) {
			recorded := decoded(t, post(r.Headers, r.Body))
			var object unstructured.Unstructured
			if err := object.UnmarshalJSON(r.Body); err != nil {
				t.Fatal(err)
			}
			made, err := NewEvent(recorded.Source(), changes[recorded.Type()], &object, recorded.Time())
			if err != nil {
				t.Fatal(err)
			}
			// The id is random, and the arrival time is the Broker's addition.
			made.SetID(recorded.ID())
			recorded.SetExtension("knativearrivaltime", nil)
			if diff := cmp.Diff(recorded.Context.String(), made.Context.String()); diff != "" {
				t.Fatalf("%s (-recorded +made):\n%s", name, diff)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"statefulset-background", "statefulset-reference-mode", "ping"} {
		r := recordedRequests(f, name)[0]
		f.Add(r.Headers["Content-Type"], "1.0", r.Headers["Ce-Type"], []byte(r.Body))
	}
	f.Add(event.ApplicationCloudEventsJSON, "", "", []byte(`{"specversion":"1.0","id":"1","source":"s","type":"`+referenceUpdated+`","data":{"name":"a","namespace":"b"}}`))
	f.Add(event.ApplicationCloudEventsJSON, "", "", []byte(`{"data_base64":"e30=","specversion":"0.3","datacontentencoding":"base64"}`))
	f.Fuzz(func(t *testing.T, contentType, version, eventType string, body []byte) {
		e, err := Decode(post(map[string]string{"Content-Type": contentType, "Ce-Specversion": version, "Ce-Type": eventType, "Ce-Id": "1", "Ce-Source": "s"}, body))
		if err != nil {
			return
		}
		namespace, err := NamespaceOf(e)
		if namespace != "" && (err != nil || !strings.HasPrefix(e.Type(), "dev.knative.")) {
			t.Errorf("type %q gave the namespace %q, with error %v", e.Type(), namespace, err)
		}
	})
}

func TestAFinishedJobIsNoRequest(t *testing.T) {
	const complete = `{"conditions": [{"type": "Complete", "status": "True"}]}`
	for name, tt := range map[string]struct {
		apiVersion, finalizers, status string
		want                           bool
	}{
		"complete":                  {"batch/v1", `["foregroundDeletion"]`, complete, false},
		"failed":                    {"batch/v1", `[]`, `{"conditions": [{"type": "Failed", "status": "True"}]}`, false},
		"running":                   {"batch/v1", `[]`, `{"active": 1}`, true},
		"just created":              {"batch/v1", `[]`, `null`, true},
		"suspended":                 {"batch/v1", `[]`, `{"conditions": [{"type": "Suspended", "status": "True"}]}`, true},
		"waiting for our finalizer": {"batch/v1", `["teardown.dev/foreground"]`, complete, true},
		"another group's Job":       {"batch.volcano.sh/v1alpha1", `[]`, complete, true},
		"a status of another shape": {"example.com/v1", `[]`, `"done"`, true},
	} {
		e := event.New()
		e.SetType(resourceDeleted)
		e.DataEncoded = []byte(`{"apiVersion": "` + tt.apiVersion + `", "kind": "Job", "status": ` + tt.status +
			`, "metadata": {"namespace": "shop", "name": "backup", "finalizers": ` + tt.finalizers + `}}`)
		if namespace, err := NamespaceOf(e); (namespace == "shop") != tt.want || err != nil {
			t.Errorf("%s: namespace = %q, error %v", name, namespace, err)
		}
	}
}
