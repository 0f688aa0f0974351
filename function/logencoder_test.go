package function

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap/zapcore"
)

func TestTheLogEscapesControlCharacters(t *testing.T) {
	const name = "db\x1b\x7f\u009b\u202e"
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	stderr := os.Stderr
	os.Stderr = log
	logger, _ := newLogger(zapcore.WarnLevel)
	os.Stderr = stderr

	logger.With("owner", name).Warnw(name, "pod", name)

	text, _ := os.ReadFile(log.Name())
	var line struct{ Msg, Owner, Pod string }
	if err := json.Unmarshal(text, &line); err != nil || strings.ContainsAny(string(text), name[2:]) || line.Msg != name || line.Owner != name || line.Pod != name {
		t.Errorf("the log has %q: %v", text, err)
	}
}
