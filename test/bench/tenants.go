package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file are about what one tenant can take from the others.

// largePolicies are as many ConfigMaps as a namespace may have, each nearly as large as the API allows.
func largePolicies(t *trial) {
	padding := strings.Repeat("# "+strings.Repeat("x", 97)+"\n", 600)
	ns := harness.NewNamespace(t, config.Off, nil)
	t.each(numbered("rules", 0, config.MaxSources), func(ctx context.Context, name string) error {
		_, err := ns.Client.CoreV1().ConfigMaps(ns.Name).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{config.RulesLabel: "true"}},
			Data:       map[string]string{"rules": fmt.Sprintf("%s- {name: %s, selector: app=%[2]s}", padding, name), "_example": strings.Repeat(padding, 15)},
		}, metav1.CreateOptions{})
		return err
	})
	ns.SetMode(config.Enforce)
	ns.WaitEvent("PolicyRefused", "KiB")
	t.awaitQuiet()
	t.record("ConfigMaps refused", plain, float64(len(ns.Events("PolicyRefused"))))
	t.recordMemory("peak memory", residentPeak)
}

// slowConnections never end their headers, or on the webhook's port their handshake.
func slowConnections(t *trial) {
	const connections = 6000
	probing, stop := context.WithCancel(t.Context())
	defer stop()
	unready := t.countUnready(probing)
	for address, opening := range map[string]string{
		strings.TrimPrefix(t.function.URL(), "http://"): "POST / HTTP/1.1\r\nHost: teardown\r\nX-Slow: " + strings.Repeat("x", 60<<10),
		harness.WebhookAddress(t):                       "\x16\x03\x01\x40\x00" + strings.Repeat("\x01", 16<<10-1),
	} {
		for range connections {
			connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			harness.Check(t, err)
			t.Cleanup(func() { _ = connection.Close() })
			_, _ = io.WriteString(connection, opening) // The function may have closed it already.
		}
	}
	time.Sleep(2 * time.Second)
	stop()
	t.record("failed probes", plain, <-unready)
	t.recordMemory("peak memory", residentPeak)
}

// greedyHooks times an ordered teardown of five pods with an instant hook.
func greedyHooks(t *trial) {
	over := make(chan struct{})
	hooks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hang":
			select {
			case <-over:
			case <-r.Context().Done():
			}
		case "/busy":
			_, _ = io.WriteString(w, `{"state": "busy"}`)
		}
	}))
	t.Cleanup(hooks.Close)
	t.Cleanup(func() { close(over) })
	t.function.SetEnv(map[string]string{"ALLOW_HOST_NETWORK_HOOKS": "true"})
	tenants := func(count int, order, step string) []string {
		names := numbered(unique("tenant"), 0, count)
		t.createNamespaces(names, config.Enforce)
		t.Cleanup(func() {
			t.setMode(names, config.Observe)
			t.deleteNamespaces(names)
		})
		t.setPolicy(names, config.KeyRules, fmt.Sprintf("[{name: db, selector: role=db, stages: [{name: all, order: %s, drain: {port: %d, %s}}]}]",
			order, hooks.Listener.Addr().(*net.TCPAddr).Port, step))
		return names
	}
	modest := tenants(1, "reverse-ordinal", "path: /instant")
	recordModest := func(name string) {
		samples := make([]float64, 5)
		for i := range samples {
			d := t.startDatabases(modest, 5)
			start := d.deleteOwners(t, modest...)
			_, last := d.deletes(t)
			samples[i] = inMillis(last.Sub(start))
			time.Sleep(500 * time.Millisecond)
		}
		t.record(name, millis, median(samples))
	}
	polling := t.startDatabases(tenants(2, "parallel", `path: /instant, until: {path: /busy, jsonPath: "{.state}", equals: idle}`), 150)
	hanging := t.startDatabases(tenants(36, "parallel", "path: /hang"), 16)
	t.settle()

	recordModest("alone")
	polling.deleteOwners(t, polling.namespaces...)
	hanging.deleteOwners(t, hanging.namespaces...)
	time.Sleep(8 * time.Second)
	recordModest("beside 300 polls and 576 hanging hooks")
	polling.mustAllBeThere(t)
	hanging.mustAllBeThere(t)
}
