package prestop_test

import (
	gocmp "cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/prestop"
)

func set(start, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "my-db", UID: "set"},
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Ordinals: &appsv1.StatefulSetOrdinals{Start: start}},
	}
}

func ownedBy(kind string, uid types.UID) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, UID: uid, Controller: new(true)}}}}
}

var (
	errForbidden = apierrors.NewForbidden(appsv1.Resource("statefulsets"), "my-db", errors.New("no"))
	errNotFound  = apierrors.NewNotFound(appsv1.Resource("statefulsets"), "my-db")
)

// cluster forbids the read of a pod or a namespace that it lacks.
type cluster struct {
	set                  *appsv1.StatefulSet
	pod                  *corev1.Pod
	namespace            *corev1.Namespace
	setErr, namespaceErr error
}

func (c cluster) reader() prestop.Reader {
	return prestop.Reader{StatefulSet: c.StatefulSet, Pod: c.Pod, Namespace: c.Namespace}
}

func (c cluster) StatefulSet(_ context.Context, name string, _ metav1.GetOptions) (*appsv1.StatefulSet, error) {
	if c.set == nil || c.set.Name != name {
		return nil, gocmp.Or[error](c.setErr, errNotFound)
	}
	return c.set, nil
}

func (c cluster) Pod(context.Context, string, metav1.GetOptions) (*corev1.Pod, error) {
	if c.pod == nil {
		return nil, errForbidden
	}
	return c.pod, nil
}

func (c cluster) Namespace(context.Context, string, metav1.GetOptions) (*corev1.Namespace, error) {
	if c.namespace == nil {
		return nil, gocmp.Or[error](c.namespaceErr, errForbidden)
	}
	return c.namespace, nil
}

// run gives each cause the hook at a path, and returns the paths that were called.
func run(t *testing.T, stop prestop.Stop, hooks map[prestop.Cause]string) (string, error) {
	t.Helper()
	var paths []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths = append(paths, r.URL.Path)
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	stop.IP, stop.Log, stop.Hooks = address.Addr(), io.Discard, map[prestop.Cause][]config.Hook{}
	for cause, path := range hooks {
		parsed, err := prestop.ParseSteps(fmt.Sprintf("{port: %d, credentials: db, path: %s}", address.Port(), path))
		if err != nil {
			t.Fatal(err)
		}
		stop.Hooks[cause] = parsed
	}
	err := stop.Run(t.Context())
	server.Close()
	return strings.Join(paths, " "), err
}

func TestWhichCallIsMade(t *testing.T) {
	const remove, pause, restart, deletion, unknown = "/remove", "/pause", "/restart", "/delete", "/unknown"
	deleted := set(0, 11)
	deleted.DeletionTimestamp = new(metav1.Now())
	terminating := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}
	own, replica := ownedBy("StatefulSet", "set"), ownedBy("ReplicaSet", "other")
	tests := []struct {
		name, pod string
		cluster   cluster
		// want is the call when every cause has a hook.
		want, wantError string
	}{
		{name: "scale-in", cluster: cluster{set: set(0, 10)}, want: remove},
		{name: "scale to zero", cluster: cluster{set: set(0, 0)}, want: pause},
		{name: "rollout", cluster: cluster{set: set(0, 11)}, want: restart},
		{name: "rollout, with every right", cluster: cluster{set: set(0, 11), pod: own, namespace: &corev1.Namespace{}}, want: restart},
		{name: "rollout with ordinals.start", cluster: cluster{set: set(9, 2)}, want: restart},
		{name: "below ordinals.start", cluster: cluster{set: set(11, 20)}, want: remove},
		{name: "set being deleted", cluster: cluster{set: deleted}, want: deletion},
		{name: "set gone", want: deletion},
		{name: "set created again", cluster: cluster{set: set(0, 11), pod: ownedBy("StatefulSet", "old")}, want: deletion},
		{name: "set created again, smaller", cluster: cluster{set: set(0, 1), pod: ownedBy("StatefulSet", "old")}, want: deletion},
		{name: "orphan that awaits adoption", cluster: cluster{set: set(0, 11), pod: &corev1.Pod{}}, want: restart},
		{name: "namespace deleted", cluster: cluster{set: set(0, 11), namespace: terminating}, want: deletion},
		{name: "namespace deleted during a scale-in", cluster: cluster{set: set(0, 1), namespace: terminating}, want: deletion},
		{name: "no rights", cluster: cluster{setErr: errForbidden}, want: unknown, wantError: "needs to get the StatefulSet"},
		{name: "API down", cluster: cluster{setErr: io.EOF}, want: unknown, wantError: "cannot tell a scale-in from a restart"},
		{name: "Deployment", pod: "web-5d4f8c7b9-x2k4q", cluster: cluster{setErr: io.EOF, namespace: terminating}, want: unknown},
		{name: "Deployment, all digits", pod: "web-5d4f8c7b9-24679", want: unknown},
		{name: "Deployment, all digits, no rights", pod: "web-5d4f8c7b9-24679", cluster: cluster{setErr: errForbidden}, want: unknown},
		{name: "Deployment, all digits, name cut short", pod: "web-1024679", want: unknown},
		{name: "ReplicaSet named like a set", pod: "my-db-24679", cluster: cluster{set: set(24679, 1), pod: replica}, want: unknown},
		{name: "ordinal like a random suffix", pod: "my-db-24679", cluster: cluster{set: set(24679, 1)}, want: restart},
		{name: "ordinal like a random suffix, set gone", pod: "my-db-24679", cluster: cluster{pod: own}, want: deletion},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			stop := prestop.Stop{Pod: gocmp.Or(tt.pod, "my-db-10"), Cluster: tt.cluster.reader(), Secret: hook.Secret{"db.token": []byte("token")}}
			check := func(hooks map[prestop.Cause]string, want string) {
				t.Helper()
				got, err := run(t, stop, hooks)
				if got != want || (err == nil) != (tt.wantError == "") || err != nil && !strings.Contains(err.Error(), tt.wantError) {
					t.Errorf("with %q: called %q, error %v; want %q, error %q", hooks, got, err, want, tt.wantError)
				}
			}
			check(map[prestop.Cause]string{prestop.Removed: remove, prestop.Paused: pause, prestop.Restarted: restart, prestop.Deleted: deletion, prestop.Unknown: unknown}, tt.want)
			// The call that cannot be undone is made for a scale-in alone.
			check(map[prestop.Cause]string{prestop.Removed: remove}, map[string]string{remove: remove}[tt.want])
		})
	}
}

func TestFailedReadOfTheNamespaceIsNoScaleIn(t *testing.T) {
	stop := prestop.Stop{Pod: "my-db-10", Cluster: cluster{set: set(0, 1), namespaceErr: io.EOF}.reader()}
	got, err := run(t, stop, map[prestop.Cause]string{prestop.Removed: "/remove"})
	if got != "" || !errors.Is(err, io.EOF) {
		t.Errorf("called %q, error %v; want no call, and the read's error", got, err)
	}
}

func TestAPodWithoutATokenGetsTheCallForUnknown(t *testing.T) {
	stop := prestop.Stop{Pod: "my-db-10", Cluster: prestop.Reader{Err: io.EOF}, Secret: hook.Secret{"db.token": []byte("token")}}
	got, err := run(t, stop, map[prestop.Cause]string{prestop.Removed: "/remove", prestop.Unknown: "/unknown"})
	if got != "/unknown" || !errors.Is(err, io.EOF) {
		t.Errorf("called %q, error %v; want /unknown, and why there is no cluster", got, err)
	}
}

func TestRunWaitsForTheDrainAndReportsAFailure(t *testing.T) {
	for token, want := range map[string]struct{ calls, err string }{
		"token": {"/remove/10 /status", "<nil>"},
		"old":   {"/remove/10", `was not drained: POST "/remove/$(POD_ORDINAL)"`},
	} {
		stop := prestop.Stop{Pod: "my-db-10", Cluster: cluster{set: set(0, 1)}.reader(), Secret: hook.Secret{"db.token": []byte(token)}}
		got, err := run(t, stop, map[prestop.Cause]string{prestop.Removed: "/remove/$(POD_ORDINAL), until: {path: /status}"})
		if got != want.calls || !strings.Contains(fmt.Sprint(err), want.err) {
			t.Errorf("called %q, error %v; want %+v", got, err, want)
		}
	}
}

func TestReadSecretAsTheKubeletMountsIt(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(
		os.Mkdir(filepath.Join(dir, "..2026"), 0o700),
		os.WriteFile(filepath.Join(dir, "..2026", "db.token"), []byte("x"), 0o600),
		os.Symlink("..2026", filepath.Join(dir, "..data")),
		os.Symlink("..data/db.token", filepath.Join(dir, "db.token")),
	); err != nil {
		t.Fatal(err)
	}
	got, err := prestop.ReadSecret(dir)
	if diff := cmp.Diff(hook.Secret{"db.token": []byte("x")}, got); err != nil || diff != "" {
		t.Errorf("ReadSecret: %v (-want +got):\n%s", err, diff)
	}
}

func TestCopySelfCanRunTwice(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		if _, err := prestop.CopySelf(dir); err != nil {
			t.Fatal(err)
		}
	}
	entries, _ := os.ReadDir(dir)
	copied, err := os.Stat(filepath.Join(dir, "teardown"))
	if err != nil || len(entries) != 1 || copied.Mode().Perm() != 0o755 || copied.Size() == 0 {
		t.Errorf("the directory holds %v (%v); want one program that anyone can run", entries, err)
	}
	if _, err := prestop.CopySelf(filepath.Join(dir, "absent")); err == nil || !strings.Contains(err.Error(), "emptyDir") {
		t.Errorf("CopySelf = %v; want it to ask for a volume", err)
	}
}
