package prestop_test

import (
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/prestop"
)

func set(start, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Ordinals: &appsv1.StatefulSetOrdinals{Start: start}}}
}

func TestRun(t *testing.T) {
	const removal, restart = "/remove/10 /status", "/restart"
	deleted := set(0, 11)
	deleted.DeletionTimestamp = new(metav1.Now())
	sets := appsv1.Resource("statefulsets")
	tests := []struct {
		name            string
		set             *appsv1.StatefulSet
		err             error
		token           string
		want, wantError string
	}{
		{name: "scale-in", set: set(0, 10), want: removal},
		{name: "rollout", set: set(0, 11), want: restart},
		{name: "rollout with ordinals.start", set: set(9, 2), want: restart},
		{name: "below ordinals.start", set: set(11, 20), want: removal},
		{name: "set being deleted", set: deleted, want: removal},
		{name: "set gone", err: apierrors.NewNotFound(sets, "my-db"), want: removal},
		{name: "no rights", err: apierrors.NewForbidden(sets, "my-db", errors.New("no")), want: removal, wantError: "needs to get the StatefulSet"},
		{name: "API down", err: io.EOF, want: removal, wantError: "took it for a scale-in"},
		{name: "wrong token", set: set(0, 1), token: "-old", want: "/remove/10", wantError: "was not drained: POST \"/remove/$(POD_ORDINAL)\""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var paths []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				paths = append(paths, r.URL.Path)
				if r.Header.Get("Authorization") != "Bearer token" {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}))
			address := netip.MustParseAddrPort(server.Listener.Addr().String())
			parse := func(fields string) *config.Hook {
				parsed, err := config.ParseHook(fmt.Sprintf("{port: %d, credentials: db, %s}", address.Port(), fields), config.DefaultLimits())
				if err != nil {
					t.Fatal(err)
				}
				return &parsed
			}
			err := prestop.Stop{
				Pod: "my-db-10", IP: address.Addr(), Log: io.Discard,
				OnRemove:  parse("path: /remove/$(POD_ORDINAL), until: {path: /status}"),
				OnRestart: parse("path: /restart"),
				Secret:    hook.Secret{"db.token": []byte("token" + tt.token)},
				Read: func(_ context.Context, name string) (*appsv1.StatefulSet, error) {
					if name != "my-db" {
						t.Errorf("it read the StatefulSet %q", name)
					}
					return tt.set, tt.err
				},
			}.Run(t.Context())
			server.Close()
			if got := strings.Join(paths, " "); got != tt.want {
				t.Errorf("requests = %q; want %q", got, tt.want)
			}
			if (err == nil) != (tt.wantError == "") || err != nil && !strings.Contains(err.Error(), tt.wantError) {
				t.Errorf("Run = %v; want %q", err, tt.wantError)
			}
		})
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
