package suggest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"teardown/internal/ownership"
)

// fit is a system's rule for one workload.
type fit struct {
	*workload
	system    *system
	container corev1.Container
	port      corev1.ContainerPort
	namespace string
	// others are all the workloads that were read.
	others []*workload

	body       string
	notes      []string
	secretKeys []string
}

// functions are what a template can use.
func (f *fit) functions() template.FuncMap {
	return template.FuncMap{
		"decline": f.decline, "say": f.say, "secret": f.secret, "fromPod": f.fromPod,
		"container": f.containerName, "port": f.portName, "portNumber": f.portNumber, "sidecarPort": f.sidecarPort,
		"restarts": f.restarts, "rollsOut": f.rollsOut, "startsTogether": f.startsTogether, "volume": f.volume,
		"variable": f.variable, "password": f.password, "has": f.has, "preStop": f.preStop, "hook": f.hook,
	}
}

// declinedError is a template's reason to write no rule.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// decline ends the template without a rule.
func (f *fit) decline(why string) (string, error) { return "", declinedError(why) }

// say tells the user something about this workload.
func (f *fit) say(text string) string {
	f.notes = append(f.notes, fmt.Sprintf("%s: %s", f.workload, text))
	return ""
}

// secret asks for a key in the hooks' Secret. The value is shell, and is put in double quotes.
func (f *fit) secret(key, value string) string {
	f.secretKeys = append(f.secretKeys, fmt.Sprintf(`--from-literal=%s.%s="%s"`, f.Name, key, value))
	return ""
}

// fromPod is shell for what a command prints in the workload's container.
func (f *fit) fromPod(command string) string {
	return fmt.Sprintf("$(kubectl exec -n %s statefulset/%s -c %s -- %s)", f.namespace, f.Name, f.container.Name, command)
}

// containerName is the name of the system's container.
func (f *fit) containerName() string { return f.container.Name }

// portName is the name of the system's port, or else its number.
func (f *fit) portName() string { return cmp.Or(f.port.Name, f.portNumber()) }

// portNumber is the number of the system's port.
func (f *fit) portNumber() string { return strconv.Itoa(int(f.port.ContainerPort)) }

// sidecarPort is the number of a port of any container of the pod, or 0.
func (f *fit) sidecarPort(namesOrNumbers ...string) int32 {
	for _, container := range f.containers() {
		if port, declared := findPort(container, namesOrNumbers); declared {
			return port.ContainerPort
		}
	}
	return 0
}

// restarts lists the reasons for which a pod comes back.
func (f *fit) restarts() string {
	if f.rollsOut() {
		return "rollout, eviction"
	}
	return "eviction"
}

// rollsOut is false for an OnDelete set, whose pods no controller replaces.
func (f *fit) rollsOut() bool {
	return f.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

// startsTogether is true for a set whose pods do not wait for the one before.
func (f *fit) startsTogether() bool {
	return f.Spec.PodManagementPolicy == appsv1.ParallelPodManagement
}

// volume is where the container mounts its first volume claim, or "".
func (f *fit) volume() string {
	for _, mount := range f.container.VolumeMounts {
		if slices.ContainsFunc(f.Spec.VolumeClaimTemplates, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == mount.Name }) {
			return mount.MountPath
		}
	}
	return ""
}

// variable is the first of these names that the container has in its environment, or "".
func (f *fit) variable(names ...string) string {
	for _, name := range names {
		if slices.ContainsFunc(f.container.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
			return name
		}
	}
	return ""
}

// password is shell for the value of the first of these variables, or of the file that NAME_FILE names, or "".
func (f *fit) password(names ...string) string {
	for _, name := range names {
		if f.variable(name+"_FILE") != "" {
			return fmt.Sprintf(`$(cat "$%s_FILE")`, name)
		} else if f.variable(name) != "" {
			return "$" + name
		}
	}
	return ""
}

// has looks for a pattern in the container's image, its command and its variables, each a line NAME=VALUE.
func (f *fit) has(pattern string) (bool, error) {
	lines := slices.Concat([]string{f.container.Image}, f.container.Command, f.container.Args)
	for _, variable := range f.container.Env {
		lines = append(lines, variable.Name+"="+variable.Value)
	}
	return regexp.MatchString("(?m)"+pattern, strings.Join(lines, "\n"))
}

// preStop looks for a pattern in the pod's preStop commands.
func (f *fit) preStop(pattern string) (bool, error) {
	var words []string
	for _, container := range f.containers() {
		if l := container.Lifecycle; l != nil && l.PreStop != nil && l.PreStop.Exec != nil {
			words = append(words, l.PreStop.Exec.Command...)
		}
	}
	return regexp.MatchString(pattern, strings.Join(words, " "))
}

// hook is the name of the workload's own Job for a Helm hook, or "".
func (f *fit) hook(event string) string {
	for _, other := range f.others {
		if other.is(ownership.Job) && other.Name == f.Name+"-"+event && strings.Contains(other.Annotations["helm.sh/hook"], event) {
			return other.Name
		}
	}
	return ""
}
