// Workload is the program that the tests tear down. It logs what happens to it
// as "TIME WHAT" lines, and serves on port 8080:
//
//	/sleep?for=60s     answers that much later: a request in flight
//	/drain?status=200  starts a drain, or answers the given status instead
//	/status            {"state":"busy"}, and "idle" DRAIN_TAKES after a drain
//	/peer?name=db-0.db resolves the name and connects to that workload, or answers 502
//
// It exits LINGER after SIGTERM. With the argument "pause" it only waits for
// SIGTERM, which makes it the cluster's sandbox image too.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	if len(os.Args) > 1 && os.Args[1] == "pause" {
		<-term
		return
	}

	linger := durationFromEnv("LINGER")
	server := &http.Server{Addr: ":8080", Handler: routes(durationFromEnv("DRAIN_TAKES")), ReadHeaderTimeout: time.Minute}
	go func() { log.Fatal(server.ListenAndServe()) }()
	note("start")

	<-term
	note("sigterm")
	time.Sleep(linger)
	note("exit")
}

func routes(drainTakes time.Duration) http.Handler {
	var idle atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/sleep", func(w http.ResponseWriter, r *http.Request) {
		pause, err := time.ParseDuration(r.FormValue("for"))
		if err != nil {
			http.Error(w, "for: not a duration", http.StatusBadRequest)
			return
		}
		note("request")
		time.Sleep(pause)
	})
	mux.HandleFunc("/drain", func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.FormValue("status"))
		if only := r.FormValue("only"); err == nil && status != http.StatusOK && (only == "" || only == os.Getenv("HOSTNAME")) {
			note("refused")
			w.WriteHeader(status)
			return
		}
		note("drain")
		time.AfterFunc(drainTakes, func() {
			note("idle")
			idle.Store(true)
		})
	})
	mux.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) {
		state := "busy"
		if idle.Load() {
			state = "idle"
		}
		_, _ = fmt.Fprintf(w, `{"state":%q}`, state)
	})
	mux.HandleFunc("/peer", callPeer)
	return mux
}

func callPeer(w http.ResponseWriter, r *http.Request) {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	connection, err := dialer.DialContext(r.Context(), "tcp", net.JoinHostPort(r.FormValue("name"), "8080"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	_ = connection.Close()
}

func note(what string) { fmt.Println(time.Now().UTC().Format(time.RFC3339Nano), what) }

func durationFromEnv(name string) time.Duration {
	text := os.Getenv(name)
	if text == "" {
		return 0
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		log.Fatalf("%s: %v", name, err)
	}
	return d
}
