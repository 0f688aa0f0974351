package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// NodeIP is where the test cluster's pods reach a server that a test runs.
const NodeIP = "10.244.0.1"

type cluster struct {
	// dir holds what the test runs on this cluster share: locks, binaries, the manifest.
	dir        string
	kubeconfig string
	config     *rest.Config
	client     kubernetes.Interface
	dynamic    dynamic.Interface
	mapper     *restmapper.DeferredDiscoveryRESTMapper
	features   map[Feature]bool
	simulated  bool
}

func connect(t T) *cluster {
	t.Helper()
	c, err := theCluster()
	Check(t, err)
	return c
}

var theCluster = sync.OnceValues(func() (*cluster, error) {
	c, err := locateCluster()
	if err != nil {
		return nil, err
	}
	if c.config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig); err != nil {
		return nil, err
	}
	c.config.QPS = -1
	c.config.WarningHandler = rest.NoWarnings{}
	// Following thousands of pods in JSON would take processor time from what is measured.
	typed := rest.CopyConfig(c.config)
	typed.ContentType = runtime.ContentTypeProtobuf
	if c.client, err = kubernetes.NewForConfig(typed); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfig(c.config); err != nil {
		return nil, err
	}
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.client.Discovery()))
	groups, err := c.client.Discovery().ServerGroups()
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster of %s: %w", c.kubeconfig, err)
	}
	for _, group := range groups.Groups {
		switch group.Name {
		case "serving.knative.dev":
			c.features[Serving] = !c.simulated
		case "eventing.knative.dev":
			c.features[Eventing] = !c.simulated
		}
	}
	c.features[Standalone] = !c.features[Eventing]
	return c, nil
})

func locateCluster() (*cluster, error) {
	if own := os.Getenv("E2E_KUBECONFIG"); own != "" {
		if !filepath.IsAbs(own) {
			return nil, fmt.Errorf("E2E_KUBECONFIG is %q, but must be an absolute path", own)
		}
		dir, err := os.MkdirTemp("", "teardown-e2e-")
		return &cluster{dir: dir, kubeconfig: own, features: map[Feature]bool{Containers: true}}, err
	}
	dir := os.Getenv("CLUSTER_DIR")
	kubeconfig := filepath.Join(dir, "admin.conf")
	if dir == "" || os.Getenv("KUBECONFIG") != kubeconfig {
		return nil, errors.New("no cluster: use `make e2e`, run under `test/cluster/cluster run`, or set E2E_KUBECONFIG")
	}
	simulated := os.Getenv("NODES") == "kwok"
	return &cluster{
		dir: dir, kubeconfig: kubeconfig, simulated: simulated,
		features: map[Feature]bool{Audit: true, Kubelet: !simulated, Containers: !simulated},
	}, nil
}

// Kubeconfig is the path of the administrator's kubeconfig.
func Kubeconfig(t T) string {
	t.Helper()
	return connect(t).kubeconfig
}

// RESTConfig is a copy of the administrator's client configuration.
func RESTConfig(t T) *rest.Config {
	t.Helper()
	return rest.CopyConfig(connect(t).config)
}

// KubeconfigFor writes a kubeconfig with a service account's token, and returns its path.
func KubeconfigFor(t T, namespace, serviceAccount string) string {
	t.Helper()
	c := connect(t)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	token, err := c.client.CoreV1().ServiceAccounts(namespace).CreateToken(lasting(t), serviceAccount, request, metav1.CreateOptions{})
	Check(t, err)

	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}).Load()
	Check(t, err)
	Check(t, clientcmdapi.MinifyConfig(config))
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos[current.AuthInfo] = &clientcmdapi.AuthInfo{Token: token.Status.Token}

	path := c.newFile(t, serviceAccount+"-*.conf")
	Check(t, clientcmd.WriteToFile(*config, path))
	return path
}

// newFile makes an empty file that lasts as long as the cluster does.
func (c *cluster) newFile(t T, pattern string) string {
	t.Helper()
	file, err := os.CreateTemp(c.dir, pattern)
	Check(t, err)
	Check(t, file.Close())
	return file.Name()
}

// Kubectl runs kubectl as the administrator and returns its standard output.
func Kubectl(t T, args ...string) string {
	t.Helper()
	out, err := kubectl(t, "", args...)
	Check(t, err)
	return out
}

func kubectl(t T, stdin string, args ...string) (string, error) {
	t.Helper()
	c := connect(t)
	flags := []string{"--kubeconfig", c.kubeconfig, "--cache-dir", filepath.Join(c.dir, "kubectl-cache")}
	return run(lasting(t), stdin, "kubectl", append(flags, args...)...)
}

func clusterScript(ctx context.Context, args ...string) error {
	_, err := run(ctx, "", filepath.Join(Root(), "test", "cluster", "cluster"), args...)
	return err
}

// run returns a command's standard output. Its standard error goes into the error.
func run(ctx context.Context, stdin, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = Root(), strings.NewReader(stdin), &stderr
	// Images hold nothing but the binary.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
