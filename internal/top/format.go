package top

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

func formatCount(n float64) string   { return scaled(n, 1000, "", "k", "M", "G") }
func formatBytes(n float64) string   { return scaled(n, 1024, "B", "KiB", "MiB", "GiB", "TiB") }
func formatSeconds(n float64) string { return scaled(n*1e6, 1000, "µs", "ms", "s") }

// scaled returns n in the largest unit that leaves it at least 1, or a dash if it is not known.
func scaled(n, step float64, units ...string) string {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return "-"
	}
	for len(units) > 1 && n >= step-0.5 {
		n, units = n/step, units[1:]
	}
	decimals := 0
	if n < 10 {
		decimals = 1
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', decimals, 64), ".0") + units[0]
}

func plural(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// runeWidth gives a combining mark a cell too, which can only make a line shorter than it might be.
func runeWidth(r rune) int {
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// widthOf returns how many cells of a terminal s takes.
func widthOf(s string) (cells int) {
	for _, r := range s {
		cells += runeWidth(r)
	}
	return cells
}

// cut ends s with an ellipsis if it takes more than so many cells.
func cut(s string, cells int) string {
	if widthOf(s) <= cells {
		return s
	}
	for at, r := range s {
		cells -= runeWidth(r)
		if cells < 1 {
			return s[:at] + "…"
		}
	}
	return s
}

// wrap breaks a text between its words. Each line starts with the indent.
func wrap(text, indent string, cells int) (lines []string) {
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && widthOf(lines[last])+1+widthOf(word) <= cells {
			lines[last] += " " + word
		} else {
			lines = append(lines, indent+word)
		}
	}
	return lines
}
