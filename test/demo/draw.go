package main

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"
)

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

// share is how much of a scene's width a time takes. Both sides have one scale.
func (s scene) share(d time.Duration, width int) int {
	return int(math.Round(float64(width) * float64(d) / float64(s.end())))
}

// asText fits 80 columns.
func asText(scenes []scene) string {
	const width = 26
	var out strings.Builder
	for _, s := range scenes {
		fmt.Fprintf(&out, "\n%s\n\n%9s%-*s%s\n", s.title, "", width+10, s.sides[0].title, s.sides[1].title)
		for row, first := range s.sides[0].lives {
			line := fmt.Appendf(nil, "%-8s", first.pod)
			for _, side := range s.sides {
				l := side.lives[row]
				serving := min(s.share(l.deleted, width), width-1)
				stopping := max(s.share(l.dead, width)-serving, 1)
				line = fmt.Appendf(line, "|%-*s", width+9, strings.Repeat("█", serving)+strings.Repeat("░", stopping)+" "+seconds(l.dead))
			}
			fmt.Fprintln(&out, strings.TrimRight(string(line), " "))
		}
	}
	return out.String() + "\n| the delete   █ still serving   ░ stopping, until the process is dead\n\n"
}

func asSVG(scenes []scene) string {
	const (
		left, width, column, row = 76, 300, 380, 22
		serving, stopping        = "#2b7bba", "#f0a33a"
	)
	var body strings.Builder
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	bar := func(x, y, length int, colour string) {
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" fill=\"%s\"/>\n", x, y-12, length, colour)
	}

	y := 0
	for _, s := range scenes {
		y += row + 10
		text(16, y, ` font-weight="bold" font-size="15"`, s.title)
		for i, side := range s.sides {
			x := left + i*column
			text(x, y+row+2, ` fill="#57606a"`, side.title)
			for n, l := range side.lives {
				at := y + (n+2)*row + 2
				if i == 0 {
					text(16, at, "", l.pod)
				}
				deleted, dead := s.share(l.deleted, width), s.share(l.dead, width)
				bar(x, at, deleted, serving)
				bar(x+deleted, at, max(dead-deleted, 1), stopping)
				text(x+dead+6, at, "", seconds(l.dead))
			}
		}
		y += (len(s.sides[0].lives)+1)*row + 8
	}
	y += row + 6
	bar(left, y, 14, serving)
	text(left+20, y, "", "still serving after the delete")
	bar(left+column, y, 14, stopping)
	text(left+column+20, y, "", "stopping, until the process is dead")

	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>When each pod stops, without and with teardown</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%[3]s</svg>
`, left+2*column, y+16, &body)
}
