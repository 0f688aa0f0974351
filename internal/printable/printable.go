// Package printable keeps users' text from acting on whatever shows it. An owner
// reference or a file can hold any character.
package printable

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// JSON escapes the unprintable characters that JSON encoders leave raw: DEL, the C1
// controls, and those that reorder or hide text. The value stays the same.
func JSON(encoded []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		// YAML, which this may become, takes no surrogate pair.
		if r > '~' && r <= '\uffff' && !unicode.IsPrint(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	return safe
}

// JSONWriter applies JSON to each write, which must be whole characters, as a log's lines are.
type JSONWriter struct{ To io.Writer }

func (w JSONWriter) Write(encoded []byte) (int, error) {
	_, err := w.To.Write(JSON(encoded))
	return len(encoded), err
}
