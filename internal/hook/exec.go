package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/exec"

	"teardown/config"
)

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// GrantExec returns the command that lets the function run commands in a namespace's pods.
func GrantExec(systemNamespace, namespace string) string {
	return fmt.Sprintf("kubectl create rolebinding %[1]s --clusterrole=%[1]s --serviceaccount=%s:teardown -n %s",
		config.ExecRole, systemNamespace, namespace)
}

// executor runs commands in a pod that was just read. The API takes no UID for
// exec, so that read is all that spares a replacement of the same name.
func (p *Pool) executor(pod *corev1.Pod, container string) Executor {
	return func(ctx context.Context, command []string, stdout, stderr io.Writer) error {
		if !p.limits.AllowExecHooks { // a record may be older than the setting
			return config.ErrExecNotAllowed
		}
		container, err := containerOf(pod, container)
		if err != nil {
			return err
		}
		return p.explainExec(pod.Namespace, container, p.cluster.Exec(ctx, pod.Namespace, pod.Name, container, command, stdout, stderr))
	}
}

// containerOf picks a container as kubectl exec does.
func containerOf(pod *corev1.Pod, name string) (string, error) {
	has := func(name string) bool {
		return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool { return c.Name == name })
	}
	switch annotated := pod.Annotations[defaultContainerAnnotation]; {
	case name != "" && has(name):
		return name, nil
	case name != "" || len(pod.Spec.Containers) == 0:
		return "", fmt.Errorf("the pod has no container named %q", name)
	case annotated != "" && has(annotated):
		return annotated, nil
	default:
		return pod.Spec.Containers[0].Name, nil
	}
}

// explainExec puts an error in our own words, because the API server and the
// runtime quote the command, and with it the captured values.
func (p *Pool) explainExec(namespace, container string, err error) error {
	if err == nil {
		return nil
	}
	if exit, ok := errors.AsType[exec.ExitError](err); ok {
		return ExitError(exit.ExitStatus())
	}
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	switch {
	case mentions("denied the request", "denied request"):
		return errors.New("an admission webhook or policy of the cluster refuses exec in this pod")
	case apierrors.IsForbidden(err):
		return errors.New("the function may not run commands in this namespace; to let it, run: " + GrantExec(p.systemNamespace, namespace))
	case apierrors.IsNotFound(err):
		return errGone
	case mentions("executable file not found", "no such file or directory"):
		return fmt.Errorf("container %s has no such program", container)
	case mentions("permission denied"):
		return fmt.Errorf("container %s may not run the program", container)
	case mentions("container not found", "not running", "CONTAINER_EXITED", "stopped"):
		return fmt.Errorf("container %s is not running", container)
	default:
		return fmt.Errorf("the API server could not run it in container %s, or lost the connection; kubectl exec shows why", container)
	}
}
