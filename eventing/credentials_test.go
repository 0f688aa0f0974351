package eventing

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

func TestResultsGoOverTLSWithTheCurrentToken(t *testing.T) {
	authorizations := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { authorizations <- r.Header.Get("Authorization") }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	sink := NewSink(server.URL, "")

	for _, step := range []struct {
		name, caCerts, want string
		files               fstest.MapFS
	}{
		{name: "K_CA_CERTS, and no identity", caCerts: string(ca)},
		{name: "a token", caCerts: string(ca), files: fstest.MapFS{tokenFile: {Data: []byte("first\n")}}, want: "Bearer first"},
		{name: "a trust bundle, and a new token", want: "Bearer second", files: fstest.MapFS{
			tokenFile: {Data: []byte("second")}, "knative-custom-certs/ca.pem": {Data: ca}, "knative-custom-certs/..data/ca.pem": {Data: ca},
		}},
	} {
		sink.credentials = credentials{caCerts: step.caCerts, root: step.files}
		if err := sink.send(t.Context(), result("")); err != nil {
			t.Fatalf("with %s: %v", step.name, err)
		}
		if got := <-authorizations; got != step.want {
			t.Errorf("with %s, Authorization is %q, want %q", step.name, got, step.want)
		}
	}

	sink.credentials.root = fstest.MapFS{tokenFile: {Data: []byte("secret")}}
	if err := sink.send(t.Context(), result("")); err == nil || !strings.Contains(err.Error(), "unknown authority") || len(authorizations) > 0 {
		t.Errorf("a sink that nothing vouches for got %d requests, and the error is %v", len(authorizations), err)
	}
}
