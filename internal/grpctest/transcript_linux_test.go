package grpctest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A transcript is what a program has seen. It has one list of lines for each observer, such as the client or the
// handler, because the order between observers is not defined.
type transcript struct {
	mu    sync.Mutex
	lines map[string][]string
}

func (tr *transcript) note(observer, what string, values ...any) {
	parts := []string{what + ":"}
	for _, v := range values {
		parts = append(parts, describe(v))
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.lines == nil {
		tr.lines = map[string][]string{}
	}
	tr.lines[observer] = append(tr.lines[observer], strings.Join(parts, " "))
}

// text returns all the lines, each with its observer in front.
func (tr *transcript) text() (lines []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, observer := range slices.Sorted(maps.Keys(tr.lines)) {
		for _, line := range tr.lines[observer] {
			lines = append(lines, observer+": "+line)
		}
	}
	return lines
}

// difference returns the lines that only want has, marked "-", and those that only got has, marked "+".
// A line that has moved is in both.
func difference(want, got []string) string {
	common := commonLengths(want, got)
	var out strings.Builder
	for i, j := 0, 0; i < len(want) || j < len(got); {
		switch {
		case i < len(want) && j < len(got) && want[i] == got[j]:
			i, j = i+1, j+1
		case j == len(got) || i < len(want) && common[i+1][j] >= common[i][j+1]:
			fmt.Fprintln(&out, "-", want[i])
			i++
		default:
			fmt.Fprintln(&out, "+", got[j])
			j++
		}
	}
	return out.String()
}

// commonLengths returns, at [i][j], the length of the longest common subsequence of a[i:] and b[j:].
func commonLengths(a, b []string) [][]int {
	lengths := make([][]int, len(a)+1)
	for i := range lengths {
		lengths[i] = make([]int, len(b)+1)
	}
	for i := range slices.Backward(a) {
		for j := range slices.Backward(b) {
			lengths[i][j] = max(lengths[i+1][j], lengths[i][j+1])
			if a[i] == b[j] {
				lengths[i][j] = lengths[i+1][j+1] + 1
			}
		}
	}
	return lengths
}
