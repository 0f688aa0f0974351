package webhook

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/server"
)

const (
	// maxReviewBytes has room for the largest object that the API server accepts, 3 MiB.
	maxReviewBytes = 4 << 20
	// Anyone can reach the port, so only maxUntrusted requests without the secret are read at once.
	maxUntrusted = 8

	readTimeout = 5 * time.Second
	// requestTimeout is the longest of the webhooks' timeoutSeconds, after which no one waits for the answer.
	requestTimeout = 10 * time.Second
	// idleTimeout exceeds the API server's 90 s, so that it never sends on a connection that we are closing.
	idleTimeout = 2 * time.Minute
)

// The reasons for not being ready. They tell a caller nothing about the cluster.
var (
	errNoPort       = errors.New("the webhook cannot use its port")
	errUnregistered = errors.New("the webhook is not registered")
	errExpired      = errors.New("the webhook's certificate has expired")
)

// result is what became of a request, for the metrics.
type result string

const (
	allowed    result = "allowed"
	accepted   result = "accepted"
	held       result = "held"
	refused    result = "refused"
	invalid    result = "invalid"
	overloaded result = "overloaded"
)

// Server is the gate's webhook.
type Server struct {
	port      uint16
	decider   Decider
	policies  PolicyChecker
	registrar *registrar
	callers   *callers
	endpoints discoveryclient.EndpointSliceInterface
	requests  *prometheus.CounterVec
	// untrusted holds a token for each request without the secret that is being answered.
	untrusted chan struct{}
	// called is signalled by each call of the API server.
	called      chan struct{}
	terminating atomic.Bool
	failed      atomic.Bool
}

// New makes no request yet. Its clients have a request rate of their own, which no teardown can use up.
func New(settings config.Settings, cluster *rest.Config, decider Decider, policies PolicyChecker, registry prometheus.Registerer) (*Server, error) {
	core, coreErr := coreclient.NewForConfig(cluster)
	discovery, discoveryErr := discoveryclient.NewForConfig(cluster)
	client, clientErr := dynamic.NewForConfig(cluster)
	if err := errors.Join(coreErr, discoveryErr, clientErr); err != nil {
		return nil, fmt.Errorf("configuring the webhook's API client: %w", err)
	}
	s := &Server{
		port: settings.WebhookPort, decider: decider, policies: policies,
		registrar: newRegistrar(settings, core.Secrets(settings.SystemNamespace), client.Resource(Validating), client.Resource(Mutating)),
		callers:   &callers{pods: core.Pods(metav1.NamespaceAll), known: cache.NewExpiring()},
		endpoints: discovery.EndpointSlices(settings.SystemNamespace),
		untrusted: make(chan struct{}, maxUntrusted), called: make(chan struct{}, 1),
	}
	metrics := promauto.With(registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "teardown_webhook_certificate_expiration_timestamp_seconds", Help: "When the webhook's certificate ends, or 0 if it has none.",
	}, func() float64 {
		if serving := s.registrar.serving.Load(); serving != nil {
			return float64(serving.certificate.Leaf.NotAfter.Unix())
		}
		return 0
	})
	s.requests = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "teardown_webhook_requests_total", Help: "Requests to the webhook, by their answer and by whether they were taken for the API server's.",
	}, []string{"result", "trusted"})
	return s, nil
}

// Run answers until ctx has ended and the API server has stopped calling, so that a rolling upgrade never
// opens the gate. If it cannot use its port it says so through Alive, and still waits for ctx.
func (s *Server) Run(ctx context.Context) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", s.port))
	if err == nil {
		err = s.serve(ctx, listener, s.linger)
	}
	if err != nil {
		s.failed.Store(true)
		logging.FromContext(ctx).Errorw("Cannot serve on WEBHOOK_PORT", "error", err)
	}
	<-ctx.Done()
}

func (s *Server) serve(ctx context.Context, listener net.Listener, linger func(context.Context)) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	server := server.New(s)
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = readTimeout, requestTimeout, idleTimeout
	server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: s.certificate}
	server.BaseContext = func(net.Listener) context.Context { return serving }
	// Anyone could fill the log with failed handshakes. The API server logs its own.
	server.ErrorLog = log.New(io.Discard, "", 0)
	// With HTTP/1 alone, the limit on connections is a limit on requests.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	parts.Go(func() { s.registrar.run(serving) })
	ended := make(chan error, 1)
	go func() { ended <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	s.terminating.Store(true)
	linger(serving)
	closing, cancel := context.WithTimeout(serving, requestTimeout)
	defer cancel()
	// What is still open by then, the API server has given up on.
	_ = server.Shutdown(closing)
	return nil
}

func (s *Server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := s.registrar.serving.Load(); serving != nil {
		return &serving.certificate, nil
	}
	return nil, errUnregistered
}

// Ready returns nil once the API server has been told how to call the webhook. A later
// failure to tell it again is only logged, since leaving the Service would open the gate.
func (s *Server) Ready() error {
	switch {
	case !s.registrar.registered.Load():
		return errUnregistered
	case s.registrar.now().After(s.registrar.serving.Load().certificate.Leaf.NotAfter):
		return errExpired
	default:
		return s.Alive()
	}
}

// Alive returns nil unless only a restart can help.
func (s *Server) Alive() error {
	if s.failed.Load() {
		return errNoPort
	}
	return nil
}

// ServeHTTP answers on any path, so the gate stays closed while a lost path is being put back.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serving := s.registrar.serving.Load()
	trusted := serving != nil && subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(serving.path)) == 1 &&
		s.callers.mayBeAPIServer(r.Context(), r.RemoteAddr)
	outcome := invalid
	defer func() { s.requests.WithLabelValues(string(outcome), strconv.FormatBool(trusted)).Inc() }()
	// A stranger keeps none of the connections, and a terminating pod sends the API server on to the next.
	if !trusted || s.terminating.Load() {
		w.Header().Set("Connection", "close")
	}
	if trusted {
		select {
		case s.called <- struct{}{}:
		default:
		}
	} else {
		select {
		case s.untrusted <- struct{}{}:
			defer func() { <-s.untrusted }()
		default:
			outcome = overloaded
			http.Error(w, "too many requests at once; try again", http.StatusTooManyRequests)
			return
		}
	}

	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); errors.As(err, new(*http.MaxBytesError)) {
		http.Error(w, "the body is too large", http.StatusRequestEntityTooLarge)
		return
	} else if err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview", http.StatusBadRequest)
		return
	}
	answer := s.decide
	if review.Request.Resource.Resource == "configmaps" {
		answer = s.checkPolicy
	}
	response, outcome, err := answer(r.Context(), review.Request, trusted)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// This fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
}
