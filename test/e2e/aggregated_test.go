//go:build e2e && aggregated

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/test/harness"
)

// An aggregated API server runs every admission policy too, and so watches each one's paramKind.
func TestAggregatedAPIServer(t *testing.T) {
	harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Off, nil)
	kubeconfig := grantExampleRights(t, ns)

	t.Run("as installed", func(t *testing.T) {
		server := startSampleAPIServer(t, kubeconfig)
		harness.Eventually(t, "/readyz to pass", func() bool { return server.readyz() == "ok" })
		harness.Consistently(t, policyRefresh, "/readyz passes", func() bool { return server.readyz() == "ok" })
	})
	t.Run("control, with pods as a policy's parameters", func(t *testing.T) {
		admin, policy := installer{t: t}, harness.Objects(t, podsAsParameters)
		admin.apply(policy)
		t.Cleanup(func() { admin.kubectl(policy, "delete") })
		server := startSampleAPIServer(t, kubeconfig)
		harness.Eventually(t, "/readyz to fail for want of the right to list pods", func() bool {
			answer := server.readyz()
			return strings.Count(answer, "[-]") == 1 && strings.Contains(answer, "[-]informer-sync") && strings.Contains(server.log(), "pods is forbidden")
		})
	})
}

const podsAsParameters = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pods-as-parameters}
spec:
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [DELETE], resources: [nothings]}]
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: pods-as-parameters}
spec: {policyName: pods-as-parameters, validationActions: [Deny]}
`

// policyRefresh is several of the periods in which an API server loads admission policies.
const policyRefresh = 5 * time.Second

// grantExampleRights returns a kubeconfig with the rights of sample-apiserver's own example, and no others.
func grantExampleRights(t *testing.T, ns *harness.Namespace) string {
	t.Helper()
	module := installer{t: t}.run(nil, "go", "-C", filepath.Join(harness.Root(), "test", "cluster", "tools", "sample-apiserver"),
		"list", "-f", "{{.Dir}}", "k8s.io/sample-apiserver")
	var objects []*harness.Object
	for _, name := range []string{"rbac", "rbac-bind", "auth-delegator", "auth-reader"} {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(module), "artifacts", "example", name+".yaml"))
		harness.Check(t, err)
		objects = append(objects, harness.Objects(t, strings.ReplaceAll(string(text), "namespace: wardle", "namespace: "+ns.Name))...)
	}
	admin := installer{t: t}
	admin.apply(objects)
	t.Cleanup(func() { admin.kubectl(objects, "delete") })
	ns.Kubectl("create", "serviceaccount", "apiserver")
	return harness.KubeconfigFor(t, ns.Name, "apiserver")
}

type sampleAPIServer struct {
	t       *testing.T
	client  rest.Interface
	logFile string
}

func startSampleAPIServer(t *testing.T, kubeconfig string) sampleAPIServer {
	t.Helper()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	harness.Check(t, err)
	defer log.Close()
	start := func(program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("CLUSTER_CACHE"), program), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
		harness.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	etcd, peer, port := "http://127.0.0.1:"+harness.FreePort(t), "http://127.0.0.1:"+harness.FreePort(t), harness.FreePort(t)
	start("etcd/server", "--log-level=error", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	start("sample-apiserver/sample-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
		// The test cluster is too old to serve that kind.
		"--disable-admission-plugins=MutatingAdmissionPolicy")

	client, err := discovery.NewDiscoveryClientForConfig(&rest.Config{Host: "https://127.0.0.1:" + port, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	harness.Check(t, err)
	server := sampleAPIServer{t: t, client: client.RESTClient(), logFile: log.Name()}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(server.log())
		}
	})
	return server
}

// readyz is "ok", or the list of checks, or empty if there is no answer.
func (s sampleAPIServer) readyz() string {
	body, _ := s.client.Get().AbsPath("/readyz").DoRaw(s.t.Context())
	return string(body)
}

func (s sampleAPIServer) log() string {
	text, _ := os.ReadFile(s.logFile)
	return string(text)
}
