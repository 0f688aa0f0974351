package prestop

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// Connect returns the pod's namespace and its Reader. It leaves a failure
// to the reads, so that the pod gets its call all the same.
func Connect() (string, Reader) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	var c cluster
	c.namespace, _, _ = kubeconfig.Namespace() // fails only when ClientConfig does
	rest, err := kubeconfig.ClientConfig()
	if err != nil {
		c.err = fmt.Errorf("the pod needs its service account's token mounted: %w", err)
	} else if c.apps, c.err = appsclient.NewForConfig(rest); c.err == nil {
		c.core, c.err = coreclient.NewForConfig(rest)
	}
	return c.namespace, c
}

type cluster struct {
	namespace string
	apps      *appsclient.AppsV1Client
	core      *coreclient.CoreV1Client
	err       error
}

func (c cluster) StatefulSet(ctx context.Context, name string) (*appsv1.StatefulSet, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.apps.StatefulSets(c.namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c cluster) Pod(ctx context.Context, name string) (*corev1.Pod, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.core.Pods(c.namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c cluster) Namespace(ctx context.Context) (*corev1.Namespace, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.core.Namespaces().Get(ctx, c.namespace, metav1.GetOptions{})
}
