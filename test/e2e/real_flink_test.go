//go:build e2e && recipes

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

const flinkConfig = `
jobmanager.rpc.address: wc.NAMESPACE
jobmanager.memory.process.size: 1g
taskmanager.memory.process.size: 1200m
blob.server.port: 6124
taskmanager.rpc.port: 6122
parallelism.default: 2
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 1000
kubernetes.cluster-id: wc
kubernetes.namespace: NAMESPACE
kubernetes.container.image.ref: IMAGE
kubernetes.entry.path: /usr/bin/env
kubernetes.taskmanager.cpu.amount: 0.1
kubernetes.taskmanager.cpu.limit-factor: 20
kubernetes.pod-template-file.taskmanager: /opt/flink/pod-template/taskmanager-pod-template.yaml
env.java.opts.all: -XX:TieredStopAtLevel=1 --add-opens=java.base/java.util=ALL-UNNAMED --add-opens=java.base/java.lang=ALL-UNNAMED
`

const flinkLogConfig = `
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss.SSS} %p %m%n%ex{4}
`

// flinkTrouble is what a JobManager logs when it takes a teardown for a failure.
var flinkTrouble = regexp.MustCompile(`The TaskExecutor is shutting down|to FAILED|to RESTARTING|Requesting new worker|Worker \S+ is terminated|Could not create pod`)

// TestRealFlink deletes a running Flink job's cluster, and reports what its JobManager makes of it.
func TestRealFlink(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	for _, mode := range []string{flinkNative, flinkStandalone} {
		t.Run(mode+"/stock", func(t *testing.T) {
			ns := harness.NewNamespace(t, config.Off, nil)
			jobManager, taskManagers, _ := deleteRealFlink(t, ns, mode)
			if taskManagers[0].Deletion().At.After(jobManager[0].Died()) {
				t.Error("the JobManager went first even without the recipe")
			}
		})
		t.Run(mode+"/recipe", func(t *testing.T) {
			ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRecipes: "flink"})
			jobManager, taskManagers, trouble := deleteRealFlink(t, ns, mode)
			ns.MustGoInOrder(jobManager, taskManagers)
			if trouble > 0 {
				t.Error("the JobManager took the teardown for a failure")
			}
			mustHaveNoReplacement(t, ns, "component=taskmanager", taskManagers)
		})
	}
}

func deleteRealFlink(t *testing.T, ns *harness.Namespace, mode string) (jobManager, taskManagers []*harness.Pod, trouble int) {
	t.Helper()
	root := createRealFlink(t, ns, mode)
	jobManager = ns.WaitPods("component=jobmanager", 1)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the JobManager's whole log:\n%s", jobManager[0].Log())
		}
	})
	harness.EventuallyWithin(t, 4*time.Minute, "both tasks to run", func() bool {
		log := jobManager[0].Log()
		if !jobManager[0].Alive() || strings.Contains(log, " ERROR ") {
			t.Fatal("the JobManager failed to start the job")
		}
		return strings.Count(log, "from INITIALIZING to RUNNING") >= 2
	})
	taskManagers = ns.WaitPods("component=taskmanager", 2)

	before := len(jobManager[0].Log())
	deleted := ns.Delete(root)
	ns.WaitDead(jobManager...)
	ns.WaitDead(taskManagers...)
	var report strings.Builder
	for line := range strings.Lines(jobManager[0].Log()[before:]) {
		mark := " "
		if flinkTrouble.MatchString(line) {
			mark = "!"
			trouble++
		}
		fmt.Fprintf(&report, "%s %.180s\n", mark, strings.TrimSpace(line))
	}
	t.Logf("deleted at %s; the JobManager was dead after %v, with %d lines of trouble (!):\n%s",
		deleted.UTC().Format("15:04:05.000"), jobManager[0].Died().Sub(deleted).Round(100*time.Millisecond), trouble, &report)
	return jobManager, taskManagers, trouble
}

func createRealFlink(t *testing.T, ns *harness.Namespace, mode string) (root *harness.Object) {
	t.Helper()
	taskManagerTemplate, err := yaml.Marshal(corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Spec: flinkPod(t)})
	harness.Check(t, err)
	ns.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "flink-config-wc"}, Data: map[string]string{
		"config.yaml":                   strings.NewReplacer("NAMESPACE", ns.Name, "IMAGE", standInImage).Replace(flinkConfig),
		"log4j-console.properties":      flinkLogConfig,
		"taskmanager-pod-template.yaml": string(taskManagerTemplate),
	}})
	ns.Create(headlessService("wc", labelled("app=wc,component=jobmanager")))
	create := func(component string, replicas int32, command string, owners ...metav1.OwnerReference) *harness.Object {
		deployment := flinkDeployment(flinkWorkload("wc", mode, component, 0), owners...)
		pod := flinkPod(t)
		pod.Containers[0].Command = strings.Fields(command)
		for _, dir := range []string{"conf", "pod-template"} {
			pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "config", MountPath: "/opt/flink/" + dir})
		}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "flink-config-wc"}},
		}})
		deployment.Spec.Replicas, deployment.Spec.Template.Spec = &replicas, pod
		return ns.Create(deployment)
	}
	if mode == flinkNative {
		ns.Kubectl("create", "role", "flink", "--verb=get,list,watch,create,delete", "--resource=pods,configmaps,services,deployments.apps")
		ns.Kubectl("create", "rolebinding", "flink", "--role=flink", "--serviceaccount="+ns.Name+":default")
		return create("jobmanager", 1, "kubernetes-jobmanager.sh kubernetes-application -Dpipeline.jars=local:///opt/flink/usrlib/endless.jar")
	}
	root = createFlinkDeployment(t, ns)
	create("jobmanager", 1, "standalone-job.sh start-foreground --job-classname Endless", harness.OwnerRef(root))
	create("taskmanager", 2, "taskmanager.sh start-foreground", harness.OwnerRef(root))
	return root
}

// flinkPod borrows Flink, Java and a shell from the node, which has no image of them.
func flinkPod(t *testing.T) corev1.PodSpec {
	t.Helper()
	flink := os.Getenv("FLINK_HOME")
	java, err := exec.LookPath("java")
	if flink == "" || err != nil {
		t.Fatal("this test needs Flink and Java; run `make test-flink`")
	}
	java, err = filepath.EvalSymlinks(java)
	harness.Check(t, err)
	javaHome := filepath.Dir(filepath.Dir(java))
	container := corev1.Container{
		Name: "flink-main-container", Image: standInImage,
		Env: []corev1.EnvVar{
			{Name: "PATH", Value: "/opt/flink/bin:/usr/bin:/bin"}, {Name: "JAVA_HOME", Value: javaHome}, {Name: "FLINK_LOG_DIR", Value: "/tmp"},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
	}
	volumes := []corev1.Volume{{Name: "tmp"}}
	borrow := func(from, to string) {
		name := fmt.Sprint("node-", len(volumes))
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: from}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: to, ReadOnly: true})
	}
	for _, pattern := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/java*", javaHome} {
		dirs, _ := filepath.Glob(pattern) // fails only on a bad pattern
		for _, dir := range dirs {
			borrow(dir, dir)
		}
	}
	for _, dir := range []string{"bin", "lib", "usrlib"} {
		borrow(filepath.Join(flink, dir), "/opt/flink/"+dir)
	}
	return corev1.PodSpec{Containers: []corev1.Container{container}, Volumes: volumes}
}
