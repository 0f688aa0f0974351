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
		"decline": f.Decline, "say": f.Say, "secret": f.Secret, "fromPod": f.FromPod,
		"container": f.Container, "port": f.Port, "portNumber": f.PortNumber, "sidecarPort": f.SidecarPort,
		"restarts": f.Restarts, "rollsOut": f.RollsOut, "startsTogether": f.StartsTogether, "volume": f.Volume,
		"variable": f.Variable, "password": f.Password, "has": f.Has, "preStop": f.PreStop, "hook": f.Hook,
	}
}

// declinedError is a template's reason to write no rule.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// Decline ends the template without a rule.
func (f *fit) Decline(why string) (string, error) { return "", declinedError(why) }

// Say tells the user something about this workload.
func (f *fit) Say(text string) string {
	f.notes = append(f.notes, fmt.Sprintf("%s: %s", f.workload, text))
	return ""
}

// Secret asks for a key in the hooks' Secret. The value is shell, and is put in double quotes.
func (f *fit) Secret(key, value string) string {
	f.secretKeys = append(f.secretKeys, fmt.Sprintf(`--from-literal=%s.%s="%s"`, f.Name, key, value))
	return ""
}

// FromPod is shell for what a command prints in the workload's container.
func (f *fit) FromPod(command string) string {
	return fmt.Sprintf("$(kubectl exec -n %s statefulset/%s -c %s -- %s)", f.namespace, f.Name, f.container.Name, command)
}

// Container is the name of the system's container.
func (f *fit) Container() string { return f.container.Name }

// Port is the name of the system's port, or else its number.
func (f *fit) Port() string { return cmp.Or(f.port.Name, f.PortNumber()) }

// PortNumber is the number of the system's port.
func (f *fit) PortNumber() string { return strconv.Itoa(int(f.port.ContainerPort)) }

// SidecarPort is the number of a port of any container of the pod, or 0.
func (f *fit) SidecarPort(namesOrNumbers ...string) int32 {
	for _, container := range f.containers() {
		if port, declared := findPort(container, namesOrNumbers); declared {
			return port.ContainerPort
		}
	}
	return 0
}

// Restarts lists the reasons for which a pod comes back.
func (f *fit) Restarts() string {
	if f.RollsOut() {
		return "rollout, eviction"
	}
	return "eviction"
}

// RollsOut is false for an OnDelete set, whose pods no controller replaces.
func (f *fit) RollsOut() bool {
	return f.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

// StartsTogether is true for a set whose pods do not wait for the one before.
func (f *fit) StartsTogether() bool {
	return f.Spec.PodManagementPolicy == appsv1.ParallelPodManagement
}

// Volume is where the container mounts its first volume claim, or "".
func (f *fit) Volume() string {
	for _, mount := range f.container.VolumeMounts {
		if slices.ContainsFunc(f.Spec.VolumeClaimTemplates, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == mount.Name }) {
			return mount.MountPath
		}
	}
	return ""
}

// Variable is the first of these names that the container has in its environment, or "".
func (f *fit) Variable(names ...string) string {
	for _, name := range names {
		if slices.ContainsFunc(f.container.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
			return name
		}
	}
	return ""
}

// Password is shell for the value of the first of these variables, or of the file that NAME_FILE names, or "".
func (f *fit) Password(names ...string) string {
	for _, name := range names {
		if f.Variable(name+"_FILE") != "" {
			return fmt.Sprintf(`$(cat "$%s_FILE")`, name)
		} else if f.Variable(name) != "" {
			return "$" + name
		}
	}
	return ""
}

// Has looks for a pattern in the container's image, its command and its variables, each a line NAME=VALUE.
func (f *fit) Has(pattern string) (bool, error) {
	lines := slices.Concat([]string{f.container.Image}, f.container.Command, f.container.Args)
	for _, variable := range f.container.Env {
		lines = append(lines, variable.Name+"="+variable.Value)
	}
	return regexp.MatchString("(?m)"+pattern, strings.Join(lines, "\n"))
}

// PreStop looks for a pattern in the pod's preStop commands.
func (f *fit) PreStop(pattern string) (bool, error) {
	var words []string
	for _, container := range f.containers() {
		if l := container.Lifecycle; l != nil && l.PreStop != nil && l.PreStop.Exec != nil {
			words = append(words, l.PreStop.Exec.Command...)
		}
	}
	return regexp.MatchString(pattern, strings.Join(words, " "))
}

// Hook is the name of the workload's own Job for a Helm hook, or "".
func (f *fit) Hook(event string) string {
	for _, other := range f.others {
		if other.is(job) && other.Name == f.Name+"-"+event && strings.Contains(other.Annotations["helm.sh/hook"], event) {
			return other.Name
		}
	}
	return ""
}
