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
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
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

	// requestTimeout is the webhooks' timeoutSeconds, after which no one waits for the answer.
	requestTimeout = 5 * time.Second
	// idleTimeout exceeds the API server's 90 s, so that it never sends on a connection that we are closing.
	idleTimeout = 2 * time.Minute
	// shutdownDelay is how long the Service may take to stop sending requests to a terminating pod.
	shutdownDelay = 5 * time.Second
)

// The reasons for not being ready. They tell a caller nothing about the cluster.
var (
	errNoPort       = errors.New("the webhook cannot use its port")
	errUnregistered = errors.New("the webhook is not registered")
	errExpired      = errors.New("the webhook's certificate has expired")
)

// Server is the gate's webhook.
type Server struct {
	port      uint16
	decider   Decider
	registrar *registrar
	requests  *prometheus.CounterVec
	// untrusted holds a token for each request without the secret that is being answered.
	untrusted   chan struct{}
	terminating atomic.Bool
	failed      atomic.Bool
}

// New makes no request yet. Its clients have a request rate of their own, which no teardown can use up.
func New(settings config.Settings, cluster *rest.Config, decider Decider, registry prometheus.Registerer) (*Server, error) {
	core, coreErr := coreclient.NewForConfig(cluster)
	client, clientErr := dynamic.NewForConfig(cluster)
	if err := errors.Join(coreErr, clientErr); err != nil {
		return nil, fmt.Errorf("configuring the webhook's API client: %w", err)
	}
	r := newRegistrar(settings, core.Secrets(settings.SystemNamespace), client.Resource(Validating), client.Resource(Mutating))
	return newServer(settings.WebhookPort, r, decider, registry), nil
}

func newServer(port uint16, r *registrar, decider Decider, registry prometheus.Registerer) *Server {
	metrics := promauto.With(registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "teardown_webhook_certificate_expiration_timestamp_seconds", Help: "When the webhook's certificate ends, or 0 if it has none.",
	}, func() float64 {
		if serving := r.serving.Load(); serving != nil {
			return float64(serving.certificate.Leaf.NotAfter.Unix())
		}
		return 0
	})
	return &Server{
		port: port, decider: decider, registrar: r, untrusted: make(chan struct{}, maxUntrusted),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "teardown_webhook_requests_total", Help: "Requests to the webhook, by their answer and by whether they came on the secret path.",
		}, []string{"result", "trusted"}),
	}
}

// Run answers until a few seconds after ctx has ended, so that a rolling upgrade never
// opens the gate. If it cannot use its port it says so through Alive, and still waits for ctx.
func (s *Server) Run(ctx context.Context) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", s.port))
	if err == nil {
		err = s.serve(ctx, listener, shutdownDelay)
	}
	if err != nil {
		s.failed.Store(true)
		logging.FromContext(ctx).Errorw("Cannot serve on WEBHOOK_PORT", "error", err)
	}
	<-ctx.Done()
}

func (s *Server) serve(ctx context.Context, listener net.Listener, delay time.Duration) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	server := server.New(s)
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = requestTimeout, requestTimeout, idleTimeout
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
	time.Sleep(delay)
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
	trusted := serving != nil && subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(serving.path)) == 1
	result := "invalid"
	defer func() { s.requests.WithLabelValues(result, strconv.FormatBool(trusted)).Inc() }()
	// A stranger keeps none of the connections, and a terminating pod sends the API server on to the next.
	if !trusted || s.terminating.Load() {
		w.Header().Set("Connection", "close")
	}
	if !trusted {
		select {
		case s.untrusted <- struct{}{}:
			defer func() { <-s.untrusted }()
		default:
			result = "overloaded"
			http.Error(w, "too many requests at once; try again", http.StatusTooManyRequests)
			return
		}
	}

	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); errors.As(err, new(*http.MaxBytesError)) {
		http.Error(w, "the body is too large", http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, "the body is not an AdmissionReview", http.StatusBadRequest)
		return
	}
	attempt, err := attemptOf(review.Request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	attempt.Trusted = trusted
	answer := s.decider.Decide(r.Context(), attempt)
	response, err := responseTo(review.Request, answer)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	case !response.Allowed:
		result = "held"
	case answer.Accepted:
		result = "accepted"
	default:
		result = "allowed"
	}
	w.Header().Set("Content-Type", "application/json")
	// This fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
}
