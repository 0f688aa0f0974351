package main

import (
	"context"
	"net/http"
	"os"
	"time"
)

// terasliceWorker finishes its slice after SIGTERM, which takes SLICE_TAKES, and
// then waits for as long as it is let to report the slice to CONTROLLER.
func terasliceWorker(terminated context.Context) {
	reach(os.Getenv("CONTROLLER"))
	note("connected")
	<-terminated.Done()
	time.Sleep(duration("SLICE_TAKES"))
	note("slice-done")
	reach(os.Getenv("CONTROLLER"))
	note("slice-reported")
}

// terasliceController takes SIGTERM for a relocation, and does not wait for its workers.
func terasliceController(terminated context.Context) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	serve("45680", mux)
	<-terminated.Done()
}
