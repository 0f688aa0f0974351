package eventing

// These are for `teardown replay`. The function calls none of them, and this is
// the only file of its packages that may import anything under internal/cli.

import (
	"context"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/event"

	"teardown/internal/cli/replay"
	"teardown/internal/delivery"
)

// ReadRecording puts each entry of a recording through Decode, as the function
// would, and calls do with the event. An entry is a CloudEvent in JSON, or an HTTP
// request as {"headers": {...}, "body": ...}.
func ReadRecording(ctx context.Context, text []byte, do func(event.Event) error) error {
	return replay.ReadRecording(ctx, text, Decode, do)
}

// Simulated says what an event tells a simulated cluster.
func Simulated(e event.Event) (replay.Change, error) {
	request, relevant, err := HintOf(e)
	if err != nil {
		return replay.Change{}, err
	}
	return replay.ChangeOf(e, request.Namespace, relevant)
}

// Send posts an event to a function, in binary mode and with retries as a Broker does.
func Send(ctx context.Context, client *http.Client, url string, e event.Event) error {
	const quotedBytes = 256
	return delivery.Send(ctx, client, url, e, quotedBytes)
}
