package reaper_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"teardown/test/apiserver"
)

const ownNode = "here"

// world is an API server, with a clock of its own, and a container runtime.
type world struct {
	cri.UnimplementedRuntimeServiceServer

	api *apiserver.Server

	mu         sync.Mutex
	now        time.Time
	containers map[string]string // ID to pod UID, while running
	// sabotage, if set, answers the reads of namespaces.
	sabotage    http.HandlerFunc
	reads       map[string]int // of each namespace
	failedStops int            // how many more stops the runtime refuses
	killed      []string
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// restrict gives the API server its clock, and the reaper no more than its rights.
func (w *world) restrict(t *testing.T) {
	t.Helper()
	w.api.Mux.Handle("GET /api/v1/pods", w.api)
	w.api.Mux.HandleFunc("GET /api/v1/namespaces/{name}", w.getNamespace)
	w.api.Mux.HandleFunc("/{api}/", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the reaper has no right to %s %s", r.Method, r.URL)
	})
}

func (w *world) getNamespace(reply http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reads[r.PathValue("name")]++
	reply.Header().Set("Date", w.now.UTC().Format(http.TimeFormat))
	if w.sabotage != nil {
		w.sabotage(reply, r)
	}
	w.api.ServeHTTP(reply, r)
}

func (w *world) serveRuntime(t *testing.T) (socket string, stop func()) {
	t.Helper()
	// A socket's path is limited to about 100 bytes, which t.TempDir can exceed.
	dir, err := os.MkdirTemp("", "cri") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket = filepath.Join(dir, "sock")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, w)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket, server.Stop
}

func (*world) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{RuntimeName: "fake", RuntimeVersion: "1"}, nil
}

func (w *world) ListContainers(_ context.Context, r *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted, filtered := r.GetFilter().GetLabelSelector()["io.kubernetes.pod.uid"]
	var found []*cri.Container
	for id, uid := range w.containers {
		if !filtered || uid == wanted {
			found = append(found, &cri.Container{Id: id})
		}
	}
	return &cri.ListContainersResponse{Containers: found}, nil
}

func (w *world) StopContainer(_ context.Context, r *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failedStops > 0 {
		w.failedStops--
		return nil, status.Error(codes.Unavailable, "busy")
	}
	// These containers ignore SIGTERM.
	if r.GetTimeout() == 0 {
		delete(w.containers, r.GetContainerId())
		w.killed = append(w.killed, r.GetContainerId())
		slices.Sort(w.killed)
	}
	return &cri.StopContainerResponse{}, nil
}
