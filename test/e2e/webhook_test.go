//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/test/harness"
)

const statefulSetControllerUser = "system:serviceaccount:kube-system:statefulset-controller"

// dryDelete returns a function that asks, as a user, for a dry run of a pod's delete.
func dryDelete(t *testing.T, user, namespace, pod string) func() error {
	t.Helper()
	cluster := harness.RESTConfig(t)
	cluster.Impersonate.UserName = user
	client, err := kubernetes.NewForConfig(cluster)
	harness.Check(t, err)
	return func() error {
		return client.CoreV1().Pods(namespace).Delete(t.Context(), pod, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
}

// The API server judges a refused delete again if ours lands meanwhile, and then as one that names the pod's own grace.
func TestADeleteThatOursOvertookDoesNotCutTheGrace(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `[{name: db, selector: app=db, stages: [{name: all, grace: 10m}]}]`})
	set := ns.Create(harness.Workload{Name: "db", Grace: 1, Linger: harness.Forever}.StatefulSet())
	startBystander(t, ns)
	pod := ns.WaitPods("app=db", 1)[0]
	ns.Delete(set)
	ns.WaitTerminating(pod)

	for _, user := range []string{statefulSetControllerUser, harness.CollectorUser} {
		if _, err := ns.TryKubectl("delete", "pod", pod.Name, "--grace-period=1", "--wait=false", "--as", user); err == nil || !strings.Contains(err.Error(), config.GateName) {
			t.Errorf("the delete by %s was not refused: %v", user, err)
		}
	}
	if grace := ns.Kubectl("get", "pod", pod.Name, "-o", "jsonpath={.metadata.deletionGracePeriodSeconds}"); grace != "600" {
		t.Errorf("the grace is %s s, want 600", grace)
	}
	// A person is never refused.
	ns.Kubectl("delete", "pod", pod.Name, "--grace-period=1", "--wait=false")
}

func webhooks(t *testing.T, ns *harness.Namespace) []registrationv1.ValidatingWebhook {
	t.Helper()
	configuration, err := ns.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), config.GateName, metav1.GetOptions{})
	harness.Check(t, err)
	return configuration.Webhooks
}

// webhookClient trusts what the API server does.
func webhookClient(t *testing.T, ns *harness.Namespace) *tls.Config {
	t.Helper()
	client, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAData: webhooks(t, ns)[0].ClientConfig.CABundle, ServerName: config.GateName + "." + harness.SystemNamespace + ".svc",
	}})
	harness.Check(t, err)
	return client
}

// keepAsking has the collector's delete of a pod tried until the returned function is
// called, and fails the test if the gate lets one through.
func keepAsking(t *testing.T, ns *harness.Namespace, pod *harness.Pod) (stop func()) {
	t.Helper()
	try, stopping, stopped := dryDelete(t, harness.CollectorUser, ns.Name, pod.Name), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tries := 1; ; tries++ {
			if err := try(); !apierrors.IsTooManyRequests(err) {
				t.Errorf("at %s, try %d was not held: %v", time.Now().Format(time.StampMilli), tries, err)
				return
			}
			select {
			case <-stopping:
				t.Logf("all of %d tries were held", tries)
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	t.Cleanup(stop)
	return stop
}

// heldPod is a pod that the gate keeps from the collector, though nothing has been deleted.
func heldPod(t *testing.T, ns *harness.Namespace, labels map[string]string) *harness.Pod {
	t.Helper()
	db := harness.Workload{Name: "db", Labels: labels}
	ns.Create(db.StatefulSet())
	return ns.WaitPods(db.Selector(), 1)[0]
}

// waitServed waits for a certificate that the API server trusts, and that ends within two hours or does not.
func waitServed(t *testing.T, ns *harness.Namespace, endsSoon bool) {
	t.Helper()
	harness.EventuallyWithin(t, time.Minute+harness.Patience, "another certificate to be served", func() bool {
		connection, err := (&tls.Dialer{Config: webhookClient(t, ns)}).DialContext(t.Context(), "tcp", harness.WebhookAddress(t))
		if err != nil {
			return false
		}
		defer connection.Close()
		return endsSoon == (time.Until(connection.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter) < 2*time.Hour)
	})
}

func TestWebhookIsRegisteredAgain(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	pod := heldPod(t, ns, nil)
	for kind, newPath := range map[string]bool{"ValidatingWebhookConfiguration": false, "Secret": true} {
		before := *webhooks(t, ns)[0].ClientConfig.Service.Path
		shipped := harness.Objects(t, harness.ShippedManifest(t, "standalone.yaml"))
		admin := installer{t: t}
		shipped = slices.DeleteFunc(shipped, func(o *harness.Object) bool { return o.GetKind() != kind })
		admin.kubectl(shipped, "replace", "--save-config")
		harness.Eventually(t, "the path to be set after replacing the "+kind, func() bool {
			path := webhooks(t, ns)[0].ClientConfig.Service.Path
			return path != nil && newPath == (*path != before)
		})
		waitForGate(t, ns, pod, true)
	}
	ns.MustSurvive(pod)
}

func TestWhatTheWebhookIsAsked(t *testing.T) {
	function := harness.Disrupt(t)
	enforce, observe, off := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Observe, nil), harness.NewNamespace(t, config.Off, nil)
	skipped := harness.NewNamespace(t, config.Enforce, nil)
	waiting := map[string]string{config.WaitWhenDownLabel: "true"}
	pod := heldPod(t, enforce, waiting)
	heldPod(t, observe, waiting)
	heldPod(t, off, waiting)
	heldPod(t, skipped, map[string]string{config.WaitWhenDownLabel: "true", config.SkipLabel: "True"})
	harness.Kubectl(t, "label", "namespace", harness.SystemNamespace, config.ModeLabel+"=enforce")
	t.Cleanup(func() { harness.Kubectl(t, "label", "namespace", harness.SystemNamespace, config.ModeLabel+"-") })
	own := harness.Kubectl(t, "--namespace", harness.SystemNamespace, "get", "pods", "--selector", harness.FunctionSelector, "-o", "jsonpath={.items[0].metadata.name}")
	evict := func(ns string) func() error {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
		return func() error { return enforce.Client.CoreV1().Pods(ns).EvictV1(t.Context(), eviction) }
	}
	asked := func() float64 {
		return harness.Sum(t, function.Metrics(), `teardown_webhook_requests_total\{.*trusted="true"\}`)
	}
	cases := []struct {
		name         string
		try          func() error
		asked, waits bool
	}{
		{"the collector", dryDelete(t, harness.CollectorUser, enforce.Name, pod.Name), true, false},
		{"the namespace controller", dryDelete(t, harness.NamespaceControllerUser, enforce.Name, pod.Name), true, false},
		{"a controller", dryDelete(t, statefulSetControllerUser, enforce.Name, pod.Name), true, true},
		{"a controller, in observe", dryDelete(t, statefulSetControllerUser, observe.Name, pod.Name), true, false},
		{"an eviction", evict(enforce.Name), true, false},
		{"a person", dryDelete(t, "", enforce.Name, pod.Name), false, false},
		{"the function", dryDelete(t, harness.FunctionUser, enforce.Name, pod.Name), false, false},
		{"a skipped pod", dryDelete(t, statefulSetControllerUser, skipped.Name, pod.Name), false, false},
		{"a controller, not opted in", dryDelete(t, statefulSetControllerUser, off.Name, pod.Name), false, false},
		{"an eviction, not opted in", evict(off.Name), false, false},
		{"our own namespace", dryDelete(t, harness.CollectorUser, harness.SystemNamespace, own), false, false},
	}
	for _, c := range cases {
		// What other tests have left to the collector can spoil a round.
		harness.Eventually(t, fmt.Sprintf("a round in which the webhook is asked about %s: %t", c.name, c.asked), func() bool {
			before := asked()
			if err := c.try(); err != nil && !apierrors.IsTooManyRequests(err) {
				t.Fatalf("%s: %v", c.name, err)
			}
			return c.asked == (asked() > before)
		})
	}

	secret := *webhooks(t, enforce)[0].ClientConfig.Service.Path
	function.Scale(0)
	for _, c := range cases[:len(cases)-1] {
		if err := c.try(); c.waits != (err != nil) || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("with the function down, %s got: %v", c.name, err)
		}
	}
	enforce.MustSurvive(pod)
}

func TestForgedReviewStartsNothing(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: forgedRules})
	pod := heldPod(t, ns, nil)
	live, err := ns.Client.CoreV1().Pods(ns.Name).Get(t.Context(), pod.Name, metav1.GetOptions{})
	harness.Check(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: webhookClient(t, ns)}}
	send := func(path string, request admissionv1.AdmissionRequest) {
		request.Namespace, request.Name, request.Resource = ns.Name, pod.Name, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
		body, err := json.Marshal(admissionv1.AdmissionReview{Request: &request})
		harness.Check(t, err)
		post, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+harness.WebhookAddress(t)+path, bytes.NewReader(body))
		harness.Check(t, err)
		response, err := client.Do(post)
		harness.Check(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("the review was not even read: %s", response.Status)
		}
	}

	for _, path := range []string{"/", "/wait-when-down"} {
		send(path, admissionv1.AdmissionRequest{Operation: admissionv1.Create, SubResource: "eviction", Object: runtime.RawExtension{Object: &policyv1.Eviction{}}})
		for _, user := range []string{harness.CollectorUser, harness.NamespaceControllerUser, statefulSetControllerUser} {
			send(path, admissionv1.AdmissionRequest{
				Operation: admissionv1.Delete, Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"},
				UserInfo: authenticationv1.UserInfo{Username: user}, OldObject: runtime.RawExtension{Object: live},
			})
		}
	}

	provokeReconcile(ns)
	ns.MustSurvive(pod)
	if started := ns.Events("TeardownStarted"); len(started) > 1 {
		t.Errorf("more than the canary's teardown was started: %v", started)
	}
	if harness.Has(t, harness.Kubelet) {
		mustNeverNote(t, "drain", pod)
	}
}

func TestATenantsPodStartsNothingEvenWithTheSecretPath(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet, harness.Audit)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `[{name: db, selector: app=db, stages: [{name: all, drain: {when: eviction, port: http, path: /drain}}]}]`})
	ns.Create(harness.Workload{Name: "tenant"}.Pod())
	pod, tenant := heldPod(t, ns, nil), ns.WaitPods("app=tenant", 1)[0]
	client, dir := webhooks(t, ns)[0].ClientConfig, t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), client.CABundle, 0o600))
	review := fmt.Sprintf(`{"request": {"operation": "CREATE", "resource": {"resource": "pods"}, "subResource": "eviction", "namespace": %q, "name": %q, "object": {}}}`, ns.Name, pod.Name)
	sendFrom := func(network string) {
		installer{t: t}.run([]byte(review), "nsenter", "--net="+network, "kubectl", "create", "--filename=-", "--raw", *client.Service.Path,
			"--kubeconfig", os.DevNull, "--token=none", "--server=https://"+harness.WebhookAddress(t),
			"--certificate-authority", filepath.Join(dir, "ca.crt"), "--tls-server-name", config.GateName+"."+harness.SystemNamespace+".svc")
	}

	sendFrom(tenant.NetworkNamespace())
	provokeReconcile(ns)
	ns.MustSurvive(pod)
	mustNeverNote(t, "drain", pod)

	// The control: from where the API server is, the same call is believed.
	sendFrom("/proc/self/ns/net")
	mustNote(t, []*harness.Pod{pod}, "drain")
	ns.MustSurvive(tenant)
}

const forgedRules = `[{name: db, selector: app=db, stages: [{name: all, drain: {port: http, path: /drain}}]}]`

func TestFenceOnTheWebhookConfiguration(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Off, nil)
	const onlyRegisters = "only the caBundle and path"
	for _, kind := range []string{"validatingwebhookconfiguration", "mutatingwebhookconfiguration"} {
		patch := func(operation, path, value, refusal string) attempt {
			return attempt{fmt.Sprintf(`patch %s teardown-gate --type=json -p [{"op":%q,"path":%q,"value":%s}]`, kind, operation, path, value), refusal}
		}
		tryAsFunction(t, ns,
			patch("add", "/webhooks/0/clientConfig/caBundle", `"YQ=="`, ""),
			patch("add", "/webhooks/0/clientConfig/service/path", `"/other"`, ""),

			patch("add", "/webhooks/0/failurePolicy", `"Fail"`, onlyRegisters),
			patch("add", "/webhooks/0/rules/0/resources", `["secrets"]`, onlyRegisters),
			patch("add", "/webhooks/0/namespaceSelector", `{}`, onlyRegisters),
			patch("add", "/webhooks/0/objectSelector", `{"matchLabels":{"a":"b"}}`, onlyRegisters),
			patch("add", "/webhooks/0/timeoutSeconds", `30`, onlyRegisters),
			patch("remove", "/webhooks/0/matchConditions", `null`, onlyRegisters),
			patch("remove", "/webhooks/0", `null`, onlyRegisters),
			patch("add", "/webhooks/0/clientConfig/service/name", `"other"`, onlyRegisters),
			patch("add", "/webhooks/0/clientConfig/service/namespace", `"other"`, onlyRegisters),
			patch("add", "/webhooks/0/clientConfig/service/port", `1`, onlyRegisters),
			patch("add", "/webhooks/0/clientConfig", `{"url":"https://127.0.0.1/"}`, onlyRegisters),
			patch("add", "/metadata/annotations", `{"a":"b"}`, onlyRegisters),

			attempt{"label " + kind + " other a=b", byRBAC},
			attempt{"delete " + kind + " teardown-gate", byRBAC},
		)
	}
	tryAsFunction(t, ns,
		attempt{"get secret teardown-gate --namespace=teardown-system", ""},
		attempt{"get secrets --namespace=teardown-system", byRBAC},
		attempt{"create secret generic new --namespace=teardown-system", byRBAC},
	)
}

func TestFenceOnEvictionsAndExec(t *testing.T) {
	t.Parallel()
	for mode, acts := range map[config.Mode]bool{config.Off: false, config.Observe: false, config.Enforce: true} {
		t.Run("mode="+string(mode), func(t *testing.T) {
			t.Parallel()
			ns := fencedNamespace(t, mode)
			cluster := harness.RESTConfig(t)
			cluster.Impersonate.UserName = harness.FunctionUser
			function, err := kubernetes.NewForConfig(cluster)
			harness.Check(t, err)
			exec := func() string {
				return fmt.Sprint(function.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name("bare").SubResource("exec").
					Param("command", "true").Param("stdout", "true").Do(t.Context()).Error())
			}
			if got := exec(); !strings.Contains(got, byRBAC) {
				t.Errorf("before teardown-exec is bound, exec got: %s", got)
			}
			ns.Kubectl("create", "rolebinding", "exec", "--clusterrole=teardown-exec", "--serviceaccount=teardown-system:teardown")
			harness.Eventually(t, "the binding to apply", func() bool { return !strings.Contains(exec(), byRBAC) })

			// Past admission, an unscheduled pod has no node to run the command.
			wantExec, wantEviction := notOptedIn, notOptedIn
			if acts {
				wantExec, wantEviction = "does not have a host assigned", "<nil>"
			}
			if got := exec(); !strings.Contains(got, wantExec) {
				t.Errorf("exec got %q, want %q", got, wantExec)
			}
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "bare"}}
			if got := fmt.Sprint(function.CoreV1().Pods(ns.Name).EvictV1(t.Context(), eviction)); !strings.Contains(got, wantEviction) {
				t.Errorf("the eviction got %q, want %q", got, wantEviction)
			}
		})
	}
}
