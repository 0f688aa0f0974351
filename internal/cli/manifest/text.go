// Package manifest reads Kubernetes objects from files as people save them, and
// makes of them a namespace that the planner can work on without a cluster.
package manifest

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// stdinName is the file name that stands for standard input.
const stdinName = "-"

// maxFileBytes is several times a `kubectl get -o json` of ten thousand pods.
const maxFileBytes = 256 << 20

// ReadText returns a file as UTF-8. Windows PowerShell, for one, saves what a command prints as UTF-16.
func ReadText(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != stdinName {
		file, err := os.Open(path) //nolint:gosec // The user names the file.
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s: a file may have %d MiB", path, maxFileBytes>>20)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}
