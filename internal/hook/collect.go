package hook

import (
	"bytes"
	"context"
)

// collect does an action and returns its output. A large one keeps a slot until ctx ends.
func (a attempt) collect(ctx context.Context, action action) ([]byte, error) {
	var (
		output  bytes.Buffer
		hasRoom = a.pod.largeReplies == nil
	)
	err := action.do(ctx, a, writerFunc(func(data []byte) (int, error) {
		if !hasRoom && output.Len()+len(data) > smallReplyBytes {
			if err := a.pod.largeReplies.take(ctx); err != nil {
				return 0, err
			}
			hasRoom = true
			context.AfterFunc(ctx, a.pod.largeReplies.release)
		}
		return output.Write(data)
	}))
	if err != nil {
		return nil, err // a command that timed out may still be writing
	}
	return output.Bytes(), nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
