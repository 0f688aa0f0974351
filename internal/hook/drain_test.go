package hook_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"teardown/internal/planner"
)

func TestVariablesAreEscapedForWhereTheyLand(t *testing.T) {
	// No API server admits this name, but prestop takes one from its environment.
	awkward := named(`a "b"/&<-7`, target.UID)
	tests := []struct{ fields, wantType, want string }{
		{`path: "/$(POD_NAME)/$(POD_ORDINAL)?pod=$(POD_NAME)"`, "", "POST /a%20%22b%22%2F&%3C-7/7?pod=a+%22b%22%2F%26%3C-7"},
		{`path: /, body: {pod: $(POD_NAME)}`, "application/json", `POST / {"pod":"a \"b\"/\u0026\u003c-7"}`},
		{`path: /, body: pod=$(POD_NAME), headers: {content-type: application/x-www-form-urlencoded}`, "application/x-www-form-urlencoded", "POST / pod=a+%22b%22%2F%26%3C-7"},
		{`path: /, body: <p>$(POD_NAME)</p>, headers: {content-type: text/xml}`, "text/xml", "POST / <p>a &#34;b&#34;/&amp;&lt;-7</p>"},
		{`path: /, method: PUT, body: $(POD_NAMESPACE) $$(HOME)`, "text/plain; charset=utf-8", "PUT / shop $(HOME)"},
	}
	for _, tt := range tests {
		f := newFixture(t, func(_ http.ResponseWriter, r *http.Request) {
			if got := r.Header.Get("Content-Type"); got != tt.wantType {
				t.Errorf("%s: Content-Type = %q; want %q", tt.fields, got, tt.wantType)
			}
		})
		f.server.Start()
		runner := f.runner()
		runner.SyncSteps(planner.Drain{Pod: awkward, Hook: f.hook(tt.fields)})
		mustDrain(t, runner)
		if diff := cmp.Diff([]string{tt.want}, f.received()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.fields, diff)
		}
	}
}

func TestIPv6(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	f := newFixture(t, reply(http.StatusNoContent, ""))
	_ = f.server.Listener.Close()
	f.listenOn(listener)
	f.server.Start()
	mustDrain(t, f.start("path: /drain"))
}

func TestUntilPollsWithoutCallingAgain(t *testing.T) {
	t.Parallel()
	tests := []struct {
		until        string
		busy, finish http.HandlerFunc
	}{
		{`jsonPath: "{.state}", equals: idle`, reply(200, `{"state":"busy"}`), reply(200, `{"state":"idle"}`)},
		{`jsonPath: .left, equals: 0`, reply(200, `{"left":10000000}`), reply(200, `{"left":0}`)},
		{`jsonPath: .ids, equals: "[]"`, reply(200, `{"ids":null}`), reply(200, `{"ids":[]}`)},
		{`jsonPath: "{.shards[*].done}", equals: true`, reply(200, `{"shards":[{"done":true},{"done":false}]}`), reply(200, `{"shards":[{"done":true}]}`)},
		{`jsonPath: '{.c[?(@.t=="Drained")].s}', equals: yes`, reply(200, `{"c":[{"t":"Ready","s":"yes"}]}`), reply(200, `{"c":[{"t":"Drained","s":"yes"}]}`)},
		{`equals: idle`, reply(200, "not idle"), reply(200, "idle\r\n")},
		{``, reply(503, ""), reply(200, "")},
	}
	for _, tt := range tests {
		t.Run(tt.until, func(t *testing.T) {
			var requests atomic.Int32
			f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 2 {
					tt.busy(w, r)
				} else {
					tt.finish(w, r)
				}
			})
			f.server.Start()
			mustDrain(t, f.start("path: /drain, until: {path: /status, "+tt.until+"}"))
			if diff := cmp.Diff([]string{"POST /drain", "GET /status", "GET /status"}, f.received()); diff != "" {
				t.Errorf("requests (-want +got):\n%s", diff)
			}
		})
	}
}

func TestRestartedContainerIsCalledAgain(t *testing.T) {
	var f *fixture
	f = newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		f.change(func() { f.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}} })
		reply(200, "idle")(w, r)
	})
	f.server.Start()
	mustDrain(t, f.start("path: /drain, until: {path: /status, equals: idle}"))
	if diff := cmp.Diff([]string{"POST /drain", "POST /drain", "GET /status"}, f.received()); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func TestFailureIsNamedAndNeverEchoesTheReply(t *testing.T) {
	t.Parallel()
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}
	const until = ", until: {path: /status, jsonPath: .state, equals: idle}"
	tests := []struct {
		name, fields, want string
		handler            http.HandlerFunc
	}{
		{"500", "", `POST "/drain" on port admin: the pod answered 500`, raw("HTTP/1.1 500 " + private + "\r\n\r\n" + private)},
		{"401", "", "401 Unauthorized; check the hook's credentials", reply(401, private)},
		{"redirect", "", "redirects are not followed", http.RedirectHandler("/"+private, http.StatusTemporaryRedirect).ServeHTTP},
		{"hang", ", timeout: 1s", "no complete reply within 1s", hang},
		{"endless body", ", timeout: 1s", "no complete reply within 1s", func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			hang(w, r)
		}},
		{"huge body", "", "longer than 1048576 bytes", reply(200, strings.Repeat(private, 1<<18))},
		{"huge header", "", "not well-formed HTTP", raw("HTTP/1.1 200 OK\r\nX: " + strings.Repeat(private, 1<<13) + "\r\n\r\n")},
		{"cut short", "", "the pod closed it", raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + private)},
		{"not HTTP", "", "not well-formed HTTP", raw(private + "\r\n\r\n")},
		{"not TLS", ", scheme: https", "does not speak TLS", reply(200, "")},
		{"not JSON", until, `GET "/status" on port admin: the reply is not JSON`, reply(200, private)},
		{"no such field", until, `nothing at "{.state}"`, reply(200, `{"`+private+`":1}`)},
		{"null", until, `nothing at "{.state}"`, reply(200, `null`)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, tt.handler)
			f.server.Start()
			mustFail(t, f.start("path: /drain"+tt.fields), tt.want)
			if strings.Contains(strings.Join(f.received(), " "), private) {
				t.Errorf("the reply steered a request: %q", f.received())
			}
		})
	}
}

func TestRefusedConnectionFails(t *testing.T) {
	f := newFixture(t, reply(200, ""))
	f.server.Close()
	mustFail(t, f.start("path: /drain"), "connection refused")
}

func TestOnlyTheEligiblePodItselfIsCalled(t *testing.T) {
	for want, change := range map[string]func(*fixture){
		"the pod is gone":          func(f *fixture) { f.pod.UID = "successor" },
		"has no IP":                func(f *fixture) { f.pod.Status.PodIP = "" },
		"has ended":                func(f *fixture) { f.pod.Status.Phase = corev1.PodFailed },
		"ALLOW_HOST_NETWORK_HOOKS": func(f *fixture) { f.limits.AllowHostNetworkHooks = false },
		`no TCP port named "admin"`: func(f *fixture) {
			f.pod.Spec.Containers[1].Ports[0].Protocol = corev1.ProtocolUDP
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, reply(200, ""))
			f.server.Start()
			change(f)
			mustFail(t, f.start("path: /drain"), want)
			if got := f.received(); len(got) > 0 {
				t.Errorf("the server got %q", got)
			}
		})
	}
}
