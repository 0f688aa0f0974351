// Standin plays systems that cannot be installed for a test, as far as their
// shutdown goes. Its argument is the part to play. Like the test workload, it
// logs what happens to it as "TIME WHAT" lines.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) > 2 && os.Args[1] == "memberctl" {
		memberctl(os.Args[2:])
		return
	}
	parts := map[string]func(terminated context.Context){
		"celeborn-worker":      celebornWorker,
		"teraslice-worker":     terasliceWorker,
		"teraslice-controller": terasliceController,
		"mutual-tls":           mutualTLS,
		"member":               member,
		"operator":             operator,
	}
	if len(os.Args) != 2 || parts[os.Args[1]] == nil {
		log.Fatalf("no such part: %q", os.Args[1:])
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	note("start")
	parts[os.Args[1]](terminated)
	note("exit")
}

// mutualTLS takes any request for a drain, from a client that has a certificate.
func mutualTLS(terminated context.Context) {
	serve("8443", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			note("drain")
		}
	}))
	<-terminated.Done()
}

// serve listens on the pod's own address, and not on loopback. It uses TLS if
// TLS_CERT and TLS_KEY are set, and asks for a certificate that CLIENT_CA signed.
func serve(port string, handler http.Handler) {
	server := &http.Server{Addr: net.JoinHostPort(must(os.Hostname()), port), Handler: handler, ReadHeaderTimeout: time.Minute}
	if os.Getenv("TLS_CERT") == "" {
		go func() { log.Fatal(server.ListenAndServe()) }()
		return
	}
	pair := must(tls.X509KeyPair([]byte(os.Getenv("TLS_CERT")), []byte(os.Getenv("TLS_KEY"))))
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: x509.NewCertPool()}
	if server.TLSConfig.ClientCAs.AppendCertsFromPEM([]byte(os.Getenv("CLIENT_CA"))) {
		server.TLSConfig.ClientAuth = tls.RequireAndVerifyClientCert
	}
	go func() { log.Fatal(server.ListenAndServeTLS("", "")) }()
}

// reach returns once a peer has accepted a connection. Until then it notes each failure.
func reach(address string) {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	for ; ; time.Sleep(500 * time.Millisecond) {
		if conn, err := dialer.DialContext(context.Background(), "tcp", address); err == nil {
			_ = conn.Close()
			return
		}
		note("unreachable")
	}
}

func note(what string) { fmt.Println(time.Now().UTC().Format(time.RFC3339Nano), what) }

func duration(variable string) time.Duration { return must(time.ParseDuration(os.Getenv(variable))) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
