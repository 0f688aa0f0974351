//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/test/harness"
)

// systemPatience is how long real software may take to start or stop on a busy machine.
const systemPatience = 4 * time.Minute

// system is real software in a test's namespace. Its manifest is in testdata/systems, and its rule in docs/examples.
type system struct {
	*harness.Namespace
	t    *testing.T
	name string
	// ruled is false in a control run.
	ruled bool
	// programs maps paths in each container to the node's, since the node has no image of the software.
	programs map[string]string
	// volumes has a folder for each pod, which outlasts it as a claim would.
	volumes string
}

// withRuleAndWithout runs a story under the example's rule, and as a control on stock Kubernetes.
func withRuleAndWithout(t *testing.T, story func(t *testing.T, ruled bool)) {
	t.Helper()
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	for name, ruled := range map[string]bool{"rule": true, "stock": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, ruled)
		})
	}
}

func newSystem(t *testing.T, name string, ruled bool, programs map[string]string) *system {
	t.Helper()
	// The folder comes first, so that it is removed after the pods that write to it.
	s := &system{t: t, name: name, ruled: ruled, programs: programs, volumes: t.TempDir()}
	harness.Check(t, os.Chmod(s.volumes, 0o777))
	if !ruled {
		s.Namespace = harness.NewNamespace(t, config.Off, nil)
		return s
	}
	s.Namespace = harness.NewNamespace(t, config.Enforce, nil)
	rule := readFile(t, "docs", "examples", name+".yaml")
	s.Apply(rule)
	if strings.Contains(rule, "exec:") {
		grantExec(s.Namespace)
	}
	return s
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), filepath.Join(path...)))
	harness.Check(t, err)
	return string(text)
}

// grantExec runs the command that the function's Event gives.
func grantExec(ns *harness.Namespace) {
	ns.Kubectl(strings.Fields(hook.GrantExec(harness.SystemNamespace, ns.Name))[1:]...)
}

// install creates the manifest's objects, or with kinds, only those.
func (s *system) install(kinds ...string) {
	s.t.Helper()
	for _, object := range harness.Objects(s.t, readFile(s.t, "test", "e2e", "testdata", "systems", s.name+".yaml")) {
		switch {
		case len(kinds) > 0 && !slices.Contains(kinds, object.GetKind()):
		case object.GetKind() == "StatefulSet":
			var set appsv1.StatefulSet
			harness.Check(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set))
			s.furnish(&set.Spec.Template.Spec)
			s.Create(&set)
		default:
			s.Create(object)
		}
	}
}

// furnish gives a pod what an image and a volume claim would, and the variables that name it.
func (s *system) furnish(pod *corev1.PodSpec) {
	fromNode := func(name, path string) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	container := &pod.Containers[0]
	container.Image = standInImage
	container.Env = append([]corev1.EnvVar{
		{Name: "PATH", Value: "/usr/bin"},
		field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace"), field("POD_IP", "status.podIP"),
	}, container.Env...)
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "tmp"})
	pod.EnableServiceLinks = new(false)
	fromNode("data", s.volumes)
	for inside, onNode := range s.programs {
		name := fmt.Sprint("node-", len(pod.Volumes))
		fromNode(name, onNode)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: inside, ReadOnly: true})
	}
}

// members waits until a StatefulSet has settled with this many pods.
func (s *system) members(set string, count int) []*harness.Pod {
	s.t.Helper()
	harness.EventuallyWithin(s.t, systemPatience, fmt.Sprintf("%s to have %d Ready pods of its latest revision", set, count), func() bool {
		current, err := s.Client.AppsV1().StatefulSets(s.Name).Get(s.t.Context(), set, metav1.GetOptions{})
		harness.Check(s.t, err)
		s.mustNotCrashLoop(set)
		time.Sleep(250 * time.Millisecond)
		status, want := current.Status, int32(count)
		return status.ObservedGeneration == current.Generation && status.Replicas == want && status.ReadyReplicas == want && status.UpdatedReplicas == want
	})
	pods := s.WaitPods("app="+set, count)
	s.t.Cleanup(func() {
		for _, pod := range pods {
			if log := pod.Log(); s.t.Failed() {
				s.t.Logf("the end of the log of %s:\n%s", pod.Name, log[max(0, len(log)-3000):])
			}
		}
	})
	return pods
}

func (s *system) mustNotCrashLoop(set string) {
	s.t.Helper()
	pods, err := s.Client.CoreV1().Pods(s.Name).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + set})
	harness.Check(s.t, err)
	for _, pod := range pods.Items {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 1 }) {
			s.t.Fatalf("%s keeps crashing:\n%s", pod.Name, s.Kubectl("logs", pod.Name, "--previous", "--tail=30"))
		}
	}
}

// scaleIn returns the pods that stay, once the others are dead.
func (s *system) scaleIn(set string, pods []*harness.Pod, replicas int) []*harness.Pod {
	s.t.Helper()
	s.Kubectl("scale", "statefulset", set, fmt.Sprint("--replicas=", replicas))
	s.awaitDeath(pods[replicas:]...)
	s.MustSurvive(pods[:replicas]...)
	return pods[:replicas]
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
		} else if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			harness.Check(s.t, err)
		}
		return !apierrors.IsTooManyRequests(err)
	})
	s.awaitDeath(pod)
}

// expect requires that something is true under the rule, and false in the control run.
func (s *system) expect(what string, is bool) {
	s.t.Helper()
	if is != s.ruled {
		s.t.Errorf("%s: %t, want %t", what, is, s.ruled)
	}
}

// client writes numbered keys without a pause, and remembers which were acknowledged.
type client struct {
	t    *testing.T
	stop func()

	mu           sync.Mutex
	acknowledged []string
	last         time.Time
	longestGap   time.Duration
}

func startClient(t *testing.T, write func(ctx context.Context, key string) error) *client {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &client{t: t, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(c.stop)
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if key := fmt.Sprint("key-", i); write(ctx, key) == nil {
				c.acknowledge(key)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	c.awaitWrite()
	return c
}

func (c *client) acknowledge(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.last.IsZero() {
		c.longestGap = max(c.longestGap, time.Since(c.last))
	}
	c.acknowledged, c.last = append(c.acknowledged, key), time.Now()
}

// awaitWrite waits until one more write has been acknowledged.
func (c *client) awaitWrite() {
	c.t.Helper()
	since := time.Now()
	harness.Eventually(c.t, "a write to be acknowledged", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.last.After(since)
	})
}

// lost counts the acknowledged keys that are not among the stored ones. Stop the client before reading those.
func (c *client) lost(stored []string) int {
	c.t.Helper()
	lost := slices.DeleteFunc(slices.Clone(c.acknowledged), func(key string) bool { return slices.Contains(stored, key) })
	c.t.Logf("%d of %d acknowledged writes were lost; the longest wait between two was %v",
		len(lost), len(c.acknowledged), c.longestGap.Round(100*time.Millisecond))
	return len(lost)
}

// api is the URL of an HTTP API.
type api string

func apiOf(pod *harness.Pod, port string) api { return api("http://" + net.JoinHostPort(pod.IP, port)) }

// call sends a JSON body, and decodes a 2xx reply unless reply is nil.
func (a api) call(ctx context.Context, method, path, body string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, string(a)+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(text))
	case reply == nil:
		return nil
	}
	return json.Unmarshal(text, reply)
}

// must makes a call until it succeeds.
func (a api) must(t *testing.T, method, path, body string, reply any) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(250 * time.Millisecond) {
		err := a.call(t.Context(), method, path, body, reply)
		if err == nil || time.Now().After(deadline) {
			harness.Check(t, err)
			return
		}
	}
}
