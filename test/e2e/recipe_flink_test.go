//go:build e2e

package e2e

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

const (
	flinkNative     = "flink-native-kubernetes"
	flinkStandalone = "flink-standalone-kubernetes"
)

func flinkWorkload(cluster, mode, component string, linger time.Duration) harness.Workload {
	name := cluster
	if component == "taskmanager" {
		name += "-taskmanager"
	}
	return harness.Workload{Name: name, Linger: linger, Grace: 600, Labels: labelled("app=" + cluster + ",type=" + mode + ",component=" + component)}
}

// flinkDeployment makes the Deployment of one component, which selects no other's pods.
func flinkDeployment(w harness.Workload, owners ...metav1.OwnerReference) *appsv1.Deployment {
	deployment := w.Deployment()
	deployment.Spec.Selector.MatchLabels, deployment.OwnerReferences = w.Labels, owners
	return deployment
}

func createFlinkDeployment(t *testing.T, ns *harness.Namespace) *harness.Object {
	t.Helper()
	installCRD(t, ns, "flink.apache.org", "v1beta1", "FlinkDeployment")
	return createCustom(t, ns, `{apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, metadata: {name: wc}}`)
}

// createFlink makes a cluster's objects as the operator does, and returns the one
// whose deletion takes them all: the JobManager's Deployment if native, else the FlinkDeployment.
func createFlink(t *testing.T, ns *harness.Namespace, mode string, linger time.Duration) (root *harness.Object, jobManager, taskManager []*harness.Pod) {
	t.Helper()
	jobManagers, taskManagers := flinkWorkload("wc", mode, "jobmanager", linger), flinkWorkload("wc", mode, "taskmanager", 0)
	if mode == flinkNative {
		root = ns.Create(flinkDeployment(jobManagers))
		pod := taskManagers.Pod()
		pod.OwnerReferences = []metav1.OwnerReference{controllerRef(root)}
		ns.Create(pod)
	} else {
		root = createFlinkDeployment(t, ns)
		ns.Create(flinkDeployment(jobManagers, harness.OwnerRef(root)))
		ns.Create(flinkDeployment(taskManagers, harness.OwnerRef(root)))
	}
	return root, ns.WaitPods("app=wc,component=jobmanager", 1), ns.WaitPods("app=wc,component=taskmanager", 1)
}

func TestRecipeFlinkNative(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Apply(documented(t, "recipes/flink.md", "recipes:"))
	highAvailability := ns.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "wc-cluster-config-map", Labels: labelled("app=wc,type=" + flinkNative + ",configmap-type=high-availability"),
	}})
	root, jobManager, taskManager := createFlink(t, ns, flinkNative, 2*time.Second)

	// An upgrade: the operator deletes in the foreground, and then takes the name again.
	ns.DeleteWith(root, metav1.DeletePropagationForeground)
	ns.MustGoInOrder(jobManager, taskManager)
	ns.WaitGone(root)
	mustHaveNoReplacement(t, ns, "component=jobmanager", jobManager)
	ns.Create(flinkDeployment(flinkWorkload("wc", flinkNative, "jobmanager", 0)))
	ns.MustSurvive(ns.WaitPods("component=jobmanager", 1)...)
	if current := ns.Current(highAvailability); current == nil || current.GetResourceVersion() != highAvailability.GetResourceVersion() {
		t.Error("the high-availability ConfigMap was touched")
	}
}

func TestRecipeFlinkStandaloneWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRecipes: "flink"})
	ns.Create(flinkDeployment(flinkWorkload("other", flinkStandalone, "taskmanager", 0)))
	root, jobManager, taskManager := createFlink(t, ns, flinkStandalone, 2*time.Second)
	other := ns.WaitPods("app=other", 1)
	ns.Patch(root, `{"metadata":{"finalizers":["flinkdeployments.flink.apache.org/finalizer"]}}`)

	ns.Delete(root)
	ns.MustSurvive(jobManager[0], taskManager[0])
	ns.Patch(root, `{"metadata":{"finalizers":null}}`)
	ns.MustGoInOrder(jobManager, taskManager)
	ns.MustBeDeletedBy(harness.FunctionUser, 600, jobManager[0], taskManager[0])
	ns.MustSurvive(other...)
}

func TestWithoutRecipeFlinkLosesItsTaskManagersFirst(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	for _, mode := range []string{flinkNative, flinkStandalone} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, config.Enforce, nil)
			root, jobManager, taskManager := createFlink(t, ns, mode, harness.Forever)
			ns.Delete(root)
			ns.WaitDead(taskManager...)
			if !jobManager[0].Alive() {
				t.Error("the JobManager went first even without the recipe")
			}
		})
	}
}
