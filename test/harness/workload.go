package harness

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Forever is the Linger of a workload that ignores SIGTERM.
const Forever = 24 * time.Hour

// workloadImage runs test/workload. Create and Apply resolve it.
const workloadImage = "ko://teardown/test/workload"

// KnativeService is the kind of a Knative Service.
var KnativeService = schema.GroupVersionKind{Group: "serving.knative.dev", Version: "v1", Kind: "Service"}

// Workload describes pods that run test/workload. They carry the label app=Name.
type Workload struct {
	Name string
	// Replicas defaults to 1.
	Replicas int32
	// Grace is the pod's own, in seconds, and defaults to 60.
	Grace int64
	// Linger is how long the process goes on after SIGTERM.
	Linger time.Duration
	// Labels and Annotations go on the pods.
	Labels, Annotations map[string]string
	Env                 map[string]string
	// Image and Args run another program.
	Image string
	Args  []string
}

// Selector selects the workload's pods.
func (w Workload) Selector() string { return "app=" + w.Name }

// Template is the pods' template.
func (w Workload) Template() corev1.PodTemplateSpec {
	labels, env := map[string]string{"app": w.Name}, map[string]string{"LINGER": w.Linger.String()}
	maps.Copy(labels, w.Labels)
	maps.Copy(env, w.Env)
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: maps.Clone(w.Annotations)},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(cmp.Or(w.Grace, 60)),
			// Without a volume to mount, a pod starts and goes sooner.
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "app", Image: cmp.Or(w.Image, workloadImage), Args: w.Args, Env: envVars(env),
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
			}},
		},
	}
}

func (w Workload) meta() metav1.ObjectMeta { return metav1.ObjectMeta{Name: w.Name} }

func (w Workload) replicas() *int32 { return new(cmp.Or(w.Replicas, 1)) }

func (w Workload) labelSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.Template().Labels["app"]}}
}

// Pod is one pod without an owner.
func (w Workload) Pod() *corev1.Pod {
	template := w.Template()
	template.Name = w.Name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// StatefulSet starts its pods all at once.
func (w Workload) StatefulSet() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: w.meta(), Spec: appsv1.StatefulSetSpec{
		Replicas: w.replicas(), Selector: w.labelSelector(), Template: w.Template(),
		ServiceName: w.Name, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

// Deployment is the workload as a Deployment.
func (w Workload) Deployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: w.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: w.replicas(), Selector: w.labelSelector(), Template: w.Template(),
	}}
}

// ReplicaSet is the workload as a ReplicaSet.
func (w Workload) ReplicaSet() *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: w.meta(), Spec: appsv1.ReplicaSetSpec{
		Replicas: w.replicas(), Selector: w.labelSelector(), Template: w.Template(),
	}}
}

// Job is the workload as a Job, which fails with its first pod.
func (w Workload) Job() *batchv1.Job {
	template := w.Template()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: w.meta(), Spec: batchv1.JobSpec{Parallelism: w.replicas(), BackoffLimit: new(int32(0)), Template: template}}
}

// KnativeService is cluster-local, and keeps Replicas pods unless Annotations set
// another scale. Grace becomes its timeoutSeconds, from which Knative takes the pods' grace.
func (w Workload) KnativeService() *Object {
	template := w.Template()
	scale := strconv.Itoa(int(*w.replicas()))
	template.Annotations = map[string]string{"autoscaling.knative.dev/min-scale": scale, "autoscaling.knative.dev/max-scale": scale}
	maps.Copy(template.Annotations, w.Annotations)
	container := template.Spec.Containers[0]
	container.Ports = nil

	var service struct {
		Spec struct {
			Template struct {
				Metadata metav1.ObjectMeta `json:"metadata"`
				Spec     struct {
					Containers     []corev1.Container `json:"containers"`
					TimeoutSeconds int64              `json:"timeoutSeconds"`
				} `json:"spec"`
			} `json:"template"`
		} `json:"spec"`
	}
	revision := &service.Spec.Template
	revision.Metadata = template.ObjectMeta
	revision.Spec.Containers = []corev1.Container{container}
	revision.Spec.TimeoutSeconds = *template.Spec.TerminationGracePeriodSeconds
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&service)
	if err != nil {
		panic(err) // Every field of the struct above converts.
	}

	object := &Object{Object: content}
	object.SetGroupVersionKind(KnativeService)
	object.SetName(w.Name)
	object.SetLabels(map[string]string{"networking.knative.dev/visibility": "cluster-local"})
	return object
}
