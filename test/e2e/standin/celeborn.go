package main

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// exitLag is how long after an exit call a worker starts to shut down, unless SIGTERM comes first.
const exitLag = 10 * time.Second

type workerState string

const (
	normal         workerState = "Normal"
	inDecommission workerState = "InDecommission"
	inGraceful     workerState = "InGraceFul"
	inExit         workerState = "InExit"
)

type worker struct {
	mu         sync.Mutex
	state      workerState
	isShutdown bool
	shutDown   context.CancelFunc
}

// celebornWorker holds shuffles that are in use for SHUFFLES_TAKE after its shutdown
// starts. Only a decommission waits for them. It tells MASTER first, if that is set.
func celebornWorker(terminated context.Context) {
	shutdown, shutDown := context.WithCancel(terminated)
	defer shutDown()
	w := &worker{state: normal, shutDown: shutDown}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/workers/exit", w.exit)
	mux.HandleFunc("GET /api/v1/workers", w.describe)
	serve("9096", authenticate(mux))

	<-shutdown.Done()
	w.mu.Lock()
	state := w.state
	w.isShutdown = true
	w.mu.Unlock()
	switch state {
	case inDecommission:
		if master := os.Getenv("MASTER"); master != "" {
			reach(master)
		}
		time.Sleep(duration("SHUFFLES_TAKE"))
		note("decommissioned")
	case inGraceful:
		note("shuffles-saved")
	case normal, inExit:
		note("shuffles-lost")
	}
}

// exit reports success for every valid call, though only the first one counts.
func (w *worker) exit(reply http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Content-Type") != "application/json" {
		reply.WriteHeader(http.StatusUnsupportedMediaType)
		return
	}
	var body struct {
		Type string `json:"type"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body) // a bad body has no type
	state := map[string]workerState{"DECOMMISSION": inDecommission, "GRACEFUL": inGraceful, "IMMEDIATELY": inExit}[strings.ToUpper(body.Type)]
	if state == "" {
		reply.WriteHeader(http.StatusBadRequest)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == normal {
		w.state = state
		note("exit-call")
		time.AfterFunc(exitLag, w.shutDown)
	} else {
		note("repeated-call")
	}
	_, _ = reply.Write([]byte(`{"success":true,"message":"accepted"}`))
}

func (w *worker) describe(reply http.ResponseWriter, _ *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = json.NewEncoder(reply).Encode(struct {
		WorkerState       workerState `json:"workerState"`
		IsShutdown        bool        `json:"isShutdown"`
		IsDecommissioning bool        `json:"isDecommissioning"`
	}{w.state, w.isShutdown, w.isShutdown && w.state == inDecommission})
}

// authenticate asks for the Authorization header in ADMINISTRATOR, if that is set.
func authenticate(next http.Handler) http.Handler {
	want := os.Getenv("ADMINISTRATOR")
	wantScheme, _, _ := strings.Cut(want, " ")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch got := r.Header.Get("Authorization"); {
		case want == "" || got == want:
			next.ServeHTTP(w, r)
		case strings.HasPrefix(got, wantScheme):
			w.WriteHeader(http.StatusForbidden)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}
