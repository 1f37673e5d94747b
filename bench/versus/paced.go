//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// pacedTrialFactor lengthens these trials, since the kernel may count a running thread's time only at the next tick.
const pacedTrialFactor = 5

// A pacedResult is what evenly spaced calls cost.
type pacedResult struct {
	ServerCPU      time.Duration // for each call
	Latency        time.Duration // the median of whole calls
	CallsPerSecond float64       // lower than was asked for, if calls took longer than their interval
}

// pacedRow compares a Weft server, which gets where.serverConfig, with one on a Unix socket.
func pacedRow(name string, where placement, callsPerSecond int) row {
	where.shape = shape{Name: paced, CallsPerSecond: callsPerSecond}
	return row{name, func(ctx context.Context) (_ []line, err error) {
		runs := make([][2]pacedResult, *pairs)
		for i := range runs {
			for side, socket := range []bool{false, true} {
				trial := perf.Trial{Size: 64, Baseline: socket}
				if runs[i][side], err = runTrial[pacedResult](ctx, where, trial); err != nil {
					return nil, err
				}
			}
		}
		return []line{
			comparePaced(runs, "server CPU", "as much", func(r pacedResult) time.Duration { return r.ServerCPU }),
			comparePaced(runs, "median latency", "as long", func(r pacedResult) time.Duration { return r.Latency }),
		}, nil
	}}
}

// comparePaced reports the pair with the median ratio of one figure. Weft's result is the first of a pair.
func comparePaced(runs [][2]pacedResult, detail, comparison string, figure func(pacedResult) time.Duration) line {
	ratio := func(pair [2]pacedResult) float64 { return float64(figure(pair[0])) / float64(figure(pair[1])) }
	format := func(r pacedResult) string {
		return perf.FormatNanos(float64(figure(r))) + " at " + perf.Rate.Format(perf.Result{MessagesPerSec: r.CallsPerSecond})
	}
	slices.SortFunc(runs, func(a, b [2]pacedResult) int { return cmp.Compare(ratio(a), ratio(b)) })
	median := runs[len(runs)/2]
	return line{
		detail: detail, weft: format(median[0]), peer: "Unix socket " + format(median[1]),
		ratio: fmt.Sprintf("%.2f times %s", ratio(median), comparison),
	}
}

// An exchange sends buf to the server, and overwrites it with the reply.
type exchange func(buf []byte) error

func weftExchange(ctx context.Context, n node, server *weft.Peer) exchange {
	return func(buf []byte) error {
		if err := server.Send(ctx, 0, buf); err != nil {
			return err
		}
		_, err := n.Recv(ctx, weft.Match{From: server}, buf)
		return err
	}
}

func socketExchange(conn net.Conn) exchange {
	return func(buf []byte) error {
		if _, err := conn.Write(buf); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, buf)
		return err
	}
}

// askForCPUTime is the first byte of a request whose reply starts with the server's CPU time. Other requests are echoed.
const askForCPUTime = 1

func makeReply(request []byte) []byte {
	if request[0] == askForCPUTime {
		binary.LittleEndian.PutUint64(request, uint64(cpuTime()))
	}
	return request
}

func (e exchange) serverCPUTime(size perf.Size) (time.Duration, error) {
	buf := make([]byte, size)
	buf[0] = askForCPUTime
	err := e(buf)
	return time.Duration(binary.LittleEndian.Uint64(buf)), err
}

func echoPaced(ctx context.Context, n node, size int) error {
	buf := make([]byte, size)
	for {
		m, err := n.Recv(ctx, weft.Any(), buf)
		if err == nil {
			err = m.From.Send(ctx, m.Tag, makeReply(buf))
		}
		if err != nil {
			return err
		}
	}
}

func echoPacedSocket(conn net.Conn, size int) {
	buf := make([]byte, size)
	for {
		if _, err := io.ReadFull(conn, buf); err != nil {
			return
		}
		if _, err := conn.Write(makeReply(buf)); err != nil {
			return
		}
	}
}

func (r role) timePaced(call exchange) (pacedResult, error) {
	if _, err := r.pacedRound(call, r.Time); err != nil { // the warm-up
		return pacedResult{}, err
	}
	return r.pacedRound(call, pacedTrialFactor*r.Time)
}

func (r role) pacedRound(call exchange, duration time.Duration) (pacedResult, error) {
	interval := time.Second / time.Duration(r.Shape.CallsPerSecond)
	latencies := make([]time.Duration, max(1, duration/interval))
	before, err := call.serverCPUTime(r.Trial.Size)
	if err != nil {
		return pacedResult{}, err
	}
	elapsed, err := callEvenly(call, make([]byte, r.Trial.Size), interval, latencies)
	if err != nil {
		return pacedResult{}, err
	}
	after, err := call.serverCPUTime(r.Trial.Size)
	slices.Sort(latencies)
	calls := len(latencies)
	return pacedResult{(after - before) / time.Duration(calls), latencies[calls/2], float64(calls) / elapsed.Seconds()}, err
}

// callEvenly makes a call for each element of latencies. It spins on the clock between them, since a sleep is too coarse.
// A late call delays those after it, so that they do not come in a burst.
func callEvenly(call exchange, buf []byte, interval time.Duration, latencies []time.Duration) (elapsed time.Duration, err error) {
	epoch := time.Now()
	var start time.Duration
	for i := range latencies {
		for due := start + interval; start < due; {
			start = time.Since(epoch)
		}
		if err := call(buf); err != nil {
			return 0, err
		}
		latencies[i] = time.Since(epoch) - start
	}
	return time.Since(epoch), nil
}
