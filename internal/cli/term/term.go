// Package term writes for people: text that is safe to show, tables, and colour
// and live progress where there is a terminal.
package term

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"teardown/internal/printable"
)

// Colour is an ANSI foreground colour.
type Colour int

// The colours.
const (
	Red    Colour = 31
	Green  Colour = 32
	Yellow Colour = 33
)

// Printer writes lines. It keeps the first error, for Err.
type Printer struct {
	out io.Writer
	// terminal is nil unless out is one that understands escape sequences.
	terminal *os.File
	// live counts the lines that the next write erases.
	live int
	err  error
}

// New returns a Printer that uses escape sequences only on a terminal.
func New(out io.Writer) *Printer {
	p := &Printer{out: out}
	// Windows' old console shows the sequences as text. Its Terminal sets WT_SESSION.
	capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	if IsTerminal(out) && capable {
		p.terminal, _ = out.(*os.File)
	}
	return p
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Interactive reports whether Live shows anything.
func (p *Printer) Interactive() bool { return p.terminal != nil }

// Err returns the first write that failed.
func (p *Printer) Err() error { return p.err }

// Line writes one line.
func (p *Printer) Line(text string) { p.write(printable.Line(text) + "\n") }

// Linef formats one line.
func (p *Printer) Linef(format string, args ...any) { p.Line(fmt.Sprintf(format, args...)) }

// Lines writes each line.
func (p *Printer) Lines(lines []string) {
	for _, line := range lines {
		p.Line(line)
	}
}

// Labelled writes a line that starts with a coloured word.
func (p *Printer) Labelled(colour Colour, label, text string) {
	if p.terminal != nil && os.Getenv("NO_COLOR") == "" {
		label = fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, label)
	}
	p.write(label + " " + printable.Line(text) + "\n")
}

// Live shows lines on a terminal until the next write replaces them. They are cut
// to its size, since what has wrapped or scrolled away cannot be erased.
func (p *Printer) Live(lines []string) {
	if p.terminal == nil {
		return
	}
	width, height, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width < 2 || height < 2 {
		width, height = 80, 24
	}
	lines = lines[:min(len(lines), height-1)]
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "%.*s\n", width-1, printable.Line(line))
	}
	p.write(text.String())
	p.live = len(lines)
}

func (p *Printer) write(text string) {
	if p.live > 0 {
		text, p.live = fmt.Sprintf("\x1b[%dA\x1b[J", p.live)+text, 0
	}
	if p.err == nil {
		_, p.err = io.WriteString(p.out, text)
	}
}

// Table aligns rows as kubectl does.
func Table(indent string, rows [][]string) []string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a strings.Builder never fails
	lines := Split(text.String())
	for i := range lines {
		lines[i] = indent + strings.TrimRight(lines[i], " ")
	}
	return lines
}

// Split returns the lines of a text that are not empty.
func Split(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// Count puts a number before a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Notes are sentences for the user, each of which is said once.
type Notes []string

// Addf adds a sentence, unless it is there.
func (n *Notes) Addf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*n, text) {
		*n = append(*n, text)
	}
}
