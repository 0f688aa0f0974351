package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

type reply struct {
	status int
	body   string
}

func object(uid, extra string) reply {
	return reply{200, fmt.Sprintf(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"name":"db","uid":%q%s}}`, uid, extra)}
}

func failure(code int, reason metav1.StatusReason, details string) reply {
	return reply{code, fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"details":{%s}}`, code, reason, details)}
}

// stubClient answers every read with one reply, and passes on the body of each delete.
func stubClient(t testing.TB, read reply, deleted func(string), wrappers ...transport.WrapperFunc) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := read
		if r.Method == http.MethodDelete {
			body, _ := io.ReadAll(r.Body)
			deleted(string(body))
			answer = reply{200, `{"apiVersion":"v1","kind":"Status","status":"Success"}`}
		}
		if strings.HasPrefix(answer.body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(answer.status)
		_, _ = io.WriteString(w, answer.body)
	}))
	t.Cleanup(server.Close)
	c, err := NewClient(&rest.Config{Host: server.URL, WrapTransport: transport.Wrappers(wrappers...)}, 100)
	if err != nil {
		t.Fatal(err)
	}
	c.RESTMapper.discovery = &discovered{
		groups: []*metav1.APIGroup{
			{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1", Version: "v1"}}},
			{Name: "apps", Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "apps/v1", Version: "v1"}}},
		},
		lists: []*metav1.APIResourceList{
			{GroupVersion: "v1", APIResources: []metav1.APIResource{{Kind: "Pod", Name: "pods", Namespaced: true}}},
			{GroupVersion: "apps/v1", APIResources: []metav1.APIResource{{Kind: "StatefulSet", Name: "statefulsets", Namespaced: true}}},
		},
	}
	return c
}

// The snapshot shows the owner in foreground deletion. What counts is what the API server says now.
func TestDeleteJudgesAgain(t *testing.T) {
	const terminating = `,"deletionTimestamp":"2026-01-01T00:00:00Z"`
	for name, tt := range map[string]struct {
		owner reply
		want  bool
	}{
		"still in the foreground":     {object("old", terminating+`,"finalizers":["foregroundDeletion"]`), true},
		"gone":                        {failure(404, metav1.StatusReasonNotFound, `"name":"db"`), true},
		"replaced by a namesake":      {object("new", ""), true},
		"orphaning after all":         {object("old", terminating+`,"finalizers":["orphan"]`), false},
		"404 for a path":              {failure(404, metav1.StatusReasonNotFound, ``), false},
		"404 for its namespace":       {failure(404, metav1.StatusReasonNotFound, `"name":"shop"`), false},
		"404 from a proxy in between": {reply{404, "page not found"}, false},
		"forbidden":                   {failure(403, metav1.StatusReasonForbidden, `"name":"db"`), false},
		"server error":                {failure(500, metav1.StatusReasonInternalError, ``), false},
	} {
		t.Run(name, func(t *testing.T) {
			sent := make(chan string, 1)
			client := stubClient(t, tt.owner, func(body string) { sent <- body })
			owner := &ownership.Object{
				Ref:      ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "old"},
				Deletion: time.Now(), Finalizers: []string{metav1.FinalizerDeleteDependents},
			}
			pod := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: "db-0", UID: "pod"}, ResourceVersion: "7", Owners: []ownership.Ref{owner.Ref}}
			graph := ownership.NewGraph(&ownership.Object{}, []*ownership.Object{owner, pod}, nil)
			d := planner.Delete{Object: pod, Grace: config.GraceOf(0), Propagation: metav1.DeletePropagationBackground}

			err := client.NewCache("shop", nil).Delete(t.Context(), graph, []planner.Delete{d}, func() bool { return true })[0]
			if !tt.want {
				if !errors.Is(err, ErrStale) || len(sent) > 0 {
					t.Fatalf("error %v with %d deletes sent, want ErrStale and none", err, len(sent))
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if body := <-sent; !strings.Contains(body, `"gracePeriodSeconds":1,"preconditions":{"uid":"pod","resourceVersion":"7"},"propagationPolicy":"Background"`) {
				t.Errorf("sent %s", body)
			}
		})
	}
}

func TestDeleteTakesNoPlansWord(t *testing.T) {
	client := stubClient(t, object("shop", ""), func(body string) { t.Errorf("deleted: %s", body) })
	bare := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: "bare", UID: "bare"}}
	for _, namespace := range []*ownership.Object{{}, {Deletion: time.Now()}} {
		graph := ownership.NewGraph(namespace, []*ownership.Object{bare}, nil)
		errs := client.NewCache("shop", nil).Delete(t.Context(), graph, []planner.Delete{{Object: bare}}, func() bool { return true })
		if !errors.Is(errs[0], ErrStale) {
			t.Errorf("error %v, want ErrStale", errs[0])
		}
	}
}

func TestOnlyAStatusWithTheUIDProvesRemoval(t *testing.T) {
	for answer, want := range map[string]bool{
		`{"kind":"Status","status":"Success","details":{"uid":"db"}}`:    true,
		`{"kind":"Status","status":"Success","details":{"uid":"other"}}`: false,
		`{"kind":"Status","status":"Success"}`:                           false,
		object("db", "").body:                                            false,
		"ok":                                                             false,
	} {
		if got := saysRemoved([]byte(answer), "db"); got != want {
			t.Errorf("saysRemoved(%s) = %v", answer, got)
		}
	}
}
