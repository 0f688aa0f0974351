// Package manifest reads Kubernetes objects from files as people save them, and
// makes of them a namespace that the planner can work on without a cluster.
package manifest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf16"
)

// stdinName is the file name that stands for standard input.
const stdinName = "-"

// maxFileBytes is several times a `kubectl get -o json` of ten thousand pods.
const maxFileBytes = 256 << 20

var byteOrderMark = []byte("\ufeff")

// ReadText returns a file as UTF-8 with plain line ends. Windows PowerShell, for
// one, saves what a command prints as UTF-16.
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
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}):
		text = fromUTF16(text, binary.LittleEndian)
	case bytes.HasPrefix(text, []byte{0xfe, 0xff}):
		text = fromUTF16(text, binary.BigEndian)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New(path + ": not a text file; save it as UTF-8")
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// Files that were joined have a mark at the start of each.
	text = bytes.ReplaceAll(text, append([]byte("\n"), byteOrderMark...), []byte("\n"))
	return bytes.TrimPrefix(text, byteOrderMark), nil
}

func fromUTF16(text []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(text)/2)
	for i := range units {
		units[i] = order.Uint16(text[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}
