package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A bar is how many times as fast as UCX Weft was in one row. Its machine is the second-level heading above it, if any.
type bar struct {
	machine, name string
	times         float64
}

// The columns of a line, which starts with a "|".
const (
	nameColumn = iota + 1
	coresColumn
	_
	peerColumn
	ratioColumn
)

func readBars(text string) (bars []bar, err error) {
	var machine string
	for line := range strings.Lines(text) {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			machine = strings.TrimSpace(heading)
		}
		cells := strings.Split(line, "|")
		cell := func(i int) string { return strings.TrimSpace(cells[i]) }
		if len(cells) <= ratioColumn || !strings.HasPrefix(cell(peerColumn), "UCX ") {
			continue
		}
		times, err := strconv.ParseFloat(cell(ratioColumn), 64)
		if err != nil || times <= 0 {
			return nil, fmt.Errorf("the row %q has no ratio", cell(nameColumn))
		}
		if isRate := strings.HasSuffix(cell(peerColumn), "/s"); !isRate {
			times = 1 / times
		}
		cores, _, _ := strings.Cut(cell(coresColumn), ",")
		bars = append(bars, bar{machine, cell(nameColumn) + ", " + cores, times})
	}
	if bars == nil {
		return nil, errors.New("the input has no row beside UCX")
	}
	return bars, nil
}
