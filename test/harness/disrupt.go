package harness

import (
	"maps"
	"net"
	"slices"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Function is the installed function, in the hands of a test that may break it.
type Function struct{ t T }

// Disrupt gives the test the cluster to itself, and restores the install afterwards.
// It must be the first call of a test that is not parallel. It disrupts no cluster
// but the tests' own.
func Disrupt(t T) *Function {
	t.Helper()
	Need(t, Audit, Standalone)
	monopolize(t)
	ensureInstalled(t)
	markDisturbed(t)
	t.Cleanup(func() {
		stopStandIns() // No request is left for them to linger for.
		ensureInstalled(t)
	})
	return &Function{t}
}

// Install applies the manifest, undoes changes to the Deployment and waits until it is Ready.
func (f *Function) Install() {
	f.t.Helper()
	apply(f.t, appliedManifest(f.t))
}

// InstallWith installs the chart with other values, given as Helm's flags, and waits
// until it is Ready. What they add is removed when the test ends.
func (f *Function) InstallWith(flags ...string) {
	t := f.t
	t.Helper()
	rendered, err := run(lasting(t), "", "deploy/render.sh", append([]string{"standalone"}, flags...)...)
	Check(t, err)
	manifest, shipped := Manifest(t, rendered), Objects(t, appliedManifest(t))
	apply(t, manifest)
	system := systemNamespace(t)
	for _, object := range Objects(t, manifest) {
		if slices.ContainsFunc(shipped, func(o *Object) bool { return o.GetKind() == object.GetKind() && o.GetName() == object.GetName() }) {
			continue
		}
		t.Cleanup(func() { system.Delete(object) })
		if object.GetKind() == "DaemonSet" {
			system.Kubectl("rollout", "status", "--timeout="+Patience.String(), "daemonset", object.GetName())
		}
	}
}

func systemNamespace(t T) *Namespace {
	c := connect(t)
	return &Namespace{Name: SystemNamespace, Client: c.client, Dynamic: c.dynamic, t: t}
}

// AddServingKinds gives a cluster of simulated nodes Knative Serving's kinds, without
// its controllers, and restarts the function so that it knows them.
func (f *Function) AddServingKinds() {
	f.t.Helper()
	Check(f.t, clusterScript(lasting(f.t), "serving-crds"))
	f.Restart()
}

// Scale sets the number of replicas and waits until just that many exist, all Ready.
func (f *Function) Scale(replicas int32) {
	f.t.Helper()
	editFunction(f.t, func(spec *appsv1.DeploymentSpec) { spec.Replicas = &replicas })
}

// Restart rolls the function out anew, as an upgrade does.
func (f *Function) Restart() {
	f.t.Helper()
	editFunction(f.t, func(spec *appsv1.DeploymentSpec) {
		metav1.SetMetaDataAnnotation(&spec.Template.ObjectMeta, "kubectl.kubernetes.io/restartedAt", time.Now().Format(time.RFC3339Nano))
	})
}

// SetEnv rolls the function out with these variables.
func (f *Function) SetEnv(env map[string]string) {
	f.t.Helper()
	editFunction(f.t, func(spec *appsv1.DeploymentSpec) {
		container := &spec.Template.Spec.Containers[0]
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool {
			_, replaced := env[v.Name]
			return replaced
		})
		container.Env = append(container.Env, envVars(env)...)
	})
}

func envVars(env map[string]string) []corev1.EnvVar {
	var vars []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(env)) {
		vars = append(vars, corev1.EnvVar{Name: name, Value: env[name]})
	}
	return vars
}

// RunAsKnativeService swaps the Deployment for the Knative Service of deploy/knative.yaml.
// Nothing sends it events but the test.
func (f *Function) RunAsKnativeService() {
	t := f.t
	t.Helper()
	f.Scale(0)
	// Knative makes a Service of the same name.
	Kubectl(t, "--namespace", SystemNamespace, "delete", "--ignore-not-found", "service", functionName)
	objects := Objects(t, ShippedManifest(t, "knative.yaml"))
	system := systemNamespace(t)
	service := system.Create(objects[slices.IndexFunc(objects, func(o *Object) bool { return o.GroupVersionKind() == KnativeService })])
	t.Cleanup(func() {
		saveFunctionLog(t)
		system.Delete(service)
		// Left to Knative, its pod would take half a minute to go.
		Eventually(t, "the function's Knative Service to go", func() bool {
			pods := functionPods(t)
			for _, pod := range pods {
				if pod.DeletionTimestamp != nil {
					killProcesses(pod.UID)
				}
			}
			return len(pods) == 0 && len(system.List(corev1.SchemeGroupVersion.WithKind("Service"), "serving.knative.dev/route")) == 0
		})
	})
	system.WaitReady(service)
	waitForWebhook(t)
}

// WaitReady waits until every replica is Ready.
func (f *Function) WaitReady() {
	f.t.Helper()
	waitRolledOut(f.t)
}

// Signal sends a signal to the process of every replica.
func (f *Function) Signal(signal syscall.Signal) {
	f.t.Helper()
	for _, pid := range f.PIDs() {
		Check(f.t, syscall.Kill(pid, signal))
	}
}

// PIDs are the processes of the replicas. There is at least one.
func (f *Function) PIDs() []int {
	f.t.Helper()
	var pids []int
	Eventually(f.t, "a process of the function", func() bool {
		for _, process := range standIns() {
			pids = append(pids, process.PID)
		}
		for _, pod := range functionPods(f.t) {
			pids = append(pids, processesOf(pod.UID)...)
		}
		return len(pids) > 0
	})
	return pids
}

// Kill sends SIGKILL to every replica, and returns once the kubelet has noticed. The kubelet restarts
// a container at once the first time, and after 10 s or more from then on.
func (f *Function) Kill() {
	f.t.Helper()
	if connect(f.t).simulated {
		stopStandIns()
		replaceStandIns(f.t, waitRolledOut(f.t))
		return
	}
	want := f.exits() + len(functionPods(f.t))
	f.Signal(syscall.SIGKILL)
	Eventually(f.t, "the kubelet to notice the function's death", func() bool { return f.exits() >= want })
}

func (f *Function) exits() int {
	var exits int
	for _, pod := range functionPods(f.t) {
		for _, status := range pod.Status.ContainerStatuses {
			exits += int(status.RestartCount)
			if status.State.Running == nil {
				exits++
			}
		}
	}
	return exits
}

// URL is the address of one Ready replica.
func (f *Function) URL() string {
	f.t.Helper()
	return FunctionURL(f.t)
}

// URLs are the addresses of all Ready replicas.
func (f *Function) URLs() []string {
	f.t.Helper()
	return functionURLs(f.t)
}

// FunctionURL is the address of one Ready replica, for a test that holds a Namespace.
func FunctionURL(t T) string {
	t.Helper()
	return functionURLs(t)[0]
}

// Metrics has the metrics of each Ready replica, one after the other.
func (f *Function) Metrics() (pages string) {
	f.t.Helper()
	for _, url := range functionURLs(f.t) {
		pages += Get(f.t, url+"/metrics")
	}
	return pages
}

func functionURLs(t T) (urls []string) {
	t.Helper()
	Need(t, Audit)
	for _, process := range standIns() {
		urls = append(urls, process.URL)
	}
	if urls != nil {
		return urls
	}
	Eventually(t, "a Ready pod of the function", func() bool {
		for _, pod := range functionPods(t) {
			if isReady(&pod) {
				urls = append(urls, "http://"+net.JoinHostPort(pod.Status.PodIP, "8080"))
			}
		}
		return urls != nil
	})
	return urls
}

// RestartAPIServer kills the API server and waits until it is back.
func (f *Function) RestartAPIServer() {
	f.t.Helper()
	Check(f.t, clusterScript(lasting(f.t), "restart-apiserver"))
}
