package perf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft"
)

// A Plan is a series of trials.
type Plan struct {
	Tests      []Test // all, if empty
	Sizes      []Size // each test's own, if empty
	Callers    []int  // for the test of that name; the usual numbers, if empty
	Check      bool
	Registered bool          // regions are registered, not allocated
	Duration   time.Duration // of each trial
}

// A Report is the results of a plan.
type Report struct {
	Transport  string `json:"transport"`
	Route      string `json:"route"`
	TLS        bool   `json:"tls"`
	Checked    bool   `json:"checked"`
	Registered bool   `json:"registered"`
	// The two ends, in a run that checks. Server is nil if it was not reached, or is too old to describe itself.
	Client *HostInfo `json:"client,omitempty"`
	Server *HostInfo `json:"server,omitempty"`
	// Checks has the results of the operations test.
	Checks []CheckResult `json:"operations,omitempty"`
	// The cache-line floor, measured before and after. It is 0 where it could not be.
	FloorBeforeNanos float64 `json:"floor_before_ns,omitempty"`
	FloorAfterNanos  float64 `json:"floor_after_ns,omitempty"`
	Rows             []Row   `json:"results"`
	// Notes says what was skipped, and why.
	Notes []string `json:"notes,omitempty"`
	// Error says why the run failed.
	Error string `json:"error,omitempty"`

	noFloor error
}

// A Row is one test at one size.
type Row struct {
	Test Test `json:"test"`
	Size Size `json:"size_bytes"`
	// Callers is set in the test of that name.
	Callers int    `json:"callers,omitempty"`
	Weft    Result `json:"weft"`
	// Baseline is a socket for messages, and the same work within one process for remote memory.
	Baseline *Result `json:"baseline,omitempty"`
}

func (p Plan) trials() []Trial {
	tests := p.Tests
	if len(tests) == 0 {
		tests = Tests
	}
	if len(p.Tests) == 0 && len(p.Sizes) > 0 {
		tests = []Test{Latency, Bandwidth, Put, Get} // at the same sizes, Rate would repeat Bandwidth
	}
	var trials []Trial
	for _, test := range tests {
		if test == Operations {
			continue
		}
		sizes := p.Sizes
		if len(sizes) == 0 || test == FetchAdd || test == Barrier {
			sizes = test.Sizes()
		}
		base, stream := test.split()
		for _, size := range sizes {
			if stream && size == 0 { // a stream has no empty message
				continue
			}
			for _, callers := range p.callers(test) {
				trials = append(trials, Trial{Test: base, Stream: stream, Size: size, Callers: callers, Check: p.Check, Registered: p.Registered})
			}
		}
	}
	return trials
}

// callers returns the values of Trial.Callers for a test.
func (p Plan) callers(test Test) []int {
	switch {
	case test != Callers:
		return []int{0}
	case len(p.Callers) == 0:
		return usualCallers
	}
	return p.Callers
}

// skipNote returns a note for an error that only concerns a trial which was not asked for by name, and else "".
func (p Plan) skipNote(t Trial, err error) string {
	switch {
	case errors.Is(err, errNoCallersTest) && len(p.Tests) == 0:
		return fmt.Sprintf("Skipped %s: %v.", t.Test, err)
	case errors.Is(err, errCallsTooLarge) && len(p.Callers) == 0 && t.Callers > 1:
		return fmt.Sprintf("Skipped %v: %v.", t, err)
	}
	return ""
}

// hasOperations reports whether the plan has the operations test.
func (p Plan) hasOperations() bool {
	return slices.Contains(p.Tests, Operations) || p.Check && len(p.Tests) == 0
}

// Run carries out the plan against the server at addr, and calls starting before each check and row. After an error,
// the report has all that was learned until then.
func (p Plan) Run(ctx context.Context, cfg *weft.Config, addr string, starting func(step, steps int, t Trial)) (Report, error) {
	r := Report{Checked: p.Check, Registered: p.Registered, Rows: []Row{}}
	if p.Check || p.hasOperations() {
		r.Client = thisHost(weft.PeerInfo{})
	}
	c, err := Connect(ctx, cfg, addr)
	if err == nil {
		err = p.run(ctx, c, &r, starting)
		err = errors.Join(err, c.Close())
	}
	if err != nil {
		r.Error = printable(err.Error())
	}
	return r, err
}

func (p Plan) run(ctx context.Context, c *Client, r *Report, starting func(step, steps int, t Trial)) (err error) {
	info := c.Info()
	r.Transport, r.Route, r.TLS = info.Transport, printable(info.Route), info.TLS != nil && info.Transport == "tcp"
	if r.Client != nil {
		r.Client.Route = r.Route
		r.Server, err = c.serverHost(ctx)
		if err != nil {
			return err
		}
	}
	trials := p.trials()
	step, steps := 0, len(trials)
	next := func(t Trial) {
		step++
		starting(step, steps, t)
	}
	switch {
	case !p.hasOperations():
	case !c.serverHasOperations && len(p.Tests) == 0:
		r.Notes = append(r.Notes, fmt.Sprintf("Skipped %s: %v.", Operations, errNoOperationsTest))
	default:
		steps += len(checks)
		err = c.runChecks(ctx, r, checks, checkLimit, next)
	}
	if err != nil || len(trials) == 0 { // trials have no time limit, so the fault that failed a check could hang them
		return err
	}
	return p.measure(ctx, c, r, trials, next)
}

func (p Plan) measure(ctx context.Context, c *Client, r *Report, trials []Trial, starting func(Trial)) error {
	r.FloorBeforeNanos, r.noFloor = Floor()
	for _, t := range trials {
		starting(t)
		row, err := c.row(ctx, t, p.Duration)
		if note := p.skipNote(t, err); note != "" {
			r.Notes = slices.Compact(append(r.Notes, note))
			continue
		}
		if err != nil {
			return fmt.Errorf("%v: %w", t, err)
		}
		r.Rows = append(r.Rows, row)
	}
	if r.noFloor == nil {
		r.FloorAfterNanos, r.noFloor = Floor()
	}
	return nil
}

func (c *Client) row(ctx context.Context, t Trial, duration time.Duration) (row Row, err error) {
	row = Row{Test: t.Test, Size: t.Size, Callers: t.Callers}
	if t.Stream {
		row.Test = streamPrefix + t.Test
	}
	row.Weft, err = c.Measure(ctx, t, duration)
	if err != nil || !c.HasSocket() && !t.Test.Remote() || t.Size == 0 && t.Test != Callers { // a stream has no empty message
		return row, err
	}
	t.Baseline = true
	baseline, err := c.Measure(ctx, t, duration)
	row.Baseline = &baseline
	return row, err
}

// String returns the report as tables, without the descriptions of the two ends.
func (r Report) String() string {
	var b strings.Builder
	b.WriteString(r.summary())
	if len(r.Checks) > 0 {
		b.WriteString("\n" + string(Operations) + "\n")
	}
	for _, c := range r.Checks {
		b.WriteString(c.line())
	}
	socket := "Unix socket"
	if r.Transport != "shm" {
		socket = "net.Conn"
	}
	for i, row := range r.Rows {
		if i == 0 || r.Rows[i-1].Test != row.Test {
			b.WriteString("\n" + tableLine(row.heading(socket)))
		}
		b.WriteString(tableLine(row.cells()))
	}
	if len(r.Notes) > 0 {
		b.WriteString("\n" + strings.Join(r.Notes, "\n") + "\n")
	}
	if r.Error != "" {
		b.WriteString("\nFAILED: " + r.Error + "\n")
	}
	return b.String()
}

func (r Report) summary() string {
	if r.Transport == "" {
		return "No connection was made.\n"
	}
	text := "Two processes over " + r.Transport
	if r.TLS {
		text += " with TLS"
	}
	if r.Registered {
		text += ", with registered regions"
	}
	if r.Checked {
		text += ", every byte checked"
	}
	switch {
	case r.noFloor != nil:
		text += fmt.Sprintf(". No cache-line floor: %v", r.noFloor)
	case r.FloorAfterNanos > 0:
		text += fmt.Sprintf(". Cache-line floor, one way: %s before, %s after", FormatNanos(r.FloorBeforeNanos), FormatNanos(r.FloorAfterNanos))
	}
	if r.Client == nil { // otherwise the route is part of each end's description
		text += ".\nRoute: " + r.Route
	}
	return text + ".\n"
}

func (c CheckResult) line() string {
	outcome, reason := "ok", ""
	if c.Error != "" {
		outcome, reason = "FAILED", "          "+c.Error+"\n"
	}
	return fmt.Sprintf("  %-7s %-48s %9s\n%s", outcome, c.Name, FormatNanos(float64(c.Nanos)), reason)
}

func tableLine(cells []string) string {
	line := fmt.Sprintf("%-16s", cells[0])
	for _, cell := range cells[1:] {
		line += fmt.Sprintf(" %12s", cell)
	}
	return line + "\n"
}

func (r Row) heading(socket string) []string {
	if test, _ := r.Test.split(); test == Latency {
		return []string{string(r.Test), "mean", "p50", "p99", socket, "speed-up"}
	}
	if r.Test == Callers {
		return []string{string(r.Test), "each", "calls", "bytes", "hand-batched", "speed-up"}
	}
	if r.Test.Remote() {
		return []string{string(r.Test), "each", "operations", "bytes", "local", "speed-up"}
	}
	return []string{string(r.Test), "each", "messages", "bytes", socket, "speed-up"}
}

func (r Row) cells() []string {
	w := r.Weft
	cells := []string{r.Size.String(), FormatNanos(w.MeanNanos), FormatNanos(w.P50Nanos), FormatNanos(w.P99Nanos), "-", "-"}
	test, _ := r.Test.split()
	if test != Latency {
		cells[2], cells[3] = Rate.Format(w), Bandwidth.Format(w)
	}
	if test == Callers {
		cells[0] = callsLabel(r.Callers, r.Size)
	}
	if r.Baseline != nil {
		cells[4], cells[5] = test.Format(*r.Baseline), fmt.Sprintf("%.2fx", r.Baseline.MeanNanos/w.MeanNanos)
	}
	return cells
}

// Format returns the figure of r by which the test is judged.
func (t Test) Format(r Result) string {
	switch {
	case t.Timed():
		return FormatNanos(r.MeanNanos)
	case t == Rate || t == Callers:
		return scaled(r.MessagesPerSec, "/s", "k/s", "M/s")
	default:
		return FormatBytes(r.BytesPerSec) + "/s"
	}
}

// FormatBytes returns a number of bytes with three digits.
func FormatBytes(bytes float64) string { return scaled(bytes, "B", "kB", "MB", "GB", "TB") }

// FormatNanos returns a time with three digits.
func FormatNanos(nanos float64) string { return scaled(nanos, "ns", "µs", "ms", "s") }

// scaled returns v with three digits, in the fitting one of units, each of which is 1000 of the one before.
func scaled(v float64, units ...string) string {
	for len(units) > 1 && v >= 999.5 {
		v, units = v/1000, units[1:]
	}
	decimals := 0
	if v < 9.995 {
		decimals = 2
	} else if v < 99.95 {
		decimals = 1
	}
	return fmt.Sprintf("%.*f %s", decimals, v, units[0])
}
