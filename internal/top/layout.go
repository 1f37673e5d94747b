package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/internal/snapshot"
)

// A page is what is shown, before it is fitted to a size.
type page struct {
	heading []string
	tables  []table
}

// A table has its most important columns first, since those that do not fit are left out.
type table struct {
	columns []column
	rows    []row
	omitted int // rows that the snapshot lacks
}

type column struct {
	title   string
	numeric bool
}

func text(title string) column   { return column{title, false} }
func number(title string) column { return column{title, true} }

type row struct {
	diagnosis
	activity float64  // orders the rows of one severity
	cells    []string // as the snapshot has them, and so not yet fit for a terminal
}

func (t table) sort() {
	slices.SortStableFunc(t.rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.severity, a.severity), cmp.Compare(b.activity, a.activity))
	})
}

func (t table) heldBack() (n int) {
	for _, r := range t.rows {
		if r.severity != fine {
			n++
		}
	}
	return n
}

// A size is that of a terminal, in cells.
type size struct{ width, height int }

// unlimited is for output that is not a screen.
var unlimited = size{math.MaxInt, math.MaxInt}

// lines returns the page within a size.
func (p page) lines(s size) (lines []string) {
	for _, line := range p.heading {
		lines = append(lines, wrap(line, "", s.width)...)
	}
	for i, shown := range p.share(s.width, s.height-len(lines)) {
		if shown > 0 {
			lines = append(append(lines, ""), p.tables[i].lines(shown, s.width)...)
		}
	}
	lines = lines[:min(len(lines), s.height)]
	for i, line := range lines {
		lines[i] = cut(line, s.width)
	}
	return lines
}

// share returns how many rows of each table fit in so many lines. The tables take turns, first with the rows that have a diagnosis.
func (p page) share(width, height int) []int {
	shown := make([]int, len(p.tables))
	for _, least := range []severity{waiting, fine} {
		for added := true; added; {
			added = false
			for i, t := range p.tables {
				if n := shown[i]; n < len(t.rows) && t.rows[n].severity >= least {
					if more := t.linesForRow(n, width); more <= height {
						shown[i], height, added = n+1, height-more, true
					}
				}
			}
		}
	}
	return shown
}

// linesForRow returns how many lines the table gains if it shows row n as well as those before it.
func (t table) linesForRow(n, width int) int {
	lines := 1 + len(t.rows[n].explanation(width))
	if n == 0 {
		lines += 3 // an empty line, the titles, and the count of the rows that are left out
	}
	if n == len(t.rows)-1 && t.omitted == 0 {
		lines--
	}
	return lines
}

func (r row) explanation(width int) (lines []string) {
	for _, reason := range r.reasons {
		lines = append(lines, wrap(reason, "    ", width)...)
	}
	return lines
}

// lines returns the titles and the first n rows.
func (t table) lines(n, width int) []string {
	titles := make([]string, len(t.columns))
	for i, c := range t.columns {
		titles[i] = c.title
	}
	grid := [][]string{titles}
	for _, r := range t.rows[:n] {
		grid = append(grid, printableCells(r.cells, width))
	}
	widths := columnWidths(grid, width)
	lines := []string{t.join(titles, widths)}
	for i, r := range t.rows[:n] {
		lines = append(append(lines, t.join(grid[1+i], widths)), r.explanation(width)...)
	}
	if more := len(t.rows) - n + t.omitted; more != 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// A cell takes at most a third of the width, within these bounds.
const minCellLimit, maxCellLimit = 12, 80

func printableCells(cells []string, width int) []string {
	printable := make([]string, len(cells))
	for i, cell := range cells {
		printable[i] = cut(snapshot.Text(cell), min(max(width/3, minCellLimit), maxCellLimit))
	}
	return printable
}

const gap = "  "

// columnWidths returns those of the first column, and of as many more as fit.
func columnWidths(grid [][]string, width int) (widths []int) {
	for i := range grid[0] {
		widest := 0
		for _, cells := range grid {
			widest = max(widest, widthOf(cells[i]))
		}
		if i > 0 && widest > width {
			break
		}
		widths, width = append(widths, widest), width-widest-len(gap)
	}
	return widths
}

func (t table) join(cells []string, widths []int) string {
	padded := make([]string, len(widths))
	for i, width := range widths {
		padding := strings.Repeat(" ", width-widthOf(cells[i]))
		if t.columns[i].numeric {
			padded[i] = padding + cells[i]
		} else {
			padded[i] = cells[i] + padding
		}
	}
	return strings.TrimRight(strings.Join(padded, gap), " ")
}
