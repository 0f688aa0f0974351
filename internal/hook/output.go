package hook

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"sync"

	"teardown/internal/printable"
)

// maxShownBytes is how much of a line showOutput gives.
const maxShownBytes = 200

// shown is what came back from one request or command. It is nil unless the step says showOutput.
type shown struct{ body, stderr lastLine }

// beside returns a writer to both output and what is shown.
func (s *shown) beside(output io.Writer) io.Writer {
	if s == nil {
		return output
	}
	return io.MultiWriter(&s.body, output)
}

// standardError is nil if it is not wanted.
func (s *shown) standardError() io.Writer {
	if s == nil {
		return nil
	}
	return &s.stderr
}

// clause is to append to a failure or a no. A command's complaint comes before its output.
func (s *shown) clause() string {
	if s == nil {
		return ""
	}
	if line := cmp.Or(s.stderr.String(), s.body.String()); line != "" {
		return fmt.Sprintf(" (it said %q)", printable.Short(line, maxShownBytes))
	}
	return " (it said nothing)"
}

// lastLine keeps the start of the last line that is not blank. A command that timed out may still be writing.
type lastLine struct {
	mu            sync.Mutex
	last, current []byte
}

func (l *lastLine) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for part := range bytes.Lines(data) {
		l.current = append(l.current, part[:min(len(part), 2*maxShownBytes-len(l.current))]...)
		if line := bytes.TrimSpace(l.current); len(line) > 0 {
			l.last = append(l.last[:0], line...)
		}
		if bytes.HasSuffix(part, []byte("\n")) {
			l.current = l.current[:0]
		}
	}
	return len(data), nil
}

func (l *lastLine) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.last)
}
