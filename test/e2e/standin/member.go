package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// member is a database of no particular make, whose answers a test sets:
//
//	POST /note/WHAT     notes WHAT, and the body if there is one, and sets the value "caller"
//	                    to the client's IP; it answers 503 while the value "failing" is "yes"
//	PUT  /value/NAME    sets what the next path answers; "hang" is no answer
//	ANY  /value/NAME    that value, or 503 without one
//
// It exits LINGER after SIGTERM.
func member(terminated context.Context) {
	var values sync.Map
	mux := http.NewServeMux()
	mux.HandleFunc("POST /note/{what}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		values.Store("caller", caller)
		if failing, _ := values.Load("failing"); failing == "yes" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		note(strings.TrimSpace(r.PathValue("what") + " " + string(body)))
	})
	mux.HandleFunc("PUT /value/{name}", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		values.Store(r.PathValue("name"), string(body))
	})
	mux.HandleFunc("/value/{name}", func(w http.ResponseWriter, r *http.Request) {
		switch value, _ := values.Load(r.PathValue("name")); value {
		case nil, "":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "hang":
			<-r.Context().Done()
		default:
			_, _ = fmt.Fprint(w, value)
		}
	})
	serve("8080", mux)
	<-terminated.Done()
	note("sigterm")
	time.Sleep(duration("LINGER"))
}

// memberctl is the member's command. It has the member note its arguments, prints
// OUTPUT to both streams, and fails if the first argument is "fail" or "complain".
func memberctl(args []string) {
	url := "http://" + net.JoinHostPort(must(os.Hostname()), "8080") + "/note/ran"
	request := must(http.NewRequestWithContext(context.Background(), http.MethodPost, url, strings.NewReader(fmt.Sprintf("%q", args))))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	_ = response.Body.Close()
	fmt.Println(os.Getenv("OUTPUT"))
	fmt.Fprintln(os.Stderr, os.Getenv("OUTPUT"))
	if args[0] == "complain" {
		fmt.Fprintln(os.Stderr, "no such member")
		os.Exit(1)
	}
	if args[0] == "fail" {
		os.Exit(3)
	}
}
