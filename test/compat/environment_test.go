package compat

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"teardown/config"

	"teardown/test/apiserver"
)

// No value is the default.
var functionVariables = []string{
	"SYSTEM_NAMESPACE=ops", "PORT=9090", "LOG_LEVEL=debug", "KUBE_API_QPS=7", "KINDS=Widget.example.com,Job.batch",
	"K_SINK=http://sink.example.com", "KEEP_AWAKE_URL=http://self.example.com", "REAPER=true",
	"MAX_GRACE=1h", "MAX_TIMEOUT=2h", "MAX_SETTLE=3m", "MAX_HOLD=4h", "MAX_HOOK_TIMEOUT=50s", "MAX_BATCH=6",
	"MAX_RULES=7", "MAX_STAGES=8", "MAX_FOREGROUND_KINDS=9", "MAX_HOOK_REQUESTS=10", "ALLOW_HOST_NETWORK_HOOKS=true",
}

func TestVariables(t *testing.T) {
	found := facts{}
	found.addValues(t, "by default", config.DefaultSettings())
	for _, variable := range functionVariables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	settings, err := config.ReadSettings()
	must(t, err)
	found.addValues(t, "with every variable set", settings)

	for _, variable := range []string{"MAX_GRACE=12h", "MAX_GRACE=1s"} {
		found.add("%s validate exits with %d", variable, teardown(t, "validate testdata/policy.yaml", variable).code)
	}
	found.add("SYSTEM_NAMESPACE is the default of --system-namespace: %t",
		strings.Contains(teardown(t, "status --help", "SYSTEM_NAMESPACE=ops").output(t), `(default "ops")`))
	found.add("with POD_NAME, POD_IP and KUBECONFIG prestop calls %s", prestopCall(t))
	found.mustKeep(t, "variables")
}

// prestopCall is the request that a pod beyond its StatefulSet's replicas gets.
func prestopCall(t *testing.T) string {
	t.Helper()
	calls := make(chan string, 1)
	pod := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { calls <- r.Method + " " + r.RequestURI }))
	defer pod.Close()
	address, err := url.Parse(pod.URL)
	must(t, err)
	api := apiserver.Start(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: default}, spec: {replicas: 2}}")
	run(t, command(t, []string{"KUBECONFIG=" + api.Kubeconfig, "POD_NAME=db-2", "POD_IP=" + address.Hostname()}, "teardown", "prestop",
		"--on-remove", "{port: "+address.Port()+", path: /remove/$(POD_NAME)}",
		"--on-restart", "{port: "+address.Port()+", path: /restart}")).output(t)
	select {
	case call := <-calls:
		return call
	default:
		return "nothing"
	}
}
