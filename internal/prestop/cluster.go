package prestop

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// Reader gets from the pod's own namespace, and returns the API's own errors.
type Reader struct {
	StatefulSet func(context.Context, string, metav1.GetOptions) (*appsv1.StatefulSet, error)
	Pod         func(context.Context, string, metav1.GetOptions) (*corev1.Pod, error)
	Namespace   func(context.Context, string, metav1.GetOptions) (*corev1.Namespace, error)
	// Err is why there is no cluster to read. The pod gets its call all the same.
	Err error
}

// Connect returns the pod's namespace and its Reader.
func Connect() (string, Reader) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	namespace, _, _ := kubeconfig.Namespace() // fails only when ClientConfig does
	rest, err := kubeconfig.ClientConfig()
	if err != nil {
		return namespace, Reader{Err: fmt.Errorf("the pod needs its service account's token mounted: %w", err)}
	}
	apps, appsErr := appsclient.NewForConfig(rest)
	core, coreErr := coreclient.NewForConfig(rest)
	if err := cmp.Or(appsErr, coreErr); err != nil {
		return namespace, Reader{Err: err}
	}
	return namespace, Reader{StatefulSet: apps.StatefulSets(namespace).Get, Pod: core.Pods(namespace).Get, Namespace: core.Namespaces().Get}
}
