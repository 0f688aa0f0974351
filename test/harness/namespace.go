package harness

import (
	"crypto/rand"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"teardown/config"
)

// Policy is the data of a namespace's policy ConfigMap.
type Policy map[config.Key]string

// Namespace is a test's own namespace. Its clients are the administrator's.
type Namespace struct {
	Name    string
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	t    T
	pods *podTracker
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NewNamespace makes a namespace that lasts as long as the test, and installs the
// function if need be. A nil policy makes no ConfigMap.
func NewNamespace(t T, mode config.Mode, policy Policy) *Namespace {
	t.Helper()
	c := connect(t)
	share(t)
	if c.features[Audit] {
		openAudit(t)
	}

	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	meta := metav1.ObjectMeta{GenerateName: "e2e-" + strings.Trim(name[:min(len(name), 24)], "-") + "-"}
	if mode != config.Off {
		meta.Labels = map[string]string{config.ModeLabel: string(mode)}
	}
	created, err := c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	Check(t, err)
	ns := &Namespace{Name: created.Name, Client: c.client, Dynamic: c.dynamic, t: t}
	ns.pods = trackPods(ns)
	t.Cleanup(ns.remove)
	t.Cleanup(func() {
		if t.Failed() {
			ns.explain()
		}
	})

	if policy != nil {
		ns.SetPolicy(policy)
	}
	Eventually(t, "the default service account", func() bool {
		_, err := c.client.CoreV1().ServiceAccounts(ns.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	if mode != config.Off && c.features[Eventing] {
		ns.awaitSources()
	}
	return ns
}

// SetMode sets the namespace's label, or with config.Off removes it.
func (ns *Namespace) SetMode(mode config.Mode) {
	ns.t.Helper()
	Check(ns.t, ns.patchMode(mode))
}

func (ns *Namespace) patchMode(mode config.Mode) error {
	value := &mode
	if mode == config.Off {
		value = nil
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*config.Mode{"metadata": {"labels": {config.ModeLabel: value}}})
	if err != nil {
		return err
	}
	_, err = ns.Client.CoreV1().Namespaces().Patch(lasting(ns.t), ns.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// SetPolicy creates or replaces the policy ConfigMap.
func (ns *Namespace) SetPolicy(policy Policy) {
	ns.t.Helper()
	ns.setPolicy(policy, nil)
}

// ForcePolicy is SetPolicy past the webhook's check, as if the function were down.
func (ns *Namespace) ForcePolicy(policy Policy) {
	ns.t.Helper()
	ns.setPolicy(policy, Unchecked())
}

// Unchecked returns annotations with which one write of a policy ConfigMap gets past the webhook's check.
func Unchecked() map[string]string { return map[string]string{"checksum/teardown": rand.Text()} }

func (ns *Namespace) setPolicy(policy Policy, annotations map[string]string) {
	ns.t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.PolicyName, Annotations: annotations}, Data: map[string]string{}}
	for key, value := range policy {
		configMap.Data[string(key)] = value
	}
	configMaps := ns.Client.CoreV1().ConfigMaps(ns.Name)
	_, err := configMaps.Update(lasting(ns.t), configMap, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(lasting(ns.t), configMap, metav1.CreateOptions{})
	}
	Check(ns.t, err)
}

// DeleteNamespace deletes the namespace, and returns the time just before it did.
func (ns *Namespace) DeleteNamespace() time.Time {
	ns.t.Helper()
	at := time.Now()
	Check(ns.t, ns.Client.CoreV1().Namespaces().Delete(lasting(ns.t), ns.Name, metav1.DeleteOptions{}))
	return at
}

// WaitNamespaceGone waits until the namespace itself no longer exists.
func (ns *Namespace) WaitNamespaceGone() {
	ns.t.Helper()
	// The namespace controller takes several rounds, and has every other test's namespace to empty too.
	EventuallyWithin(ns.t, 4*Patience, "namespace "+ns.Name+" to go", func() bool {
		_, err := ns.Client.CoreV1().Namespaces().Get(lasting(ns.t), ns.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

// remove frees the node quickly, whatever state the function is in. It does not wait
// for the namespace to go, and errors only mean that something has gone already.
func (ns *Namespace) remove() {
	ctx := lasting(ns.t)
	defer ns.pods.close()
	if apierrors.IsNotFound(ns.patchMode(config.Off)) {
		return
	}
	_ = ns.Client.CoreV1().Namespaces().Delete(ctx, ns.Name, metav1.DeleteOptions{})
	_ = ns.Client.CoreV1().Pods(ns.Name).DeleteCollection(ctx, *metav1.NewDeleteOptions(1), metav1.ListOptions{})

	// A finalizer that a test has left would keep the namespace controller busy for ever.
	for _, resource := range []schema.GroupVersionResource{
		{Version: "v1", Resource: "pods"},
		{Version: "v1", Resource: "services"},
		{Version: "v1", Resource: "configmaps"},
		{Group: "apps", Version: "v1", Resource: "statefulsets"},
		{Group: "apps", Version: "v1", Resource: "deployments"},
		{Group: "apps", Version: "v1", Resource: "replicasets"},
	} {
		client := ns.Dynamic.Resource(resource).Namespace(ns.Name)
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, object := range list.Items {
			if len(object.GetFinalizers()) > 0 {
				_, _ = client.Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			}
		}
	}
}
