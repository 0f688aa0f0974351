package function

import (
	"errors"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"teardown/eventing"
	"teardown/internal/printable"
)

const (
	readinessPath = "/health/readiness"
	livenessPath  = "/health/liveness"
	metricsPath   = "/metrics"

	// maxLargeEvents bounds memory: it is how many events above smallEventBytes, or of
	// unknown length, are read at once. Probes and ordinary events never wait for them.
	maxLargeEvents  = 8
	smallEventBytes = 64 << 10

	// maxErrorBytes stays well under what the Broker can put in a dead letter.
	maxErrorBytes = 256
)

type receivedCounters struct{ queued, ignored, refused prometheus.Counter }

func newReceivedCounters(registry prometheus.Registerer) receivedCounters {
	events := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "teardown_events_received_total", Help: "CloudEvents received, by what became of them.",
	}, []string{"result"})
	return receivedCounters{queued: events.WithLabelValues("queued"), ignored: events.WithLabelValues("ignored"), refused: events.WithLabelValues("refused")}
}

func (f *Function) routes(registry prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", f.receive)
	mux.HandleFunc("GET "+readinessPath, probe(f.Ready))
	mux.HandleFunc("GET "+livenessPath, probe(f.Alive))
	mux.Handle("GET "+metricsPath, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux
}

// receive answers at once, as a slow reply stalls the source's later events. Every
// valid event gets the same empty 202, so that a sender learns nothing of the cluster,
// and because the Broker turns any other body into a failure.
func (f *Function) receive(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength < 0 || r.ContentLength > smallEventBytes {
		select {
		case f.largeEvents <- struct{}{}:
			defer func() { <-f.largeEvents }()
		default:
			f.received.refused.Inc()
			http.Error(w, "too many large events at once; try again", http.StatusTooManyRequests)
			return
		}
	}
	e, err := eventing.Decode(r)
	if err == nil {
		err = f.accept(e, f.dispatcher.Enqueue)
	}
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	f.received.refused.Inc()
	status := http.StatusBadRequest
	if errors.As(err, new(*http.MaxBytesError)) {
		status = http.StatusRequestEntityTooLarge
	}
	// A decoder's errors quote their input.
	http.Error(w, printable.Short(err.Error(), maxErrorBytes), status)
}

func (f *Function) accept(e event.Event, enqueue func(namespace string) bool) error {
	namespace, err := eventing.NamespaceOf(e)
	switch {
	case err != nil:
		return err
	case eventing.IsPing(e):
		f.dispatcher.Resync()
		f.received.queued.Inc()
	case enqueue(namespace):
		f.received.queued.Inc()
	default:
		f.received.ignored.Inc()
	}
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
