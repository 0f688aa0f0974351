package function

import (
	"context"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"knative.dev/pkg/logging"
)

// keepAwakeEvery is shorter than the shortest stable window of Knative's autoscaler, 6 s.
const keepAwakeEvery = 3 * time.Second

// keepAwake calls the function's own address while it is busy. Knative scales on
// requests alone, and a teardown goes on long after its event has been answered.
func keepAwake(ctx context.Context, address string, busy func() bool) {
	client := &http.Client{Timeout: keepAwakeEvery}
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		if !busy() {
			return
		}
		if err := call(ctx, client, strings.TrimSuffix(address, "/")+livenessPath); err != nil && ctx.Err() == nil {
			logging.FromContext(ctx).Warnw("Could not keep the function awake; if it is scaled to zero, the next ping resumes its teardowns", "error", err)
		}
	}, keepAwakeEvery)
}

func call(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
