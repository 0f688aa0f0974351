package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// measured is a row that has results.
type measured struct {
	name string
	result
}

func report(folder, svg string) error {
	var all []measured
	var failures []error
	for _, r := range rows {
		text, err := os.ReadFile(filepath.Join(folder, r.name+".json"))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		m := measured{name: r.name}
		if err := errors.Join(err, json.Unmarshal(text, &m.result)); err != nil {
			return fmt.Errorf("reading the results of %s: %w", r.name, err)
		}
		if m.Failed {
			failures = append(failures, fmt.Errorf("%s did not finish", r.name))
		} else {
			all = append(all, m)
		}
	}
	if len(all) == 0 {
		return errors.Join(append(failures, fmt.Errorf("%s holds no results", folder))...)
	}
	fmt.Print(asTable(all))
	if svg != "" {
		failures = append(failures, os.WriteFile(svg, []byte(asChart(all)), 0o644))
	}
	return errors.Join(failures...)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure keeps about three digits.
func figure(value float64) string {
	switch {
	case value >= 100 || value == math.Trunc(value):
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	default:
		return fmt.Sprintf("%.2f", value)
	}
}

func asTable(all []measured) string {
	var out strings.Builder
	out.WriteString("\n| Row | Series | Median | Least to most | Repeats | Load |\n|---|---|--:|--:|--:|--:|\n")
	for _, m := range all {
		name, load := "`"+m.name+"`", fmt.Sprintf("%.1f", median(m.Load))
		for _, s := range m.Series {
			fmt.Fprintf(&out, "| %s | %s | %s %s | %s to %s | %d | %s |\n", name, s.Name,
				figure(median(s.Samples)), s.Unit, figure(slices.Min(s.Samples)), figure(slices.Max(s.Samples)), len(s.Samples), load)
			name, load = "", ""
		}
	}
	return out.String()
}

// asChart draws the times of each row that sets the function against a baseline, each
// row on a scale of its own.
func asChart(all []measured) string {
	const left, width, line = 430, 320, 20
	var body strings.Builder
	y := 8
	for _, m := range all {
		times := slices.DeleteFunc(slices.Clone(m.Series), func(s *series) bool { return s.Unit != secondsUnit })
		isOurs := func(s *series) bool { return strings.HasPrefix(s.Name, withFunction) }
		if len(times) < 2 || !slices.ContainsFunc(times, isOurs) {
			continue
		}
		var most float64
		for _, s := range times {
			most = max(most, slices.Max(s.Samples))
		}
		x := func(value float64) float64 { return left + width*value/most }
		fmt.Fprintf(&body, "<text x=\"16\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y+line, m.name)
		for _, s := range times {
			y += line
			colour := "#b6bec7"
			if isOurs(s) {
				colour = "#2b7bba"
			}
			middle, upper := median(s.Samples), x(slices.Max(s.Samples))
			fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-8, y, html.EscapeString(s.Name))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"14\" fill=\"%s\"/>\n", left, y-12, x(middle)-left, colour)
			fmt.Fprintf(&body, "<path d=\"M%.1f %dH%.1f\" stroke=\"#1f2328\"/>\n", x(slices.Min(s.Samples)), y-5, upper)
			fmt.Fprintf(&body, "<text x=\"%.1f\" y=\"%d\">%s s</text>\n", upper+6, y, figure(middle))
		}
		y += line / 2
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Times beside their baselines: the median as a bar, least to most as a line</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%[3]s</svg>
`, left+width+70, y+8, &body)
}
