//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"teardown/test/harness"
)

// fault answers a request in the API server's place, with or without passing it on.
type fault func(r *http.Request, api http.RoundTripper) (*http.Response, error)

// apiProxy stands on loopback between processes of the function and the API server.
// They keep their service account's token, and hear of no namespace but the test's, so
// that several tests can each break a function of their own at the same time.
type apiProxy struct {
	t          *testing.T
	function   *harness.Function
	server     *httptest.Server
	api        http.RoundTripper
	kubeconfig string
	namespaces []string
	fault      atomic.Pointer[fault]
	// restarts makes each process a restart of one container, which need not wait for its own claims.
	restarts bool
}

func startProxy(t *testing.T, function *harness.Function, namespaces ...*harness.Namespace) *apiProxy {
	t.Helper()
	cluster := rest.AnonymousClientConfig(harness.RESTConfig(t))
	target, err := url.Parse(cluster.Host)
	harness.Check(t, err)
	p := &apiProxy{t: t, function: function, kubeconfig: harness.KubeconfigFor(t, harness.SystemNamespace, "teardown")}
	p.api, err = rest.TransportFor(cluster)
	harness.Check(t, err)
	for _, ns := range namespaces {
		p.namespaces = append(p.namespaces, ns.Name)
	}

	// A killed client is no news.
	quiet := log.New(io.Discard, "", 0)
	p.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: p, FlushInterval: -1, ErrorLog: quiet,
	})
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	t.Cleanup(p.server.Close)

	kubeconfig, err := clientcmd.LoadFromFile(p.kubeconfig)
	harness.Check(t, err)
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server, cluster.CertificateAuthority = p.server.URL, ""
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	}
	harness.Check(t, clientcmd.WriteToFile(*kubeconfig, p.kubeconfig))
	return p
}

// startFunction runs a process behind the proxy, and waits until it is Ready.
func (p *apiProxy) startFunction(args ...string) *harness.Process {
	p.t.Helper()
	process := p.function.StartProcess(harness.ProcessOptions{Args: args, Kubeconfig: p.kubeconfig, NoWait: true, Container: p.restarts})
	p.t.Cleanup(process.Kill)
	process.WaitReady(p.t)
	return process
}

func (p *apiProxy) inject(f fault) { p.fault.Store(&f) }

// failReconciles lets nothing about the namespace through but its Events, which show what a tenant is told.
func (p *apiProxy) failReconciles(ns *harness.Namespace) {
	p.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if concerns(r, ns) && !strings.Contains(r.URL.Path, "/events") {
			return failWith(r, apierrors.NewInternalError(errInjected))
		}
		return api.RoundTrip(r)
	})
	p.server.CloseClientConnections()
}

// refuseRecords does what a quota on the function's own namespace would.
func (p *apiProxy) refuseRecords() {
	p.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if isStep(r) && strings.Contains(r.URL.Path, "/configmaps") {
			return failWith(r, apierrors.NewForbidden(corev1.Resource("configmaps"), "", errInjected))
		}
		return api.RoundTrip(r)
	})
}

func (p *apiProxy) mend() { p.fault.Store(nil) }

func (p *apiProxy) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	query := r.URL.Query()
	selector, names := query.Get("labelSelector"), strings.Join(p.namespaces, ",")
	switch {
	case r.URL.Path == "/api/v1/namespaces":
		query.Set("labelSelector", selector+","+corev1.LabelMetadataName+" in ("+names+")")
	case strings.Contains(selector, "teardown.dev/stored"):
		query.Set("labelSelector", selector+",teardown.dev/namespace in ("+names+","+harness.SystemNamespace+")")
	}
	r.URL.RawQuery = query.Encode()
	if f := p.fault.Load(); f != nil {
		return (*f)(r, p.api)
	}
	return p.api.RoundTrip(r)
}

func concerns(r *http.Request, ns *harness.Namespace) bool {
	return strings.Contains(r.URL.Path, "/namespaces/"+ns.Name+"/")
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// isStep reports whether a request changes an object or the stored state.
func isStep(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/events") && !strings.Contains(r.URL.Path, "/authorization.k8s.io/")
}

func succeeded(response *http.Response, err error) bool {
	return err == nil && response.StatusCode < http.StatusMultipleChoices
}

// failWith answers as the API server does when it fails.
func failWith(r *http.Request, failure *apierrors.StatusError) (*http.Response, error) {
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	header := http.Header{"Content-Type": {"application/json"}}
	if apierrors.IsTooManyRequests(failure) {
		header.Set("Retry-After", "1")
	}
	return &http.Response{StatusCode: int(status.Code), Header: header, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, err
}

// stall keeps a request waiting until resume is closed, or its sender gives up.
func stall(r *http.Request, resume <-chan struct{}) {
	select {
	case <-resume:
	case <-r.Context().Done():
	}
}
