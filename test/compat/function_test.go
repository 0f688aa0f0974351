package compat

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/test/apiserver"
)

const (
	// patience is used up only by a test that fails.
	patience = time.Minute
	// settled is more than the release takes for any one step.
	settled = 5 * time.Second
)

// mustComeToKeep is mustKeep for what takes a running function a moment.
func mustComeToKeep(t *testing.T, class string, deadline time.Time, look func(facts)) {
	t.Helper()
	if *freeze {
		time.Sleep(settled)
	}
	// One loss uses the patience up, and must not make the later checks fail too.
	deadline = time.Now().Add(max(time.Until(deadline), settled))
	found := facts{}
	for look(found); !*freeze && len(found.lost(t, class)) > 0 && time.Now().Before(deadline); look(found) {
		time.Sleep(100 * time.Millisecond)
	}
	found.mustKeep(t, class)
}

// serve runs the function until the test ends, and returns its address.
func serve(t *testing.T, api *apiserver.Server, env ...string) string {
	t.Helper()
	must(t, buildPrograms())
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	_, port, err := net.SplitHostPort(free.Addr().String())
	must(t, err)

	// The pods are on loopback.
	cmd := command(t, append(env, "KUBECONFIG="+api.Kubeconfig, "PORT="+port, "ALLOW_HOST_NETWORK_HOOKS=true"), "teardown", "serve")
	var log bytes.Buffer
	cmd.Stderr = &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the function's log:\n%s", &log)
		}
	})
	return "http://" + free.Addr().String()
}

// call returns a status of 0 while the function is not listening.
func call(t *testing.T, method, url, cloudEvent string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(cloudEvent))
	must(t, err)
	request.Header.Set("Content-Type", "application/cloudevents+json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// sink keeps the CloudEvents that it is sent.
type sink struct {
	mu      sync.Mutex
	results []sent
}

type sent struct {
	header http.Header
	data   json.RawMessage
}

func (s *sink) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && r.Header.Get("Ce-Type") != "" {
		s.results = append(s.results, sent{r.Header, data})
	}
}

// ending matches the sources whose teardowns come to an end.
var ending = regexp.MustCompile(`/(drained|late|released)$`)

func (s *sink) look(t *testing.T, found facts) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.results {
		kind := e.header.Get("Ce-Type")
		found.addTypes(t, kind, e.data)
		if source := e.header.Get("Ce-Source"); ending.MatchString(source) {
			outcome := decode[struct{ Outcome string }](t, string(e.data))[0].Outcome
			found.add("%s from %s about %s has the outcome %q", kind, source, e.header.Get("Ce-Subject"), outcome)
		}
	}
}

// One run of the function, on namespaces in which everything happens that it can report.
func TestFunction(t *testing.T) {
	t.Parallel()
	api, results := apiserver.Start(t, read(t, "testdata/cluster.yaml")), &sink{}
	receiver := httptest.NewServer(results)
	t.Cleanup(receiver.Close)
	url := serve(t, api, "K_SINK="+receiver.URL, "KEEP_AWAKE_URL="+receiver.URL)
	deadline := time.Now().Add(patience)

	mustComeToKeep(t, "routes", deadline, func(found facts) { lookAtRoutes(t, found, url) })
	mustComeToKeep(t, "metrics", deadline, func(found facts) { lookAtMetrics(t, found, url) })
	mustComeToKeep(t, "events", deadline, func(found facts) { lookAtEvents(t, found, api) })
	api.DropFinalizers("pods/late/db-1", "pods/released/db-1")
	mustComeToKeep(t, "results", deadline, func(found facts) { results.look(t, found) })
	mustComeToKeep(t, "marks", deadline, func(found facts) { lookAtMarks(found, api) })
	mustComeToKeep(t, "cluster-output", deadline, func(found facts) { lookAtCommands(t, found, api) })
}

// deletedSet reads as an object and as a reference to one.
const deletedSet = `{"apiVersion": "apps/v1", "kind": "StatefulSet", "namespace": "observed", "name": "db",
	"metadata": {"namespace": "observed", "name": "db", "deletionTimestamp": "2000-01-01T00:00:00Z"}}`

var queuedEvents = regexp.MustCompile(`teardown_events_received_total.*result="queued".*`)

func lookAtRoutes(t *testing.T, found facts, url string) {
	t.Helper()
	for _, path := range []string{"/health/readiness", "/health/liveness", "/metrics"} {
		status, _ := call(t, http.MethodGet, url+path, "")
		found.add("GET %s answers %d", path, status)
	}
	for name, event := range map[string]string{
		"a CloudEvent":  `{"specversion": "1.0", "id": "1", "source": "test", "type": "com.example.other"}`,
		"no CloudEvent": `{}`,
	} {
		status, _ := call(t, http.MethodPost, url, event)
		found.add("POST / with %s answers %d", name, status)
	}
	queued := func() string {
		_, page := call(t, http.MethodGet, url+"/metrics", "")
		return queuedEvents.FindString(page)
	}
	for _, kind := range []string{"apiserver.resource.delete", "apiserver.resource.update", "apiserver.ref.delete", "apiserver.ref.update", "sources.ping"} {
		before := queued()
		call(t, http.MethodPost, url, `{"specversion": "1.0", "id": "1", "source": "test", "type": "dev.knative.`+kind+`", "data": `+deletedSet+`}`)
		if after := queued(); before != "" && after != before {
			found.add("POST / queues dev.knative.%s", kind)
		}
	}
}

var metric = regexp.MustCompile(`(?m)^(?:# TYPE teardown_.*|teardown_\S+)`)

func lookAtMetrics(t *testing.T, found facts, url string) {
	t.Helper()
	_, page := call(t, http.MethodGet, url+"/metrics", "")
	for _, series := range metric.FindAllString(page, -1) {
		// Label by label, so that a metric may gain one.
		name, pairs, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		for pair := range strings.SplitSeq(pairs, ",") {
			found[strings.TrimSpace(name+" "+pair)], found[name] = true, true
		}
	}
}

func lookAtEvents(t *testing.T, found facts, api *apiserver.Server) {
	t.Helper()
	for _, c := range api.History(0) {
		if c.Object.GetKind() != "Event" {
			continue
		}
		field := func(path ...string) string {
			value, _, err := unstructured.NestedString(c.Object.Object, path...)
			must(t, err)
			return value
		}
		found.add("%s %s", field("reason"), field("type"))
		found.add("the source is %s, and the reportingComponent %s", field("source", "component"), field("reportingComponent"))
		for key := range c.Object.GetAnnotations() {
			found.add("the annotation %s", key)
		}
	}
}

// lookAtMarks finds the finalizers that the function places, and the labels of what it stores.
func lookAtMarks(found facts, api *apiserver.Server) {
	for _, c := range api.History(0) {
		switch o := c.Object; {
		case o.GetNamespace() == "finalized" && o.GetName() == "web":
			for _, finalizer := range o.GetFinalizers() {
				found.add("a %s gets the finalizer %s", o.GetKind(), finalizer)
			}
		case o.GetLabels()["teardown.dev/namespace"] == "finalized":
			found.add("a %s in %s has the label teardown.dev/stored=%s", o.GetKind(), o.GetNamespace(), o.GetLabels()["teardown.dev/stored"])
		}
	}
}

func lookAtCommands(t *testing.T, found facts, api *apiserver.Server) {
	t.Helper()
	for name, line := range map[string]string{"status": "status -A", "doctor": "doctor", "plan": "plan -n observed namespace/observed"} {
		for _, document := range decode[any](t, teardown(t, line+" -o json", "KUBECONFIG="+api.Kubeconfig).stdout) {
			found.addTypes(t, name, document)
		}
	}
	for _, findings := range decode[[]struct{ Check string }](t, teardown(t, "doctor -o json", "KUBECONFIG="+api.Kubeconfig).stdout) {
		for _, finding := range findings {
			found.add("doctor has the check %s", finding.Check)
		}
	}
}

func TestReleaseTakesOffWhatAKilledDeleteLeft(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t, read(t, "testdata/cluster.yaml"))
	before := len(api.History(0))
	teardown(t, "release --yes -n interrupted", "KUBECONFIG="+api.Kubeconfig).output(t)
	if changes := api.History(before); len(changes) != 1 || len(changes[0].Object.GetFinalizers()) > 0 {
		t.Errorf("the finalizer teardown.dev/now was not taken off: %v", changes)
	}
}
