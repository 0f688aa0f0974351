package main

import (
	"cmp"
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
	"time"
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
			failures = append(failures, fmt.Errorf("%s failed, so its figures may be incomplete or wrong", r.name))
		}
		if len(m.Series) > 0 {
			all = append(all, m)
		}
	}
	if len(all) == 0 {
		return errors.Join(append(failures, fmt.Errorf("%s holds no results", folder))...)
	}
	extrapolate(all)
	fmt.Print(asComparisons(all), asTable(all))
	if svg != "" {
		failures = append(failures, os.WriteFile(svg, []byte(asChart(all)), 0o644))
	}
	return errors.Join(failures...)
}

func find(all []measured, row, name string) *series {
	if i := slices.IndexFunc(all, func(m measured) bool { return m.name == row }); i >= 0 {
		return all[i].find(name)
	}
	return nil
}

func extrapolate(all []measured) {
	small := find(all, "owner-1000", byCollector)
	if i := slices.IndexFunc(all, func(m measured) bool { return m.name == "owner-10000" }); i >= 0 && small != nil {
		all[i].Series = append(all[i].Series, &series{Name: extrapolated, Unit: secondsUnit, Samples: []float64{10 * median(small.Samples)}})
	}
}

func percentile(samples []float64, rank int) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)*rank/100-1]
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

// String is a cell of docs/performance.md: the median, and of several samples the least and the most.
func (s *series) String() string {
	text := strings.TrimSpace(figure(median(s.Samples)) + " " + string(s.Unit))
	if len(s.Samples) > 1 {
		text += fmt.Sprintf(" (%s–%s)", figure(slices.Min(s.Samples)), figure(slices.Max(s.Samples)))
	}
	return text
}

func asComparisons(all []measured) string {
	var out strings.Builder
	out.WriteString("\n| Row | Series | teardown | Baseline | Ratio | Target |\n|---|---|--:|--:|--:|--:|\n")
	for _, c := range comparisons {
		// A baseline that is measured only once is in the first idle row.
		ours, baseline := find(all, c.row, c.ours), cmp.Or(find(all, c.row, c.baseline), find(all, "idle-1000", c.baseline))
		if ours == nil || (baseline == nil && c.baseline != "") {
			continue
		}
		value, beside, ratio, target := median(ours.Samples), "", "", fmt.Sprint(c.most, " ", ours.Unit)
		if baseline != nil {
			value /= median(baseline.Samples)
			beside, ratio, target = baseline.String(), fmt.Sprintf("%.2f", value), fmt.Sprint(c.most)
		}
		switch {
		case c.most == 0:
			target = ""
		case c.most < 1:
			ratio, target = fmt.Sprintf("%.1f times faster", 1/value), figure(1/c.most)
		}
		if c.most > 0 && value > c.most {
			target += ": **missed**"
		}
		fmt.Fprintf(&out, "| `%s` | %s | %s | %s | %s | %s |\n", c.row, c.ours, ours, beside, ratio, target)
	}
	return out.String()
}

func asTable(all []measured) string {
	var out strings.Builder
	out.WriteString("\n| Row | Series | Measured |\n|---|---|--:|\n")
	for _, m := range all {
		name := fmt.Sprintf("`%s` (%v, load %.1f)", m.name, m.Took.Round(time.Second), median(m.Load))
		if m.Failed {
			name += " **failed**"
		}
		for _, s := range m.Series {
			fmt.Fprintf(&out, "| %s | %s | %s |\n", name, s.Name, s)
			name = ""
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
