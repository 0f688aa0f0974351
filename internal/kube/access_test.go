package kube

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"teardown/internal/ownership"
	"teardown/test/apiserver"
)

func TestDescendantsAreNotSoughtInAKindThatCannotBeWatched(t *testing.T) {
	api := apiserver.New(t, "")
	api.Mux.HandleFunc("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"status": {"resourceRules": [
			{"apiGroups": [""], "resources": ["services"], "verbs": ["list"]},
			{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]}]}}`)
	})
	client, err := NewClient(api.Config(), 100)
	if err != nil {
		t.Fatal(err)
	}

	kinds, err := client.listableKinds(t.Context(), "shop")

	if err != nil || slices.Contains(kinds, ownership.Service) || !slices.Contains(kinds, ownership.Deployment) {
		t.Errorf("%v, %v; want Deployments and no Services", kinds, err)
	}
}
