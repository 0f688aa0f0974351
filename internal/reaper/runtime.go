package reaper

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// podUIDLabel is put on each container by the kubelet. A pod's author cannot set it.
const podUIDLabel = "io.kubernetes.pod.uid"

// Runtime is the node's container runtime.
type Runtime struct {
	// Name says which runtime answered, with its version.
	Name string

	connection *grpc.ClientConn
	client     cri.RuntimeServiceClient
}

// DialRuntime connects to a CRI socket and checks that a runtime answers there.
func DialRuntime(ctx context.Context, socket string) (*Runtime, error) {
	connection, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", socket, err)
	}
	runtime := &Runtime{connection: connection, client: cri.NewRuntimeServiceClient(connection)}
	if runtime.Name, err = runtime.version(ctx); err != nil {
		runtime.Close()
		return nil, fmt.Errorf("no container runtime answers at %s: %w", socket, err)
	}
	return runtime, nil
}

// Close ends the connection.
func (r *Runtime) Close() { _ = r.connection.Close() }

// Monitor asks after the runtime at every interval, and returns an error once
// it does not answer, or nil when ctx ends. A runtime that restarts makes a new
// socket, which only a new container gets to mount, so the caller should exit.
func (r *Runtime) Monitor(ctx context.Context, interval time.Duration) error {
	err := wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) {
		_, err := r.version(ctx)
		return false, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the container runtime no longer answers: %w", err)
}

func (r *Runtime) version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	version, err := r.client.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return "", fmt.Errorf("asking for its version: %w", err)
	}
	return version.GetRuntimeName() + " " + version.GetRuntimeVersion(), nil
}

// kill sends SIGKILL to a pod's running containers and says how many there
// were. The sandbox, the volumes and the pod object are left to the kubelet.
func (r *Runtime) kill(ctx context.Context, pod types.UID) (int, error) {
	running, err := r.client.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
		State:         &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{podUIDLabel: string(pod)},
	}})
	if err != nil {
		return 0, fmt.Errorf("listing its containers: %w", err)
	}
	var stops errgroup.Group
	for _, container := range running.GetContainers() {
		stops.Go(func() error {
			// With no timeout the runtime skips SIGTERM, even beside the kubelet's own pending stop.
			if _, err := r.client.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: container.GetId()}); err != nil {
				return fmt.Errorf("stopping container %s: %w", container.GetMetadata().GetName(), err)
			}
			return nil
		})
	}
	return len(running.GetContainers()), stops.Wait()
}
