package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/rogpeppe/go-internal/testscript"

	"teardown/eventing"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"teardown": main, "kubectl-teardown": main, "kn-teardown": main, "kubectl_complete-teardown": main})
}

// TestScripts runs the commands that need no cluster. test/e2e has the others.
// With UPDATE_SCRIPTS set, it rewrites the expected files that differ.
func TestScripts(t *testing.T) {
	recorded, err := filepath.Abs(filepath.Join("..", "..", "eventing", "testdata", "recorded"))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("RECORDED", recorded)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "windows": saveAsOnWindows, "receiver": startReceiver},
	})
}

// exits CODE PROGRAM [ARG...]
func exits(script *testscript.TestScript, _ bool, args []string) {
	if err := script.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		script.Fatalf("got %v, want the exit code %s", err, args[0])
	}
}

// windows utf-8|utf-16 FILE... gives the files a byte order mark and CRLF.
func saveAsOnWindows(script *testscript.TestScript, _ bool, args []string) {
	for _, file := range args[1:] {
		text := "\ufeff" + strings.ReplaceAll(script.ReadFile(file), "\n", "\r\n")
		saved := []byte(text)
		if args[0] == "utf-16" {
			saved = nil
			for _, unit := range utf16.Encode([]rune(text)) {
				saved = append(saved, byte(unit), byte(unit>>8))
			}
		}
		script.Check(os.WriteFile(script.MkAbs(file), saved, 0o600))
	}
}

// receiver STATUS FILE answers at $URL, and appends the type and the namespace of each event to the file.
func startReceiver(script *testscript.TestScript, _ bool, args []string) {
	status, err := strconv.Atoi(args[0])
	script.Check(err)
	log, err := os.Create(script.MkAbs(args[1]))
	script.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e, err := eventing.Decode(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		namespace, _ := eventing.NamespaceOf(e)
		_, _ = log.WriteString(e.Type() + " " + namespace + "\n")
		w.WriteHeader(status)
	}))
	script.Defer(func() { server.Close(); _ = log.Close() })
	script.Setenv("URL", server.URL)
}
