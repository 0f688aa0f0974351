package prestop_test

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"testing"

	"teardown/config"
	"teardown/internal/prestop"
)

func TestStepsRunInOrderAsProcesses(t *testing.T) {
	for name, tt := range map[string]struct{ first, wantError, wantFiles string }{
		"capture":         {first: `exec: [echo, "a b;*"], until: {exec: [echo, $(ID)], matches: ^a b}`, wantFiles: "a b;*@192.0.2.7"},
		"exit code":       {first: `exec: [sh, -c, "echo a; exit 3"]`, wantError: `step 1 of 2: exec "sh": it exited with code 3`},
		"no such program": {first: `exec: [./absent]`, wantError: "no such program"},
		"timeout":         {first: `exec: [sleep, 600], timeout: 1s`, wantError: "did not exit within 1s"},
		"deadline":        {first: `exec: [echo, a], until: {exec: ["false"]}, deadline: 1s`, wantError: "its deadline of 1s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			steps, err := prestop.ParseSteps(fmt.Sprintf(`[{capture: ID, %s}, {exec: [touch, "%s/$(ID)@$(POD_IP)"]}]`, tt.first, dir))
			if err != nil {
				t.Fatal(err)
			}
			err = prestop.Stop{
				Pod: "my-db-10", PodIP: netip.MustParseAddr("192.0.2.7"), Cluster: cluster{set: set(0, 1)}.reader(), Log: io.Discard,
				Hooks: map[prestop.Cause][]config.Hook{prestop.Removed: steps},
			}.Run(t.Context())
			var files []string
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				files = append(files, entry.Name())
			}
			if strings.Join(files, " ") != tt.wantFiles || (err == nil) != (tt.wantError == "") || !strings.Contains(fmt.Sprint(err), tt.wantError) {
				t.Errorf("made %q, error %v; want %q, error %q", files, err, tt.wantFiles, tt.wantError)
			}
		})
	}
}

func TestFieldsForARuleAreRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"{exec: [a], when: delete}":                   `"when"`,
		"[{exec: [a]}, {exec: [a], once: true}]":      `step 2 of 2: "once"`,
		"{port: 1, path: /, peer: true}":              `"peer"`,
		"{exec: [a], until: {exec: [b, $(PEER_IP)]}}": "$(PEER_IP)",
		"{exec: [a], container: db}":                  `"container"`,
	} {
		if _, err := prestop.ParseSteps(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: error = %v; want one with %s", text, err, want)
		}
	}
}
