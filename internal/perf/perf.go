// Package perf is what `weft perf` measures: latency and throughput between two processes, through the
// public API, and the same over a plain socket.
package perf

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Test is a pattern of traffic.
type Test string

// The tests. Rate and Bandwidth differ only in their usual sizes.
const (
	Latency   Test = "latency"   // blocking ping-pong
	Rate      Test = "rate"      // one way, posted, Window at a time
	Bandwidth Test = "bandwidth" // likewise
	Callers   Test = "callers"   // many goroutines make blocking calls on one connection
	Put       Test = "put"       // posted, Window at a time
	Get       Test = "get"       // blocking
	FetchAdd  Test = "fadd"      // blocking, on a uint64
	Visit     Test = "visit"     // Attach, Get and Close; only bench/versus runs it

	// Operations is not timed. It checks every kind of operation, and is not among Tests.
	Operations Test = "operations"

	// In a Plan, these are Latency and Bandwidth with Trial.Stream.
	StreamLatency   Test = streamPrefix + Latency
	StreamBandwidth Test = streamPrefix + Bandwidth
	streamPrefix         = "stream-"
)

// split returns the test of a Trial, and whether that is on a stream.
func (t Test) split() (Test, bool) {
	name, stream := strings.CutPrefix(string(t), streamPrefix)
	return Test(name), stream
}

// Remote reports whether t is about remote memory rather than messages.
func (t Test) Remote() bool { return t == Put || t == Get || t == FetchAdd || t == Visit }

// Timed reports whether t is judged by its time, which should be low, rather than by a rate.
func (t Test) Timed() bool { return t == Latency || t == FetchAdd || t == Visit || t.Collective() }

// Tests lists the tests between two processes, in the order in which they run.
var Tests = []Test{Latency, Rate, Bandwidth, Callers, Put, Get, FetchAdd, StreamLatency, StreamBandwidth}

// Sizes returns the message sizes for which a test is usually run.
func (t Test) Sizes() []Size {
	switch t {
	case Latency:
		return []Size{8, 256, 4 << 10, 64 << 10, 1 << 20}
	case Rate:
		return []Size{8, 64, 512}
	case Callers:
		return []Size{64}
	case Put, Get:
		return []Size{8, 4 << 10, 1 << 20}
	case StreamLatency:
		return []Size{8, 4 << 10}
	case StreamBandwidth:
		return []Size{4 << 10, 64 << 10, 1 << 20}
	case FetchAdd:
		return []Size{8}
	case Barrier:
		return []Size{0}
	}
	if t.Collective() {
		return []Size{8, 1 << 10, 64 << 10, 1 << 20, 16 << 20}
	}
	return []Size{4 << 10, 16 << 10, 64 << 10, 1 << 20, 16 << 20}
}

// Window is how many posted operations each end keeps in flight, as in ucx_perftest.
const Window = 32

// A Trial is one measurement.
type Trial struct {
	Test  Test
	Size  Size
	Check bool // write and verify every byte, which then counts in the time
	// Baseline has it done without Weft: messages over a socket, and remote memory within the process.
	Baseline bool

	Callers   int    // how many, in the test of that name
	Operation string // the name of a check, in the operations test

	Stream     bool // on a stream instead of messages
	Registered bool // the region is not allocated
	Blocking   bool // Put is not posted
	Posted     bool // Get is
}

// String names the trial for a person.
func (t Trial) String() string {
	switch t.Test {
	case Callers:
		return fmt.Sprintf("%s, %s", t.Test, callsLabel(t.Callers, t.Size))
	case Operations:
		return fmt.Sprintf("%s, %s", t.Test, t.Operation)
	}
	return fmt.Sprintf("%s, %v", t.Test, t.Size)
}

func callsLabel(callers int, size Size) string { return fmt.Sprintf("%d x %v", callers, size) }

// A Result is what a trial measured. Latencies are one way: half a round trip. In the callers test, a call and its
// reply count as one message.
type Result struct {
	Messages       int     `json:"messages"`
	MeanNanos      float64 `json:"mean_ns"`
	P50Nanos       float64 `json:"p50_ns,omitempty"`
	P99Nanos       float64 `json:"p99_ns,omitempty"`
	MessagesPerSec float64 `json:"messages_per_sec"`
	BytesPerSec    float64 `json:"bytes_per_sec"`
	// Allocations is per message, in the measuring process.
	Allocations float64 `json:"allocations_per_message"`
}

func newResult(messages int, size Size, elapsed time.Duration) Result {
	rate := float64(messages) / elapsed.Seconds()
	return Result{Messages: messages, MeanNanos: 1e9 / rate, MessagesPerSec: rate, BytesPerSec: rate * float64(size)}
}

// A path is the way by which the messages of a trial travel.
type path interface {
	// pingPong makes round trips from to the one before end; echo is their other side.
	pingPong(ctx context.Context, in, out *payloads, from, end int) error
	echo(ctx context.Context, in, out *payloads, n int) error
	// sendAll and receiveAll move n messages as fast as they can.
	sendAll(ctx context.Context, p *payloads, n int) error
	receiveAll(ctx context.Context, p *payloads, n int) error
}

// A request asks the server for its side of Count messages or round trips.
type request struct {
	Trial
	Count      int
	OpenStream bool // instead
	Describe   bool // instead, it asks for the server's HostInfo
	Seed       int  // of the bytes in a check
}

func (t Trial) check() error {
	switch {
	case !slices.Contains(Tests, t.Test) && t.Test != Visit:
		return fmt.Errorf("there is no test %q", t.Test)
	case t.Size < 0 || t.Size > MaxSize:
		return fmt.Errorf("a size of %d bytes is beyond the limit of %v", t.Size, MaxSize)
	case t.Test == Callers:
		return t.checkCallers()
	}
	return nil
}
