package function

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/eventing"
)

// idleFunction fails the test if anything makes it call the API server.
func idleFunction(t *testing.T) *Function {
	t.Helper()
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("API request: %s", r.URL) }))
	t.Cleanup(api.Close)
	f, err := New(t.Context(), config.DefaultSettings(), &rest.Config{Host: api.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func serve(t *testing.T, f *Function, request string, headers map[string]string, body io.Reader) *httptest.ResponseRecorder {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequestWithContext(t.Context(), method, path, body)
	for name, value := range headers {
		r.Header.Set(name, value)
	}
	reply := httptest.NewRecorder()
	f.ServeHTTP(reply, r)
	return reply
}

func binary(eventType string) map[string]string {
	return map[string]string{"Ce-Specversion": "1.0", "Ce-Id": "1", "Ce-Source": "test", "Ce-Type": eventType, "Content-Type": "application/json"}
}

func TestReplies(t *testing.T) {
	const deleted = "dev.knative.apiserver.resource.delete"
	structured := map[string]string{"Content-Type": "application/cloudevents+json"}
	huge := strings.Repeat(" ", eventing.MaxEventBytes+1)
	for name, tt := range map[string]struct {
		headers map[string]string
		body    string
		chunked bool
		status  int
		cause   string
	}{
		"another type":                {headers: binary("com.example.order"), body: "anything", status: 202},
		"a namespace without a mode":  {headers: binary(deleted), body: `{"metadata":{"name":"db","namespace":"shop"}}`, status: 202},
		"a cluster-scoped object":     {headers: binary(deleted), body: `{"kind":"Node","metadata":{"name":"node"}}`, status: 202},
		"a ping":                      {headers: binary("dev.knative.sources.ping"), status: 202},
		"no CloudEvent":               {body: "{}", status: 400, cause: "Ce-Specversion"},
		"an unknown version":          {headers: map[string]string{"Ce-Specversion": "9"}, status: 400, cause: "Ce-Specversion"},
		"no id":                       {headers: structured, body: `{"specversion":"1.0","source":"s","type":"t"}`, status: 400, cause: "id"},
		"a batch":                     {headers: map[string]string{"Content-Type": "application/cloudevents-batch+json"}, body: "[]", status: 400, cause: "batch"},
		"a cut-off envelope":          {headers: structured, body: `{"specversion":"1.0","id":"` + strings.Repeat("\x1b[2J", 500), status: 400, cause: "invalid CloudEvent"},
		"data that is no JSON":        {headers: binary(deleted), body: "kind: Pod", status: 400, cause: "JSON"},
		"data that is no object":      {headers: binary(deleted), body: "{}", status: 400, cause: "names no object"},
		"data nested without end":     {headers: binary(deleted), body: strings.Repeat("[", 1<<20), status: 400, cause: "depth"},
		"an envelope without end":     {headers: structured, body: `{"specversion":"1.0","data":` + strings.Repeat("[", 4<<20), status: 400, cause: "invalid CloudEvent"},
		"too large":                   {headers: binary(deleted), body: huge, status: 413, cause: "5242880 bytes"},
		"too large, length not given": {headers: structured, body: huge, chunked: true, status: 413, cause: "5242880 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			var body io.Reader = strings.NewReader(tt.body)
			if tt.chunked {
				body = io.MultiReader(body)
			}
			reply := serve(t, idleFunction(t), "POST /", tt.headers, body)
			text := reply.Body.String()
			if reply.Code != tt.status || !strings.Contains(text, tt.cause) || (tt.cause == "") != (text == "") {
				t.Errorf("reply = %d %q, want %d naming %q", reply.Code, text, tt.status, tt.cause)
			}
			if len(text) > maxErrorBytes+1 || strings.Contains(text, "\x1b") {
				t.Errorf("the reply is long or not printable: %q", text)
			}
		})
	}
}

func TestLargeEventsPastTheLimitAreTurnedAwayAndSmallOnesAreNot(t *testing.T) {
	f := idleFunction(t)
	for range maxLargeEvents {
		f.largeEvents <- struct{}{}
	}
	for size, want := range map[int]int{smallEventBytes: 202, smallEventBytes + 1: 429} {
		if reply := serve(t, f, "POST /", binary("other"), strings.NewReader(strings.Repeat("x", size))); reply.Code != want {
			t.Errorf("%d bytes: status %d, want %d", size, reply.Code, want)
		}
	}
}

func TestAFunctionThatHasNotReachedTheAPIIsAliveAndNotReady(t *testing.T) {
	f := idleFunction(t)
	for request, want := range map[string]int{"GET /health/liveness": 200, "GET /health/readiness": 503, "GET /metrics": 200, "GET /": 405} {
		if reply := serve(t, f, request, nil, http.NoBody); reply.Code != want {
			t.Errorf("%s: status %d, want %d", request, reply.Code, want)
		}
	}
}
