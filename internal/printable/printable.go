// Package printable keeps users' text from acting on whatever shows it. An owner
// reference or a file can hold any character.
package printable

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line puts a space for each character that does not print, line ends included.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// Short is Line, cut to at most maxBytes.
func Short(text string, maxBytes int) string {
	const ellipsis = "..."
	if text = Line(text); len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
	}
	return text
}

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
