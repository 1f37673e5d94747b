package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestABarIsHowManyTimesAsFastWeftIs(t *testing.T) {
	bars := Must(readBars(`
## A machine
### Small messages
| row | cores | Weft | peer | Weft / peer | target | |
|---|---|---|---|---|---|---|
| latency 8 B | near, 66 ns | 50 ns | UCX 100 ns | 0.50 | ≤ 1 | met |
| latency 8 B, libfabric | near, 74 ns | 121 ns | libfabric 330 ns | 0.37 | ≤ 1 | met |
| rate 8 B | far, 267 ns | 5 M/s | UCX 10 M/s | 0.50 | ≥ 1 | **missed** |`))
	Equal(t, "the bars", fmt.Sprint(bars), "[{A machine latency 8 B, near 2} {A machine rate 8 B, far 0.5}]")
}

func TestTheChartShowsTheFiguresOfTheDocs(t *testing.T) {
	var drawn strings.Builder
	NoError(t, run(strings.NewReader(string(Must(os.ReadFile("../../docs/performance.md")))), &drawn))
	if drawn.String() != string(Must(os.ReadFile("../../docs/performance.svg"))) {
		t.Error("the chart is out of date: go run ./bench/chart <docs/performance.md >docs/performance.svg")
	}
}
