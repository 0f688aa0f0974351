//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"teardown/config"
	"teardown/test/harness"
)

const (
	// systemPatience is how long real software may take to start or stop on a busy machine.
	systemPatience = 5 * time.Minute
	// systemPassword is the one in the manifests.
	systemPassword = "s3cret"
)

// system is real software in a test's namespace.
type system struct {
	*harness.Namespace
	software
	t *testing.T
	// ruled is false on stock Kubernetes.
	ruled bool
	set   *appsv1.StatefulSet
	// volumes has a folder for each pod, which outlasts it as a claim would.
	volumes string
}

func newSystem(t *testing.T, software software, ruled bool) *system {
	t.Helper()
	// The folder comes first, so that it is removed after the pods that write to it.
	s := &system{t: t, software: software, ruled: ruled, set: &appsv1.StatefulSet{}, volumes: t.TempDir()}
	harness.Check(t, os.Chmod(s.volumes, 0o777))
	s.Namespace = harness.NewNamespace(t, map[bool]config.Mode{true: config.Enforce, false: config.Off}[ruled], nil)
	for _, object := range harness.Objects(t, s.manifest()) {
		if object.GetKind() != "StatefulSet" {
			s.Create(object)
			continue
		}
		harness.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, s.set))
		s.furnish()
		s.Create(s.set.DeepCopy())
	}
	if ruled {
		s.awaitReady()
		s.followSuggestion()
	}
	return s
}

func (s *system) manifest() string {
	s.t.Helper()
	name, parallel := strings.CutSuffix(s.name, "-parallel")
	manifest, err := os.ReadFile(filepath.Join("testdata", "systems", name+".yaml"))
	harness.Check(s.t, err)
	if parallel {
		return strings.Replace(string(manifest), string(appsv1.OrderedReadyPodManagement), string(appsv1.ParallelPodManagement), 1)
	}
	return string(manifest)
}

// followSuggestion applies what `teardown suggest` prints for the manifest, and pastes its commands into a shell.
func (s *system) followSuggestion() {
	s.t.Helper()
	var advice strings.Builder
	suggest := exec.CommandContext(s.t.Context(), harness.CLI(s.t), "suggest", "-n", s.Name, "-f", "-")
	suggest.Stdin, suggest.Stderr = strings.NewReader(s.manifest()), &advice
	rule, err := suggest.Output()
	if err != nil {
		s.t.Fatalf("%v: %s", err, &advice)
	}
	s.Apply(string(rule))
	_, commands, _ := strings.Cut(advice.String(), "Left to do:\n")
	shell := exec.CommandContext(s.t.Context(), "sh", "-ec", commands)
	shell.Env = append(os.Environ(), "KUBECONFIG="+harness.Kubeconfig(s.t))
	if out, err := shell.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v: %s", commands, err, out)
	}
}

func (s *system) programs() string { return filepath.Join(os.Getenv("CLUSTER_CACHE"), s.folder) }

// furnish lends the pods the node's programs in place of an image, and a folder in place of the claim "data".
func (s *system) furnish() {
	pod := &s.set.Spec.Template.Spec
	s.set.Spec.VolumeClaimTemplates, pod.EnableServiceLinks = nil, new(false)
	fromNode := func(name, path string) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	fromNode("data", s.volumes)
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "tmp"})
	mounts := []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}
	for i, path := range []string{s.programs(), "/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd"} {
		if _, err := os.Stat(path); err == nil {
			fromNode(fmt.Sprint("node-", i), path)
			mounts = append(mounts, corev1.VolumeMount{Name: fmt.Sprint("node-", i), MountPath: path, ReadOnly: true})
		}
	}
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	for i := range pod.Containers {
		container := &pod.Containers[i]
		container.Image = standInImage
		container.Env = append([]corev1.EnvVar{
			{Name: "PROGRAMS", Value: s.programs()}, {Name: "PATH", Value: "$(PROGRAMS):$(PROGRAMS)/bin:/usr/bin"},
			field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace"), field("POD_IP", "status.podIP"),
		}, container.Env...)
		if data := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "data" }); data >= 0 {
			container.VolumeMounts[data].SubPathExpr = "$(POD_NAME)"
		}
		container.VolumeMounts = append(container.VolumeMounts, mounts...)
	}
}

func (s *system) host(ordinal int) string {
	return fmt.Sprintf("%s-%d.%s.%s.svc.cluster.local", s.set.Name, ordinal, s.set.Spec.ServiceName, s.Name)
}

// awaitReady returns the pods, once all are Ready and of the latest revision.
func (s *system) awaitReady() []*harness.Pod {
	s.t.Helper()
	selector, want := labels.FormatLabels(s.set.Spec.Selector.MatchLabels), *s.set.Spec.Replicas
	harness.EventuallyWithin(s.t, systemPatience, "the pods to be Ready", func() bool {
		time.Sleep(250 * time.Millisecond)
		s.mustNotCrashLoop(selector)
		current, err := s.Client.AppsV1().StatefulSets(s.Name).Get(s.t.Context(), s.set.Name, metav1.GetOptions{})
		harness.Check(s.t, err)
		status := current.Status
		return status.ObservedGeneration == current.Generation && status.Replicas == want && status.ReadyReplicas == want && status.UpdatedReplicas == want
	})
	return s.WaitPods(selector, int(want))
}

func (s *system) mustNotCrashLoop(selector string) {
	s.t.Helper()
	pods, err := s.Client.CoreV1().Pods(s.Name).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	harness.Check(s.t, err)
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 1 {
				s.t.Fatalf("%s keeps crashing:\n%s", pod.Name, s.Kubectl("logs", pod.Name, "-c", container.Name, "--tail=30"))
			}
		}
	}
}

func (s *system) replaced(pods ...*harness.Pod) []*harness.Pod {
	s.t.Helper()
	s.awaitDeath(harness.Reversed(pods)...)
	s.awaitReady()
	return pods
}

func (s *system) scale(replicas int, surplus []*harness.Pod) {
	s.t.Helper()
	s.Kubectl("scale", "statefulset", s.set.Name, fmt.Sprint("--replicas=", replicas))
	s.awaitDeath(harness.Reversed(surplus)...)
}

func (s *system) awaitDeath(pods ...*harness.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		harness.EventuallyWithin(s.t, systemPatience, pod.Name+" to die and go", func() bool { return !pod.Alive() && pod.Gone() })
	}
}

// evict asks again after each 429, as kubectl drain does.
func (s *system) evict(pod *harness.Pod) {
	s.t.Helper()
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Name: pod.Name, Namespace: s.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	harness.EventuallyWithin(s.t, systemPatience, "the eviction of "+pod.Name, func() bool {
		err := s.Client.CoreV1().Pods(s.Name).EvictV1(s.t.Context(), eviction)
		if apierrors.IsTooManyRequests(err) {
			time.Sleep(time.Second)
			return false
		}
		harness.Check(s.t, err)
		return true
	})
}

// retry returns the last error if the call does not succeed in time.
func (s *system) retry(patience time.Duration, call func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(s.t.Context(), 20*time.Second)
		err := call(ctx)
		if cancel(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
