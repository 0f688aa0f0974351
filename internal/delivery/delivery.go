// Package delivery posts a CloudEvent through the SDK, with its retries.
package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cecontext "github.com/cloudevents/sdk-go/v2/context"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/protocol"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
)

// The SDK doubles the period before each retry, the first included.
const retryPeriod, retries = 125 * time.Millisecond, 3

// NewClient returns an HTTP client that follows no redirect.
func NewClient(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Send posts an event in binary mode, and tries again after no answer, a 429 or a 5xx.
// It reads no reply, except for the first quote bytes of a refusal, which go into the error.
func Send(ctx context.Context, client *http.Client, url string, e event.Event, quote int64) error {
	sender, err := cehttp.New(cehttp.WithTarget(url), cehttp.WithClient(*client), cehttp.WithIsRetriableFunc(func(status int) bool {
		return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}))
	if err != nil {
		return err
	}
	// The SDK's Send would read the whole of a refusal, however long.
	reply, err := sender.Request(cecontext.WithRetriesExponentialBackoff(ctx, retryPeriod, retries), binding.ToMessage(&e))
	if tries, ok := errors.AsType[*cehttp.RetriesResult](err); ok {
		err = tries.Result
	}
	message, answered := reply.(*cehttp.Message)
	result, ok := errors.AsType[*cehttp.Result](err)
	if !answered || !ok {
		return err
	}
	defer message.Finish(nil) //nolint:errcheck // It only closes the body.
	if protocol.IsACK(result) {
		return nil
	}
	answer := fmt.Sprintf("the answer was %d %s", result.StatusCode, http.StatusText(result.StatusCode))
	if quote == 0 {
		return errors.New(answer)
	}
	text, _ := io.ReadAll(io.LimitReader(message.BodyReader, quote)) // it only adds to the status
	return fmt.Errorf("%s: %q", answer, bytes.TrimSpace(text))
}
