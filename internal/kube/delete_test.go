package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/apiserver"
)

type reply struct {
	status int
	body   string
}

func (r reply) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if strings.HasPrefix(r.body, "{") {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.body)
}

func object(uid, extra string) reply {
	return reply{200, fmt.Sprintf(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"name":"db","uid":%q%s}}`, uid, extra)}
}

func failure(code int, reason metav1.StatusReason, details string) reply {
	return reply{code, fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"details":{%s}}`, code, reason, details)}
}

// stubClient answers every read in a namespace with one reply, and passes on the body of each delete.
func stubClient(t testing.TB, read reply, deleted func(string), wrappers ...transport.WrapperFunc) *Client {
	t.Helper()
	api := apiserver.New(t, "")
	api.Mux.HandleFunc("DELETE /", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deleted(string(body))
		reply{200, `{"apiVersion":"v1","kind":"Status","status":"Success"}`}.ServeHTTP(w, r)
	})
	api.Mux.Handle("GET /api/v1/namespaces/", read)
	api.Mux.Handle("GET /apis/apps/v1/namespaces/", read)
	connection := api.Config()
	connection.Wrap(transport.Wrappers(wrappers...))
	c, err := NewClient(connection, 100)
	if err != nil {
		t.Fatal(err)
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

func TestOnlyTheOrderOfALargeTeardownsPodsIsLeftToChance(t *testing.T) {
	var planned []planner.Delete
	add := func(teardown planner.TeardownKey, kind string, n int) {
		for range n {
			planned = append(planned, planner.Delete{Teardown: teardown, Object: &ownership.Object{Ref: ownership.Ref{Kind: kind}}})
		}
	}
	add("small", "Pod", promptDeletes)
	add("large", "ReplicaSet", 1)
	add("large", "Pod", 100)
	add("larger", "Pod", 200)
	deletes := slices.Clone(planned)

	scatter(deletes)

	same := func(a, b planner.Delete) bool { return a.Object == b.Object }
	if kept := promptDeletes + 1; !slices.EqualFunc(deletes[:kept], planned[:kept], same) || slices.EqualFunc(deletes, planned, same) {
		t.Error("the large teardowns' pods must move, and nothing else")
	}
	if !slices.EqualFunc(deletes, planned, func(a, b planner.Delete) bool { return a.Teardown == b.Teardown }) {
		t.Error("a teardown has overtaken a smaller one")
	}
}
