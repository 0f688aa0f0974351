package function

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/test/apiserver"
)

func TestLogLinesKeepTheirFieldsAndAreNotSampled(t *testing.T) {
	var log bytes.Buffer
	logger := newLogger(&log, zapcore.ErrorLevel)
	for range 300 {
		logger.Warn("Hidden")
		logger.Errorw("Shown", "took", time.Second)
	}
	lines := json.NewDecoder(&log)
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

func TestTheLogEscapesControlCharacters(t *testing.T) {
	const name = "db\x1b\x7f\u009b\u202e"
	var log bytes.Buffer
	newLogger(&log, zapcore.WarnLevel).With("owner", name).Warnw(name, "pod", name)

	var line struct{ Msg, Owner, Pod string }
	if err := json.Unmarshal(log.Bytes(), &line); err != nil || strings.ContainsAny(log.String(), name[2:]) || line.Msg != name || line.Owner != name || line.Pod != name {
		t.Errorf("the log has %q: %v", log.String(), err)
	}
}

func TestTheLogLevelFollowsItsConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := apiserver.New(t, "")
		client, err := kube.NewClient(api.Config(), 10)
		if err != nil {
			t.Fatal(err)
		}
		f := &Function{settings: config.Settings{SystemNamespace: "ops", LogLevel: zapcore.WarnLevel}, client: client, logLevel: new(zap.NewAtomicLevelAt(zapcore.WarnLevel))}
		go f.watchLogLevel(logging.WithLogger(t.Context(), zap.NewNop().Sugar()))
		const ours = "namespace: ops, name: config-logging"
		for _, step := range []struct {
			metadata, data string
			want           zapcore.Level
		}{
			{"namespace: ops, name: other", `loglevel.teardown: debug`, zapcore.WarnLevel},
			{"namespace: shop, name: config-logging", `loglevel.teardown: debug`, zapcore.WarnLevel},
			{ours, `loglevel.teardown: debug`, zapcore.DebugLevel},
			{ours, `loglevel.teardown: loud`, zapcore.DebugLevel},
			{ours, `loglevel.controller: debug, zap-logger-config: "{}"`, zapcore.WarnLevel},
			{ours, `loglevel.controller: loud, loglevel.teardown: error`, zapcore.ErrorLevel},
			{ours + ", deletionTimestamp: $NOW", `loglevel.teardown: error`, zapcore.WarnLevel},
		} {
			api.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}", step.metadata, step.data))
			if synctest.Wait(); f.logLevel.Level() != step.want {
				t.Errorf("after {%s} with {%s} the level is %v, want %v", step.metadata, step.data, f.logLevel.Level(), step.want)
			}
		}
	})
}
