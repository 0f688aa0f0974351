package compat

import (
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"teardown/internal/state"
	"teardown/test/apiserver"
)

// No command shows every field of what is stored, so this one test reaches inside.
func TestStoredStateOpensWhole(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t, read(t, "testdata/stored/every-field.yaml"))
	core, err := corev1.NewForConfig(&rest.Config{Host: api.URL})
	must(t, err)
	state, err := state.NewStore(core.ConfigMaps("teardown-system"), "shop", "namespace").Load(t.Context())
	must(t, err)
	found := facts{}
	found.addValues(t, "teardowns", state.Teardowns)
	found.addValues(t, "policies", state.Policies)
	found.addValues(t, "finalizers", state.Finalized)
	found.mustKeep(t, "stored")
}

func TestFunctionCarriesOnFromAStoredRecord(t *testing.T) {
	t.Parallel()
	// As stored, the teardown would have timed out long ago.
	record := regexp.MustCompile(`"started":"[^"]+"`).ReplaceAllLiteralString(read(t, "testdata/stored/resumed.yaml"), `"started":"$NOW"`)
	api := apiserver.Start(t, read(t, "testdata/resumed.yaml")+record)
	serve(t, api)
	mustComeToKeep(t, "resumed", time.Now().Add(patience), func(found facts) { found.add("%s", api.CallsIn("resumed")) })
}
