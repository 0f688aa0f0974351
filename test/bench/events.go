package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"teardown/config"
	"teardown/test/harness"
)

const emptyServerCommand = "serve-empty"

// serveEmpty is the baseline. Like the function it is a process of its own. It prints
// its URL, and ends with its standard input.
func serveEmpty() error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	defer server.Close()
	fmt.Println(server.URL)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func startEmptyServer(t *trial) string {
	self, err := os.Executable()
	harness.Check(t, err)
	cmd := exec.CommandContext(t.Context(), self, emptyServerCommand)
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	return lines.Text()
}

// irrelevantEvents sends the commonest event of a cluster, which is also the dearest to
// dismiss: an update of a live object in a namespace that has opted in.
func irrelevantEvents(t *trial) {
	ns := harness.NewNamespace(t, config.Enforce, nil)
	live := ns.Create(harness.Workload{Name: "db"}.StatefulSet())
	ns.WaitPods("app=db", 1)
	live = ns.Current(live)
	t.settle()

	t.record("an empty handler", perSecond, flood(t, startEmptyServer(t), live))
	t.record(withFunction, perSecond, flood(t, t.function.URL(), live))
	t.recordMemory("memory after 5 s of them", residentNow)
	for range 3 {
		flood(t, t.function.URL(), live)
	}
	t.recordMemory("memory after 20 s of them", residentNow)
}

// flood returns the rate of events over five seconds, from eight connections.
func flood(t *trial, url string, object *harness.Object) float64 {
	const connections, period = 8, 5 * time.Second
	template := harness.SourceEvent(t, url, "update", object)
	body, err := io.ReadAll(template.Body)
	harness.Check(t, err)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer client.CloseIdleConnections()

	var (
		sent  atomic.Int64
		group errgroup.Group
	)
	start := time.Now()
	for range connections {
		group.Go(func() error {
			for ; time.Since(start) < period; sent.Add(1) {
				request := template.WithContext(t.Context())
				request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				response, err := client.Do(request)
				if err != nil {
					return err
				}
				_ = response.Body.Close()
				if response.StatusCode != http.StatusAccepted {
					return fmt.Errorf("%s answered %s", url, response.Status)
				}
			}
			return nil
		})
	}
	harness.Check(t, group.Wait())
	return float64(sent.Load()) / time.Since(start).Seconds()
}
