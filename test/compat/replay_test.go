package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const replays = "testdata/replay/"

// recorded names a recording of a real ApiServerSource.
func recorded(events, state string) string {
	const dir = root + "/eventing/testdata/recorded/"
	return dir + events + ".events.jsonl --state " + dir + state + ".before.json"
}

func TestSavedTimelines(t *testing.T) {
	t.Parallel()
	var (
		set     = recorded("statefulset-background", "statefulset-background")
		service = recorded("ksvc-background", "ksvc-background")
		etl     = replays + "etl.events.jsonl --state " + replays + "etl.before.json"
	)
	for timeline, args := range map[string]string{
		"statefulset.txt":             set,
		"statefulset-foreground.yaml": recorded("statefulset-foreground", "statefulset-foreground"),
		"statefulset-reference.txt":   recorded("statefulset-reference-mode", "statefulset-background"),
		"statefulset-orphan.json":     recorded("statefulset-orphan-with-finalizer", "statefulset-orphan-with-finalizer"),
		"statefulset-batches.txt":     set + " --config " + replays + "batches.config.yaml",
		"timeout-kill.txt":            set + " --config " + replays + "kill.config.yaml",
		"timeout-release.txt":         set + " --config " + replays + "release.config.yaml",
		"knative.txt":                 service,
		"knative-grace.txt":           service + " --config " + replays + "batches.config.yaml",
		"knative-foreground.json":     recorded("ksvc-foreground", "ksvc-foreground"),
		"namespace.txt":               recorded("namespace", "namespace"),
		"rule.txt":                    etl + " --drain-time 3s --stop-time 10s",
		"rule.json":                   etl + " --drain-time 1s --stop-time 2s",
	} {
		t.Run(timeline, func(t *testing.T) {
			file := replays + timeline
			if *freeze {
				if format := strings.TrimPrefix(filepath.Ext(file), "."); format != "txt" {
					args += " -o " + format
				}
				must(t, os.WriteFile(file, []byte(teardown(t, "replay "+args).output(t)), 0o600))
			}
			teardown(t, "replay "+args+" --expect "+file).output(t)
		})
	}
}
