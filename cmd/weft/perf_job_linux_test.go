package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/weft/weft/internal/perf"
	. "github.com/weft/weft/internal/testenv"
)

func TestPerfChecksEveryCollectiveInAJobOfRun(t *testing.T) {
	for _, transports := range []string{"", "tcp"} {
		t.Setenv("WEFT_TRANSPORTS", transports)
		args := []string{"run", "-n", "3", Must(os.Executable()), "perf", "--check", "--json", "--size", "8,20K", "--duration", "1ms"}
		for _, test := range perf.Collectives {
			args = append(args, string(test))
		}
		cmd := Command(t, "weft", args...)
		var report perf.JobReport
		NoError(t, json.Unmarshal(Must(cmd.Output()), &report))
		Equal(t, "the ranks", report.Ranks, 3)
		Equal(t, "the rows", len(report.Rows), 2*len(perf.Collectives)-1)
		for _, row := range report.Rows {
			Equal(t, string(row.Test)+" has a time", row.Weft.MeanNanos > 0, true)
		}
	}
}
