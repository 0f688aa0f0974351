package harness

import (
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
)

// WebhookAddress is where a test reaches the gate's webhook.
func WebhookAddress(t T) string {
	t.Helper()
	Need(t, Audit)
	if processes := standIns(); len(processes) > 0 {
		return net.JoinHostPort("127.0.0.1", processes[0].webhookPort)
	}
	service, err := connect(t).client.CoreV1().Services(SystemNamespace).Get(lasting(t), config.GateName, metav1.GetOptions{})
	Check(t, err)
	return net.JoinHostPort(service.Spec.ClusterIP, "443")
}

func servesWebhook(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers[0].Ports, func(port corev1.ContainerPort) bool { return port.Name == "webhook" })
}

// waitForWebhook waits for kube-proxy, which sends a Ready pod nothing for up to a second.
func waitForWebhook(t T) {
	t.Helper()
	if !Has(t, Kubelet) {
		return
	}
	address := WebhookAddress(t)
	Eventually(t, "the webhook's Service to answer", func() bool {
		connection, err := (&net.Dialer{Timeout: 10 * pollInterval}).DialContext(lasting(t), "tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// StartWebhookProcess is StartProcess for the one process that the API server is to ask. Call Scale(0) first.
func (f *Function) StartWebhookProcess(t T, kubeconfig string) *Process {
	t.Helper()
	p := startProcess(t, ProcessOptions{Kubeconfig: kubeconfig, Env: map[string]string{"GATE": string(config.GateWebhook)}})
	t.Cleanup(func() {
		p.Kill()
		// Applying the manifest would not undo the route, but makes these anew.
		Kubectl(t, "--namespace", SystemNamespace, "delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration,service", config.GateName)
	})
	p.WaitReady(t)
	routeWebhookTo(t, p)
	return p
}

// routeWebhookTo has the API server call a process on loopback. An ExternalName does
// that, where a URL would not, and leaves the certificate and the path to the function.
func routeWebhookTo(t T, p *Process) {
	t.Helper()
	Kubectl(t, "--namespace", SystemNamespace, "patch", "service", config.GateName, "--patch", `{"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}`)
	for _, kind := range []string{"validatingwebhookconfiguration", "mutatingwebhookconfiguration"} {
		var patch []string
		for i := range strings.Fields(Kubectl(t, "get", kind, config.GateName, "--output=jsonpath={.webhooks[*].name}")) {
			patch = append(patch, fmt.Sprintf(`{"op": "add", "path": "/webhooks/%d/clientConfig/service/port", "value": %s}`, i, p.webhookPort))
		}
		Kubectl(t, "patch", kind, config.GateName, "--type=json", "--patch", "["+strings.Join(patch, ",")+"]")
	}
}

// NetworkNamespace is the file by which nsenter gives a command the pod's address.
func (p *Pod) NetworkNamespace() string {
	t := p.tracker.ns.t
	t.Helper()
	Need(t, Kubelet)
	pids := processesOf(p.UID)
	if len(pids) == 0 {
		t.Fatalf("%s has no process", p.Name)
	}
	return fmt.Sprintf("/proc/%d/ns/net", pids[0])
}
