package function

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
)

func TestLogLinesKeepTheirFieldsAndAreNotSampled(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stderr := os.Stderr
	os.Stderr = file
	logger, _ := newLogger(zapcore.ErrorLevel)
	os.Stderr = stderr
	for range 300 {
		logger.Warn("Hidden")
		logger.Errorw("Shown", "took", time.Second)
	}
	_, _ = file.Seek(0, io.SeekStart)
	lines := json.NewDecoder(file)
	lines.DisallowUnknownFields()
	for i := range 300 {
		var line struct {
			TS                 time.Time
			Level, Msg, Commit string
			Took               float64
		}
		if err := lines.Decode(&line); err != nil || line.TS.IsZero() || line.Level != "error" || line.Msg != "Shown" || line.Took != 1 {
			t.Fatalf("line %d: %+v, %v", i, line, err)
		}
	}
}

// oneWatch answers the first request with a stream, if that asks for our config-logging.
type oneWatch struct{ stream io.ReadCloser }

func (w oneWatch) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/api/v1/namespaces/ops/configmaps" || r.URL.Query().Get("fieldSelector") != "metadata.name=config-logging" {
		return nil, fmt.Errorf("unexpected request for %s", r.URL)
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: w.stream}, nil
}

func TestTheLogLevelFollowsItsConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := logging.WithLogger(t.Context(), zap.NewNop().Sugar())
		stream, server := io.Pipe()
		context.AfterFunc(ctx, func() { _ = server.Close() })
		client, err := kube.NewClient(&rest.Config{Host: "http://localhost", Transport: oneWatch{stream}}, 10)
		if err != nil {
			t.Fatal(err)
		}
		f := &Function{settings: config.Settings{SystemNamespace: "ops", LogLevel: zapcore.WarnLevel}, client: client, logLevel: new(zap.NewAtomicLevelAt(zapcore.WarnLevel))}
		go f.watchLogLevel(ctx)
		for _, step := range []struct {
			change, data string
			want         zapcore.Level
		}{
			{"BOOKMARK", ``, zapcore.WarnLevel},
			{"ADDED", `"loglevel.teardown": "debug"`, zapcore.DebugLevel},
			{"MODIFIED", `"loglevel.teardown": "loud"`, zapcore.DebugLevel},
			{"MODIFIED", `"loglevel.controller": "debug", "zap-logger-config": "{}"`, zapcore.WarnLevel},
			{"MODIFIED", `"loglevel.controller": "loud", "loglevel.teardown": "error"`, zapcore.ErrorLevel},
			{"DELETED", `"loglevel.teardown": "error"`, zapcore.WarnLevel},
		} {
			_, _ = fmt.Fprintf(server, `{"type": %q, "object": {"apiVersion": "v1", "kind": "ConfigMap", "data": {%s},
				"metadata": {"name": "config-logging", "resourceVersion": "1", "annotations": {"k8s.io/initial-events-end": "true"}}}}`, step.change, step.data)
			if synctest.Wait(); f.logLevel.Level() != step.want {
				t.Errorf("after %s {%s} the level is %v, want %v", step.change, step.data, f.logLevel.Level(), step.want)
			}
		}
	})
}
