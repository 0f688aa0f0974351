package webhook

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/test/apiserver"
)

type deciderFunc func(Attempt) Answer

func (f deciderFunc) Decide(_ context.Context, a Attempt) Answer { return f(a) }

func hold(Attempt) Answer { return Answer{Code: http.StatusTooManyRequests, Message: "not yet"} }

func review(fields string) string {
	return `{"request": {"uid": "7", "namespace": "shop", "userInfo": {"username": "someone"}, ` + fields + `}}`
}

const (
	podDelete = `"operation": "DELETE", "kind": {"version": "v1", "kind": "Pod"},
		"oldObject": {"metadata": {"name": "db-0"}, "spec": {"nodeName": "a", "terminationGracePeriodSeconds": 9}}`
	podEviction = `"operation": "CREATE", "name": "db-0", "resource": {"resource": "pods"}, "subResource": "eviction"`
)

type checkerFunc func(*corev1.ConfigMap) ([]string, error)

func (f checkerFunc) CheckPolicy(_ context.Context, cm *corev1.ConfigMap) ([]string, error) {
	return f(cm)
}

// newServer has its registration in c, and reads all else from api.
func newServer(t *testing.T, c *cluster, api *apiserver.Server, decide deciderFunc) *Server {
	t.Helper()
	s, err := New(config.DefaultSettings(), api.Config(), decide, nil, prometheus.NewRegistry())
	must(t, err)
	s.registrar = c.replica()
	return s
}

// registeredServer returns a server and its secret path.
func registeredServer(t *testing.T, decide deciderFunc) (*Server, string) {
	t.Helper()
	s := newServer(t, newCluster(t), apiserver.New(t, ""), decide)
	reconcile(t, s.registrar)
	return s, s.registrar.serving.Load().path
}

func post(t *testing.T, s *Server, path, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)))
	return recorder
}

func TestAReviewBecomesAnAttempt(t *testing.T) {
	pod := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: "db-0"}, Grace: 9, MayRun: true, Node: "a"}
	for name, tt := range map[string]struct {
		fields string
		want   Attempt
	}{
		"one of a collection": {podDelete, Attempt{Object: pod}},
		"options":             {podDelete + `, "options": {"gracePeriodSeconds": 3}`, Attempt{Object: pod, Options: *metav1.NewDeleteOptions(3)}},
		"another kind": {
			`"operation": "DELETE", "kind": {"group": "a.b", "version": "v1", "kind": "Pod"}, "oldObject": {"metadata": {"name": "db-0"}, "spec": 1}`,
			Attempt{Object: &ownership.Object{Ref: ownership.Ref{APIVersion: "a.b/v1", Kind: "Pod", Name: "db-0"}}},
		},
		"eviction":             {podEviction + `, "object": {}`, Attempt{Eviction: true}},
		"dry run in the query": {podEviction + `, "object": {}, "dryRun": true`, Attempt{Eviction: true, DryRun: true}},
		"dry run in the body": {
			podEviction + `, "object": {"deleteOptions": {"dryRun": ["All"]}}, "dryRun": false`,
			Attempt{Eviction: true, DryRun: true, Options: metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got Attempt
			s, path := registeredServer(t, func(a Attempt) Answer { got = a; return Answer{} })
			post(t, s, path, review(tt.fields))
			tt.want.Namespace, tt.want.Name, tt.want.User, tt.want.Trusted = "shop", "db-0", "someone", true
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnAnswerBecomesAResponse(t *testing.T) {
	for answer, want := range map[Answer]admissionv1.AdmissionResponse{
		{}: {UID: "7", Allowed: true},
		hold(Attempt{}): {UID: "7", Result: &metav1.Status{
			Status: metav1.StatusFailure, Code: 429, Reason: metav1.StatusReasonTooManyRequests, Message: "held by 'teardown-gate': not yet",
		}},
	} {
		s, path := registeredServer(t, func(Attempt) Answer { return answer })
		var got admissionv1.AdmissionReview
		must(t, json.NewDecoder(post(t, s, path, review(podDelete)).Body).Decode(&got))
		if diff := cmp.Diff(&want, got.Response); diff != "" || got.APIVersion != "admission.k8s.io/v1" {
			t.Errorf("%s (-want +got):\n%s", got.APIVersion, diff)
		}
	}
}

func TestAnAcceptedEvictionBecomesADryRun(t *testing.T) {
	for eviction, want := range map[string]string{
		`{}`:                      `{"deleteOptions": {"dryRun": ["All"]}}`,
		`{"deleteOptions": null}`: `{"deleteOptions": {"dryRun": ["All"]}}`,
		`{"deleteOptions": {}}`:   `{"deleteOptions": {"dryRun": ["All"]}}`,
		`{"deleteOptions": {"gracePeriodSeconds": 3, "new": 1}}`: `{"deleteOptions": {"gracePeriodSeconds": 3, "new": 1, "dryRun": ["All"]}}`,
	} {
		s, path := registeredServer(t, func(Attempt) Answer { return Answer{Accepted: true, Message: "draining first"} })
		var got admissionv1.AdmissionReview
		must(t, json.NewDecoder(post(t, s, path, review(podEviction+`, "object": `+eviction)).Body).Decode(&got))
		patch, err := jsonpatch.DecodePatch(got.Response.Patch)
		must(t, err)
		patched, err := patch.Apply([]byte(eviction))
		must(t, err)
		if !jsonpatch.Equal(patched, []byte(want)) || !got.Response.Allowed || !cmp.Equal(got.Response.Warnings, []string{"draining first"}) {
			t.Errorf("%s became %s, with %v", eviction, patched, got.Response)
		}
	}
}

func TestOnlyTheSecretPathIsTrusted(t *testing.T) {
	var trusted bool
	s, secret := registeredServer(t, func(a Attempt) Answer { trusted = a.Trusted; return hold(a) })
	want := post(t, s, secret, review(podDelete)).Body.String()
	for _, path := range []string{"/", publicPath, secret[:len(secret)-1], secret + "/", secret + "a", strings.ToUpper(secret), "/?" + secret} {
		trusted = true
		response := post(t, s, path, review(podDelete))
		if trusted || response.Body.String() != want || response.Header().Get("Connection") != "close" {
			t.Errorf("%s: trusted %t, answered %v %s", path, trusted, response.Header(), response.Body)
		}
	}
}

// httptest's requests come from this address.
func podAtCallersAddress(namespace, spec, phase string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: %s}, spec: {%s}, status: {podIP: 192.0.2.1, phase: %s}}\n---\n", namespace, spec, phase)
}

func TestATenantsPodIsNotTrustedEvenOnTheSecretPath(t *testing.T) {
	tenant, proxy := podAtCallersAddress("shop", "", "Running"), podAtCallersAddress("kube-system", "", "Running")
	for name, tt := range map[string]struct {
		pods            string
		forbidden, want bool
	}{
		"a tenant's pod":                    {pods: tenant},
		"one whose init container runs":     {pods: podAtCallersAddress("shop", "", "Pending")},
		"one at a finished proxy's address": {pods: tenant + podAtCallersAddress("kube-system", "", "Failed")},
		"nobody can tell":                   {forbidden: true},
		"no pod":                            {pods: strings.Replace(tenant, "192.0.2.1", "192.0.2.2", 1), want: true},
		"a proxy in kube-system":            {pods: proxy, want: true},
		"a proxy at a lost pod's address":   {pods: tenant + proxy, want: true},
		"a finished pod's old address":      {pods: podAtCallersAddress("shop", "", "Succeeded"), want: true},
		"a node":                            {pods: podAtCallersAddress("shop", "hostNetwork: true", "Running"), want: true},
	} {
		t.Run(name, func(t *testing.T) {
			api, trusted := apiserver.New(t, tt.pods), !tt.want
			var lookUps int
			api.Mux.HandleFunc("/api/v1/pods", func(w http.ResponseWriter, r *http.Request) {
				if lookUps++; tt.forbidden {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				api.ServeHTTP(w, r)
			})
			s := newServer(t, newCluster(t), api, func(a Attempt) Answer { trusted = a.Trusted; return Answer{} })
			reconcile(t, s.registrar)
			for range 2 {
				if post(t, s, s.registrar.serving.Load().path, review(podDelete)); trusted != tt.want {
					t.Errorf("trusted: %t", trusted)
				}
			}
			if remembered := lookUps == 1; remembered == tt.forbidden {
				t.Errorf("%d look-ups for two calls", lookUps)
			}
		})
	}
}

func TestAPolicyIsCheckedForTheAPIServerAlone(t *testing.T) {
	s, path := registeredServer(t, hold)
	s.policies = checkerFunc(func(cm *corev1.ConfigMap) ([]string, error) {
		if cm.Name == "bad" {
			return nil, errors.Join(errors.New("one"), errors.New("two"))
		}
		return []string{"doubtful"}, nil
	})
	refusal := &metav1.Status{Status: metav1.StatusFailure, Code: 400, Reason: metav1.StatusReasonBadRequest, Message: "ConfigMap shop/bad: one; two"}
	for _, tt := range []struct {
		path, name string
		want       admissionv1.AdmissionResponse
	}{
		{path, "good", admissionv1.AdmissionResponse{UID: "7", Allowed: true, Warnings: []string{"doubtful"}}},
		{path, "bad", admissionv1.AdmissionResponse{UID: "7", Result: refusal}},
		{"/", "good", admissionv1.AdmissionResponse{UID: "7", Allowed: true}},
	} {
		body := review(`"operation": "CREATE", "resource": {"resource": "configmaps"}, "object": {"metadata": {"namespace": "shop", "name": "` + tt.name + `"}}`)
		var got admissionv1.AdmissionReview
		must(t, json.NewDecoder(post(t, s, tt.path, body).Body).Decode(&got))
		if diff := cmp.Diff(&tt.want, got.Response); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.name, diff)
		}
	}
}

func TestAStoppingReplicaWaitsUntilItIsNoLongerCalled(t *testing.T) {
	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {name: a, namespace: teardown-system, labels: {kubernetes.io/service-name: teardown-gate}},
  endpoints: [{addresses: [192.0.2.9]}, {addresses: [127.0.0.1], conditions: {ready: %t}}]}`
	for name, tt := range map[string]struct {
		listedFor, calledFor time.Duration
		stranger             bool
		want                 time.Duration
	}{
		"idle":                  {want: quietFor},
		"the Service lags":      {listedFor: 8 * time.Second, want: 8*time.Second + quietFor},
		"a proxy lags":          {calledFor: 8 * time.Second, want: 8*time.Second + quietFor},
		"a stranger calls":      {calledFor: 8 * time.Second, stranger: true, want: quietFor},
		"the calls never cease": {calledFor: time.Minute, want: lingerAtMost},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := apiserver.New(t, fmt.Sprintf(slice, true))
				s := newServer(t, newCluster(t), api, hold)
				reconcile(t, s.registrar)
				path, start := s.registrar.serving.Load().path, time.Now()
				if tt.stranger {
					path = "/"
				}
				var others sync.WaitGroup
				defer others.Wait()
				others.Go(func() {
					time.Sleep(tt.listedFor)
					api.Apply(fmt.Sprintf(slice, false))
				})
				others.Go(func() {
					for time.Since(start) < tt.calledFor {
						time.Sleep(time.Second)
						post(t, s, path, review(podDelete))
					}
				})
				s.linger(t.Context())
				if took := time.Since(start); took < tt.want || took > tt.want+lingerPoll {
					t.Errorf("it stopped after %v, want %v", took, tt.want)
				}
			})
		})
	}
}

func TestBadRequestsAreNotDecided(t *testing.T) {
	s, path := registeredServer(t, func(a Attempt) Answer { t.Errorf("asked about %v", a); return Answer{} })
	for body, want := range map[string]int{
		"": 400, "{}": 400, "[": 400,
		review(`"operation": "UPDATE", "name": "db-0"`):         400,
		review(`"operation": "DELETE", "name": "db-0"`):         400,
		review(`"operation": "DELETE", "oldObject": {}`):        400,
		review(podDelete + `, "options": 1`):                    400,
		review(podEviction):                                     400,
		strings.Repeat(" ", maxReviewBytes) + review(podDelete): 413,
	} {
		if got := post(t, s, path, body).Code; got != want {
			t.Errorf("%.200q: status %d, want %d", body, got, want)
		}
	}
}

func TestStrangersCannotCrowdOutTheAPIServer(t *testing.T) {
	entered, leave := make(chan struct{}), make(chan struct{})
	s, path := registeredServer(t, func(a Attempt) Answer {
		if !a.Trusted {
			entered <- struct{}{}
			<-leave
		}
		return Answer{}
	})
	var strangers sync.WaitGroup
	defer strangers.Wait()
	defer close(leave)
	for range maxUntrusted {
		strangers.Go(func() { post(t, s, "/", review(podDelete)) })
		<-entered
	}
	if stranger, api := post(t, s, "/", review(podDelete)).Code, post(t, s, path, review(podDelete)).Code; stranger != 429 || api != 200 {
		t.Errorf("one more stranger got %d and the API server %d, want 429 and 200", stranger, api)
	}
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }))
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestServesOverTLSAndGoesOnWhileTerminating(t *testing.T) {
	c, listener := newCluster(t), listen(t)
	s := newServer(t, c, apiserver.New(t, ""), hold)
	if err := s.Ready(); !errors.Is(err, errUnregistered) {
		t.Errorf("before it runs, Ready() = %v", err)
	}
	ctx, terminate := context.WithCancel(t.Context())
	ended, quiet := make(chan error), make(chan struct{})
	go func() { ended <- s.serve(ctx, listener, func(context.Context) { <-quiet }) }()
	eventually(t, func() bool { return s.Ready() == nil })

	tlsConfig, path := c.client(Validating, 0)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig}}
	mustHold := func(wantClose bool) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+listener.Addr().String()+path, strings.NewReader(review(podDelete)))
		must(t, err)
		response, err := client.Do(request)
		must(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "not yet") || response.Close != wantClose {
			t.Errorf("answered %s, closing the connection: %t", body, response.Close)
		}
	}
	mustHold(false)
	terminate()
	eventually(t, s.terminating.Load)
	mustHold(true)
	mustHold(true)
	close(quiet)
	must(t, <-ended)

	c.elapsed = 2 * certificateLifetime
	if err := s.Ready(); !errors.Is(err, errExpired) {
		t.Errorf("after the certificate's end, Ready() = %v", err)
	}
}

// The idle connections come from one host, and the API server's from another.
func TestIdleConnectionsAreBoundedAndShutNobodyOut(t *testing.T) {
	c, listener := newCluster(t), listen(t)
	s := newServer(t, c, apiserver.New(t, ""), hold)
	go func() { _ = s.serve(t.Context(), listener, func(context.Context) {}) }()
	eventually(t, func() bool { return s.Ready() == nil })
	tlsConfig, path := c.client(Validating, 0)
	dial := func(host string) net.Conn {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).DialContext(t.Context(), "tcp", listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return tls.Client(conn, tlsConfig)
	}
	// A connection that has had an answer on the secret path stays open for minutes.
	ask := func(conn net.Conn) error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+testHost+path, strings.NewReader(review(podDelete)))
		must(t, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))))
		if err := request.Write(conn); err != nil {
			return err
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	api, first := dial("127.0.0.2"), dial("127.0.0.1")
	must(t, errors.Join(ask(api), ask(first)))
	for range 600 {
		must(t, ask(dial("127.0.0.1")))
	}

	if err := errors.Join(ask(api), ask(dial("127.0.0.2"))); err != nil {
		t.Errorf("the API server was shut out: %v", err)
	}
	if ask(first) == nil {
		t.Error("no connection was closed to make room")
	}
}

func TestAPortInUseCallsForARestart(t *testing.T) {
	s := newServer(t, newCluster(t), apiserver.New(t, ""), hold)
	s.port = listen(t).Addr().(*net.TCPAddr).AddrPort().Port()
	go s.Run(t.Context())
	eventually(t, func() bool { return s.Alive() != nil })
	if s.Ready() == nil {
		t.Error("it is Ready")
	}
}
