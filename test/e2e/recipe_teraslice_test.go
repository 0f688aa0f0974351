//go:build e2e

package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// terasliceExecution is one run of a Teraslice job. The Job owns the rest.
type terasliceExecution struct {
	job, service        *harness.Object
	controller, workers []*harness.Pod
}

func createTeraslice(t *testing.T, ns *harness.Namespace, name, sliceTakes string) terasliceExecution {
	t.Helper()
	execution := "teraslice.terascope.io/exId=ex-" + name
	serviceLabels := labelled("app.kubernetes.io/name=teraslice,app.kubernetes.io/component=execution_controller," + execution)
	workload := func(prefix, component, part string) harness.Workload {
		podLabels := maps.Clone(serviceLabels)
		podLabels["app.kubernetes.io/component"], podLabels["teraslice.terascope.io/jobName"] = component, name
		return harness.Workload{
			Name: prefix + name, Image: standInImage, Args: []string{part}, Labels: podLabels,
			Env: map[string]string{"CONTROLLER": "svc-ts-exc-" + name + ":45680", "SLICE_TAKES": sliceTakes},
		}
	}
	template := workload("ts-exc-", "execution_controller", "teraslice-controller").Template()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	e := terasliceExecution{job: ns.Create(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "ts-exc-" + name}, Spec: batchv1.JobSpec{Template: template}})}
	owners := []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: e.job.GetName(), UID: e.job.GetUID()}}

	e.service = ns.Create(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "svc-ts-exc-" + name, Labels: serviceLabels, OwnerReferences: owners},
		Spec:       corev1.ServiceSpec{Selector: serviceLabels, Ports: []corev1.ServicePort{{Port: 45680}}},
	})
	deployment := workload("ts-wkr-", "worker", "teraslice-worker").Deployment()
	deployment.OwnerReferences = owners
	ns.Create(deployment)
	e.controller, e.workers = ns.WaitPods("app=ts-exc-"+name, 1), ns.WaitPods("app=ts-wkr-"+name, 1)
	awaitNote(t, "connected", e.workers...)
	return e
}

func TestRecipeTeraslice(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Apply(documented(t, "recipes/teraslice.md", "recipes:"))
	ns.Apply(documented(t, "recipes/teraslice.md", "name: reindex"))
	ingest, reindex := createTeraslice(t, ns, "ingest", "3s"), createTeraslice(t, ns, "reindex", "1h")
	awaitFinalizer(t, ns, config.KeepFinalizer, ingest.service, reindex.service)

	ns.Delete(ingest.job)
	mustOutlive(t, ns, ingest.service, slices.Concat(ingest.workers, ingest.controller)...)
	ns.MustGoInOrder(ingest.workers, ingest.controller)
	mustNote(t, ingest.workers, "slice-done", "slice-reported")
	mustHaveNoReplacement(t, ns, "app=ts-wkr-ingest", ingest.workers)
	ns.MustSurvive(slices.Concat(reindex.workers, reindex.controller)...)
	mustBeUntouched(t, ns, reindex.service)

	// This job has a grace of its own, which is too short for its slice.
	ns.Delete(reindex.job)
	ns.MustGoInOrder(reindex.workers, reindex.controller)
	ns.MustBeDeletedBy(harness.FunctionUser, 2, reindex.workers...)
	mustNeverNote(t, "slice-done", reindex.workers...)
}

func TestWithoutRecipeTerasliceCannotReportItsSlice(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ingest := createTeraslice(t, ns, "ingest", "10s")

	ns.Delete(ingest.job)
	ns.WaitGone(ingest.service)
	ns.WaitDead(ingest.controller...)
	awaitNote(t, "slice-done", ingest.workers...)
	harness.Consistently(t, 2*time.Second, "the worker waits in vain to report", ingest.workers[0].Alive)
	mustNeverNote(t, "slice-reported", ingest.workers...)
}
