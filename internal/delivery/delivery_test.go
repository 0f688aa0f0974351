package delivery

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
)

func TestWhatIsRetried(t *testing.T) {
	for status, want := range map[int]int32{202: 1, 307: 1, 400: 1, 404: 1, 413: 1, 429: 4, 500: 4, 503: 4} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "a reply that never ends")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}))
			defer server.Close()
			err := Send(t.Context(), NewClient(0), server.URL, event.New(), 0)
			if got := requests.Load(); got != want || (err == nil) != (status == http.StatusAccepted) {
				t.Errorf("%d requests, want %d; error: %v", got, want, err)
			}
		})
	}
}
