package teardown

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// funcInstance is what func's HTTP runtime looks for.
type funcInstance interface {
	Handle(http.ResponseWriter, *http.Request)
	Start(context.Context, map[string]string) error
	Stop(context.Context) error
	Ready(context.Context) (bool, error)
	Alive(context.Context) (bool, error)
}

func TestTheLifeThatFuncGivesAnInstance(t *testing.T) {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "` + api.URL + `"}}]}`
	if err := os.WriteFile(kubeconfig, []byte("---\n"+content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("LOG_LEVEL", "fatal")

	var instance funcInstance = New()
	ping := func() int {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(`{"specversion":"1.0","id":"1","source":"s","type":"dev.knative.sources.ping"}`))
		r.Header.Set("Content-Type", "application/cloudevents+json")
		reply := httptest.NewRecorder()
		instance.Handle(reply, r)
		return reply.Code
	}
	if status := ping(); status != http.StatusServiceUnavailable {
		t.Errorf("before Start: status %d, want one that the Broker retries", status)
	}
	if err := instance.Start(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	ready, _ := instance.Ready(t.Context())
	alive, _ := instance.Alive(t.Context())
	if status := ping(); status != http.StatusAccepted || ready || !alive {
		t.Errorf("with a useless API server: status %d, ready %v, alive %v", status, ready, alive)
	}
	if err := instance.Stop(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestStartNamesABadSetting(t *testing.T) {
	t.Setenv("KUBE_API_QPS", "fast")
	if err := New().Start(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "KUBE_API_QPS") {
		t.Errorf("error = %v", err)
	}
}
