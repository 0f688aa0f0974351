//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
)

const replicaSetController = "system:serviceaccount:kube-system:replicaset-controller"

// stepsFor is a step for each reason, which notes that reason, and then waits until the
// test tells the pod that it is "drained".
func stepsFor(reasons ...config.Reason) string {
	var steps []string
	for _, reason := range reasons {
		steps = append(steps, fmt.Sprintf("{when: %[1]s, port: http, path: /note/%[1]s, until: {path: /value/drained}}", reason))
	}
	return "[" + strings.Join(steps, ", ") + "]"
}

// namespaceWithBatch gives the pods "app=db" those steps. The timeout is longer than any test waits.
func namespaceWithBatch(t *testing.T, mode config.Mode, batch int, reasons ...config.Reason) *harness.Namespace {
	t.Helper()
	harness.Need(t, harness.Kubelet)
	return harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: fmt.Sprintf(
		"[{name: db, selector: app=db, timeout: 30m, stages: [{name: all, order: reverse-ordinal, batch: %d, drain: %s}]}]", batch, stepsFor(reasons...))})
}

func namespaceWithSteps(t *testing.T, mode config.Mode, reasons ...config.Reason) *harness.Namespace {
	t.Helper()
	return namespaceWithBatch(t, mode, 2, reasons...)
}

// besideStock runs a test twice: in a namespace that has not opted in, and in one that has.
// The first shows that what the test requires is what Kubernetes itself does.
func besideStock(t *testing.T, test func(t *testing.T, mode config.Mode)) {
	t.Helper()
	for name, mode := range map[string]config.Mode{"stock": config.Off, "enforce": config.Enforce} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

// slowMembers stay until the test lets them finish: in their drain, or on stock Kubernetes in their grace period.
func slowMembers(mode config.Mode, replicas int32) harness.Workload {
	members := memberWorkload(replicas)
	if mode == config.Off {
		members.Grace, members.Linger = pausedGrace, harness.Forever
	}
	return members
}

// awaitGoing is awaitDraining for slowMembers.
func awaitGoing(t *testing.T, mode config.Mode, reason config.Reason, count int, pods []*harness.Pod) (going, others []*harness.Pod) {
	t.Helper()
	if mode == config.Off {
		return awaitNoted(t, "sigterm", count, pods)
	}
	return awaitDraining(t, reason, count, pods)
}

// finish lets slowMembers that are going end, and waits until they are dead.
func finish(t *testing.T, ns *harness.Namespace, mode config.Mode, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		if mode == config.Off {
			pod.Kill()
		} else {
			tell(t, "drained", "yes", pod)
		}
	}
	ns.WaitDead(pods...)
}

const servingCondition = "example.com/serving"

// startGated creates a set whose pods are Ready only when setReady says so, and makes the first ones Ready.
func startGated(t *testing.T, ns *harness.Namespace, set *appsv1.StatefulSet) []*harness.Pod {
	t.Helper()
	set.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: servingCondition}}
	ns.Create(set)
	for i := range *set.Spec.Replicas {
		setReady(t, ns, fmt.Sprint(set.Name, "-", i), corev1.ConditionTrue)
	}
	return ns.WaitPods("app="+set.Name, int(*set.Spec.Replicas))
}

// awaitNewPods returns the names of the pods "app=db", Ready or not, once there are so many besides the known ones.
func awaitNewPods(t *testing.T, ns *harness.Namespace, count int, known ...*harness.Pod) (names []string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " new pods"), func() bool {
		all := strings.Fields(ns.Kubectl("get", "pods", "--selector=app=db", "--output=jsonpath={.items[*].metadata.name}"))
		names = slices.DeleteFunc(all, func(name string) bool { return slices.Contains(harness.Names(known), name) })
		return len(names) == count
	})
	return names
}

// setReady waits for a pod of that name that is not terminating, and then until its condition Ready has changed.
func setReady(t *testing.T, ns *harness.Namespace, name string, status corev1.ConditionStatus) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": %q}]}}`, servingCondition, status)
	harness.Eventually(t, fmt.Sprint(name, " to have Ready=", status), func() bool {
		pod, err := ns.Client.CoreV1().Pods(ns.Name).Patch(t.Context(), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err == nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == status
		})
	})
}

// createBudget covers the pods "app=db", which must all be Ready, and lets one of them be unavailable.
func createBudget(t *testing.T, ns *harness.Namespace, name string) {
	t.Helper()
	ns.Kubectl("create", "poddisruptionbudget", name, "--selector=app=db", "--max-unavailable=1")
	awaitDisruptionsAllowed(t, ns, name, 1)
}

func awaitDisruptionsAllowed(t *testing.T, ns *harness.Namespace, name string, allowed int32) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the budget ", name, " to allow ", allowed), func() bool {
		budget, err := ns.Client.PolicyV1().PodDisruptionBudgets(ns.Name).Get(t.Context(), name, metav1.GetOptions{})
		harness.Check(t, err)
		return budget.Status.DisruptionsAllowed == allowed
	})
}

// awaitOwnerless waits until the budget has found that its pods' owner is gone, and so allows nothing.
func awaitOwnerless(t *testing.T, ns *harness.Namespace, name string) {
	t.Helper()
	// Its controller watches pods and no owners, and its cache of those may lag.
	harness.Eventually(t, "the budget "+name+" to allow nothing", func() bool {
		ns.Kubectl("annotate", "--overwrite", "pod", "db-0", "example.com/synced="+time.Now().String())
		budget, err := ns.Client.PolicyV1().PodDisruptionBudgets(ns.Name).Get(t.Context(), name, metav1.GetOptions{})
		harness.Check(t, err)
		return budget.Status.DisruptionsAllowed == 0
	})
}

// mustDrainOnlyFor requires that the pods were drained before they were stopped, and for no other reason.
func mustDrainOnlyFor(t *testing.T, reason config.Reason, pods ...*harness.Pod) {
	t.Helper()
	mustNote(t, pods, string(reason), "sigterm")
	for _, other := range config.Reasons() {
		if other != reason {
			mustNeverNote(t, string(other), pods...)
		}
	}
}

func mustBeSpared(t *testing.T, ns *harness.Namespace, pods ...*harness.Pod) {
	t.Helper()
	ns.MustSurvive(pods...)
	for _, reason := range config.Reasons() {
		mustNeverNote(t, string(reason), pods...)
	}
}

// awaitDraining waits until so many of the pods have begun to drain, and returns those and the others.
func awaitDraining(t *testing.T, reason config.Reason, count int, pods []*harness.Pod) (draining, others []*harness.Pod) {
	t.Helper()
	return awaitNoted(t, string(reason), count, pods)
}

func awaitNoted(t *testing.T, what string, count int, pods []*harness.Pod) (noted, others []*harness.Pod) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " pods to note ", what), func() bool {
		noted = slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return pod.Noted(what).IsZero() })
		return len(noted) >= count
	})
	if len(noted) > count {
		t.Fatalf("%v have noted %q, want %d pods", harness.Names(noted), what, count)
	}
	return noted, slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return slices.Contains(noted, pod) })
}

// evictOnce gets one answer, as a client that does not retry. It asks again only if the
// machine was too busy for the function to judge the request at all.
func evictOnce(t *testing.T, ns *harness.Namespace, name string, options metav1.DeleteOptions) (err error) {
	t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: name}, DeleteOptions: &options}
	harness.Eventually(t, "an answer to the eviction of "+name, func() bool {
		err = ns.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name(name).SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(t.Context()).Error()
		return err == nil || !strings.Contains(err.Error(), "has not reached this object yet")
	})
	return err
}

func mustAcceptEviction(t *testing.T, ns *harness.Namespace, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		if err := evictOnce(t, ns, pod.Name, metav1.DeleteOptions{}); err != nil {
			t.Errorf("the eviction of %s was answered with %v, want yes", pod.Name, err)
		}
	}
}

// mustRefuseEviction returns the refusal's text.
func mustRefuseEviction(t *testing.T, ns *harness.Namespace, pod *harness.Pod) string {
	t.Helper()
	err := evictOnce(t, ns, pod.Name, metav1.DeleteOptions{})
	if !apierrors.IsTooManyRequests(err) {
		t.Errorf("the eviction of %s was answered with %v, want 429", pod.Name, err)
	}
	return fmt.Sprint(err)
}

func runCLI(t *testing.T, ns *harness.Namespace, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), harness.CLI(t), append(args, "--kubeconfig", harness.Kubeconfig(t), "-n", ns.Name)...).CombinedOutput()
	if err != nil {
		t.Fatalf("teardown %v: %v\n%s", args, err, output)
	}
	return string(output)
}
