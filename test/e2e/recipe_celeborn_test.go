//go:build e2e

package e2e

import (
	"encoding/base64"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

func celebornLabels(role string) map[string]string {
	return labelled("app.kubernetes.io/name=celeborn,app.kubernetes.io/instance=celeborn,app.kubernetes.io/role=" + role)
}

// celebornWorkers have shuffles that take longer than their own grace.
func celebornWorkers(replicas int32, env map[string]string) *appsv1.StatefulSet {
	workload := harness.Workload{
		Name: "celeborn-worker", Replicas: replicas, Grace: 2, Labels: celebornLabels("worker"),
		Image: standInImage, Args: []string{"celeborn-worker"}, Env: map[string]string{"SHUFFLES_TAKE": "3s"},
	}
	maps.Copy(workload.Env, env)
	set := workload.StatefulSet()
	set.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: 9096}}
	return set
}

// secureCeleborn returns the workers' settings for TLS and authentication, and the CA.
func secureCeleborn(t *testing.T, authorization string) (env map[string]string, ca string) {
	t.Helper()
	certificate, key := serverCertificate(t, "celeborn-worker-svc")
	return map[string]string{"TLS_CERT": certificate, "TLS_KEY": key, "ADMINISTRATOR": authorization}, certificate
}

// celebornRelease is what Celeborn's chart installs, in the order in which Helm removes it.
type celebornRelease struct {
	objects          []*harness.Object
	masters, workers []*harness.Pod
}

func createCeleborn(t *testing.T, ns *harness.Namespace, env map[string]string) celebornRelease {
	t.Helper()
	masters := harness.Workload{Name: "celeborn-master", Labels: celebornLabels("master")}.StatefulSet()
	masters.Spec.ServiceName = "celeborn-master-svc"
	workerEnv := map[string]string{"MASTER": net.JoinHostPort("celeborn-master-0.celeborn-master-svc", "8080")}
	maps.Copy(workerEnv, env)
	release := celebornRelease{objects: []*harness.Object{
		ns.Create(headlessService("celeborn-master-svc", celebornLabels("master"))),
		ns.Create(masters),
		ns.Create(celebornWorkers(1, workerEnv)),
	}}
	release.masters, release.workers = ns.WaitPods("app=celeborn-master", 1), ns.WaitPods("app=celeborn-worker", 1)
	awaitNote(t, "start", release.workers...)
	return release
}

func (r celebornRelease) uninstall(ns *harness.Namespace) {
	for _, object := range r.objects {
		ns.Delete(object)
	}
}

func (r celebornRelease) mustDecommission(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	mustOutlive(t, ns, r.objects[0], slices.Concat(r.workers, r.masters)...)
	ns.MustGoInOrder(r.workers, r.masters)
	mustNote(t, r.workers, "exit-call", "decommissioned")
	ns.MustBeDeletedBy(harness.FunctionUser, 6*3600+600, r.workers...)
}

func TestRecipeCeleborn(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, nil)
	ns.Apply(documented(t, "recipes/celeborn.md", "recipes:"))
	claim := createCustom(t, ns, `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-celeborn-worker-0, labels: {app.kubernetes.io/name: celeborn}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}`)
	release := createCeleborn(t, ns, nil)
	awaitFinalizer(t, ns, config.KeepFinalizer, release.objects[0])

	release.uninstall(ns)
	release.mustDecommission(t, ns)
	mustBeUntouched(t, ns, claim)
}

// celebornSecret has the limits that the manual gives.
func celebornSecret(keys map[string]string) *corev1.Secret {
	keys["celeborn.ports"], keys["celeborn.paths"] = "9096", "/api/v1/workers, /api/v1/workers/exit"
	return hookSecret(keys)
}

func TestRecipeCelebornWithTLSAndAuthentication(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, nil)
	ns.Apply(documented(t, "recipes/celeborn.md", "scheme: https"))
	env, ca := secureCeleborn(t, "Basic "+base64.StdEncoding.EncodeToString([]byte("admin:right")))
	otherCA, _ := serverCertificate(t, "celeborn-worker-svc")
	secret := ns.Create(celebornSecret(map[string]string{"ca.crt": otherCA, "celeborn.token": "token"}))
	release := createCeleborn(t, ns, env)
	awaitFinalizer(t, ns, config.KeepFinalizer, release.objects[0])

	release.uninstall(ns)
	for _, mistake := range []struct {
		cause string
		mend  map[string]string
	}{
		{"unknown authority", map[string]string{"ca.crt": ca, "celeborn.token": "token"}},
		{"401", map[string]string{"ca.crt": ca, "celeborn.username": "admin", "celeborn.password": "wrong"}},
		{"403", map[string]string{"ca.crt": ca, "celeborn.username": "admin", "celeborn.password": "right"}},
	} {
		ns.WaitEvent("HookFailed", "celeborn-worker-0", mistake.cause)
		ns.MustSurvive(slices.Concat(release.workers, release.masters)...)
		ns.Delete(secret)
		secret = ns.Create(celebornSecret(mistake.mend))
	}
	release.mustDecommission(t, ns)
}

func TestWithoutRecipeCelebornLosesItsShuffles(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, nil)
	release := createCeleborn(t, ns, nil)
	release.uninstall(ns)
	mustNote(t, release.workers, "shuffles-lost", "exit")
}

func TestCelebornWithPrestop(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	const secured = "scheme: https, serverName: celeborn-worker-svc, credentials: celeborn, "
	for name, fields := range map[string]string{"plain": "", "secured": secured} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, config.Enforce, nil)
			allowPrestop(ns, "celeborn-worker")
			var env map[string]string
			policy := documented(t, "recipes/celeborn.md", "recipes:")
			if fields != "" {
				var ca string
				policy = documented(t, "recipes/celeborn.md", "scheme: https")
				env, ca = secureCeleborn(t, "Bearer token")
				ns.Create(celebornSecret(map[string]string{"ca.crt": ca, "celeborn.token": "token"}))
			}
			ns.Apply(policy)
			set := withPrestop(t, celebornWorkers(2, env))
			command := strings.ReplaceAll(documented(t, "recipes/celeborn.md", "--on-restart"), "port:", fields+"port:")
			harness.Check(t, yaml.Unmarshal([]byte(command), &set.Spec.Template.Spec.Containers[0].Lifecycle.PreStop.Exec.Command))
			owner := ns.Create(set)
			workers := ns.WaitPods("app=celeborn-worker", 2)
			awaitNote(t, "start", workers...)

			ns.Patch(owner, `{"spec":{"replicas":1}}`)
			mustNote(t, workers[1:], "exit-call", "decommissioned")
			ns.MustSurvive(workers[0])

			ns.Kubectl("rollout", "restart", "statefulset/celeborn-worker")
			mustNote(t, workers[:1], "exit-call", "shuffles-saved")
			mustNeverNote(t, "repeated-call", workers...)

			workers = ns.WaitPods("app=celeborn-worker", 1)
			awaitNote(t, "start", workers...)
			ns.Patch(owner, `{"spec":{"replicas":0}}`)
			mustNote(t, workers, "exit-call", "decommissioned")
			ns.WaitDead(workers...)
			ns.Patch(owner, `{"spec":{"replicas":1}}`)

			// Now both the function and prestop call the worker.
			workers = ns.WaitPods("app=celeborn-worker", 1)
			awaitNote(t, "start", workers...)
			ns.Delete(owner)
			ns.WaitEvent("Drained", workers[0].Name)
			mustNote(t, workers, "exit-call", "repeated-call", "decommissioned")
			if log := workers[0].Log(); !strings.Contains(log, "has drained") {
				t.Errorf("prestop's second call did not succeed:\n%s", log)
			}
		})
	}
}

func TestRecipeCelebornFullTellsEachStopApart(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Apply(strings.Replace(documented(t, "recipes/celeborn.md", "recipes:"), "recipes: celeborn", "recipes: celeborn-full", 1))
	owner := ns.Create(celebornWorkers(2, nil))
	workers := ns.WaitPods("app=celeborn-worker", 2)
	awaitNote(t, "start", workers...)

	ns.Patch(owner, `{"spec":{"replicas":1}}`)
	mustNote(t, workers[1:], "exit-call", "decommissioned")
	ns.MustSurvive(workers[0])

	ns.Kubectl("rollout", "restart", "statefulset/celeborn-worker")
	mustNote(t, workers[:1], "exit-call", "shuffles-saved")
	mustNeverNote(t, "repeated-call", workers...)

	workers = ns.WaitPods("app=celeborn-worker", 1)
	awaitNote(t, "start", workers...)
	ns.Patch(owner, `{"spec":{"replicas":0}}`)
	mustNote(t, workers, "exit-call", "decommissioned")
	ns.WaitDead(workers...)
	ns.Patch(owner, `{"spec":{"replicas":1}}`)

	workers = ns.WaitPods("app=celeborn-worker", 1)
	awaitNote(t, "start", workers...)
	ns.Delete(owner)
	mustNote(t, workers, "exit-call", "decommissioned")
}
