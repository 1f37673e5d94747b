package perf

import (
	"context"
	"fmt"
	"strings"

	"github.com/weft/weft/collective"
)

// A JobReport is the results of a plan of collectives.
type JobReport struct {
	Ranks   int   `json:"ranks"`
	Checked bool  `json:"checked"`
	Rows    []Row `json:"results"`
}

// RunInJob carries out a plan of collectives at one rank, and calls starting before each row.
func (p Plan) RunInJob(ctx context.Context, g *collective.Group, starting func(step, steps int, t Trial)) (JobReport, error) {
	r := JobReport{Ranks: g.Size(), Checked: p.Check}
	trials := p.trials()
	for i, t := range trials {
		if len(p.Sizes) == 0 && !t.fits(g.Size()) {
			continue
		}
		starting(i+1, len(trials), t)
		result, err := MeasureCollective(ctx, g, t, p.Duration)
		if err != nil {
			return r, fmt.Errorf("%v: %w", t, err)
		}
		r.Rows = append(r.Rows, Row{Test: t.Test, Size: t.Size, Weft: result})
	}
	return r, nil
}

// String returns the report as tables.
func (r JobReport) String() string {
	var b strings.Builder
	if r.Ranks == 1 {
		b.WriteString("One rank, which talks to nobody: start several with weft run, mpirun or srun")
	} else {
		fmt.Fprintf(&b, "%d ranks, float32 values", r.Ranks)
	}
	if r.Checked {
		b.WriteString(", every value checked")
	}
	b.WriteString(".\n")
	for i, row := range r.Rows {
		if i == 0 || r.Rows[i-1].Test != row.Test {
			b.WriteString("\n" + tableLine([]string{string(row.Test), "each", "calls", "bytes"}))
		}
		b.WriteString(tableLine([]string{row.Size.String(), row.Test.Format(row.Weft), Rate.Format(row.Weft), Bandwidth.Format(row.Weft)}))
	}
	return b.String()
}
