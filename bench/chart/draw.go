package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The layout, in pixels. The scale is logarithmic, so that twice as slow is as long as twice as fast.
const (
	width, top, pitch = 820, 56, 15
	namesEnd, evenAt  = 300, 410
	perDoubling       = 64

	faster, slower = "#2a6f97", "#c1440e"
)

func position(times float64) float64 { return evenAt + perDoubling*math.Log2(times) }

// withHeadings puts a bar without a name before each machine's.
func withHeadings(bars []bar) (lines []bar) {
	var machine string
	for _, b := range bars {
		if b.machine != machine {
			machine, lines = b.machine, append(lines, bar{machine: b.machine})
		}
		lines = append(lines, b)
	}
	return lines
}

func draw(bars []bar) string {
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	lines := withHeadings(bars)
	bottom := top + pitch*len(lines)
	line(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="11">`, width, bottom+10)
	line(`<rect width="100%%" height="100%%" fill="white"/>`)
	line(`<text x="%d" y="22" font-size="15" text-anchor="middle">How many times as fast as UCX</text>`, width/2)
	for times := 0.5; times <= 32; times *= 2 {
		line(`<path d="M%.0f %dV%d" stroke="#ddd"/>`, position(times), top-4, bottom)
		line(`<text x="%.0f" y="%d" text-anchor="middle">%g×</text>`, position(times), top-10, times)
	}
	for i, b := range lines {
		y := top + pitch*i
		if b.name == "" {
			line(`<text x="10" y="%d" font-weight="bold">%s</text>`, y+10, html.EscapeString(b.machine))
			continue
		}
		end, colour := position(b.times), faster
		if b.times < 1 {
			colour = slower
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, namesEnd, y+10, html.EscapeString(b.name))
		line(`<path d="M%d %dH%.1f" stroke="%s" stroke-width="11"/>`, evenAt, y+6, end, colour)
		line(`<text x="%.0f" y="%d">%.2f</text>`, max(end, evenAt)+4, y+10, b.times)
	}
	line(`</svg>`)
	return svg.String()
}
