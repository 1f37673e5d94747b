package rpc

import (
	"context"
	"errors"

	"github.com/weft/weft/internal/meter"
)

// Stats is the figures of all the calls that a [Server] or a [Client] ever had. Package metrics exports them.
type Stats struct {
	_ struct{}

	// Served has the calls that have come to this end, by the name of their handler. Those of methods that have no handler of their own
	// are under "". A call lasts from its arrival until its handler has returned.
	Served map[string]MethodStats
	// Made has the calls that this end has made: a server's are those through [Request.Caller]. The first 128 methods have their names, and
	// the rest are under "". A call includes connecting, and a stream lasts until its end is read, or it or its client is closed.
	Made map[string]MethodStats
	// Closed is true once the server or client, or its domain, is closed.
	Closed bool
}

// MethodStats is the figures of one method.
type MethodStats struct {
	// Calls counts the calls that have ended, and Errors those of them that have failed. A code that has no name counts as [Unknown].
	// These and InProgress are exact.
	Calls      uint64
	Errors     map[Code]uint64
	InProgress int

	// Latency is a histogram. Element i counts the calls that took at most 2^i microseconds and are in no earlier element, and the last
	// has all that are left. LatencySeconds is the sum of their times.
	//
	// Both are exact until 1,000 calls end within 100 ms. For the next second they are estimates: one call in 64 is chosen at random, and
	// counts 64 times.
	Latency        []uint64
	LatencySeconds float64
}

// Stats returns the figures of the server's calls. It does not wait for any of them.
func (s *Server) Stats() Stats { return s.host.stats() }

// Stats returns the figures of the client's calls. A client from [Request.Caller] has none of its own: its calls count in the Stats of
// the server or client that it has come from.
func (c *Client) Stats() Stats {
	if c.dialer == nil {
		return Stats{Closed: isClosed(c.conn.Load().peerDone)}
	}
	return c.host.stats()
}

func (h *host) stats() Stats {
	closed := h.ctx.Err() != nil // first, so that the figures have every call that began before
	return Stats{Closed: closed, Served: meter.Read[MethodStats](&h.served), Made: meter.Read[MethodStats](&h.made)}
}

// meterOf takes nil for an unknown method.
func (h *host) meterOf(m *method) *meter.Method {
	if m == nil {
		return h.served.Find("")
	}
	return m.meter
}

// code returns 0 for nil.
func (e *Error) code() uint32 {
	if e == nil {
		return 0
	}
	return uint32(e.Code)
}

// meterUntilEnd counts the outcome of a stream that this end has opened. Closing the host ends the call, but not the stream's context.
func (s *Stream) meterUntilEnd(call meter.Call) {
	stop := context.AfterFunc(s.conn.host.ctx, func() { call.End(errClosed.code()) })
	context.AfterFunc(s.ctx, func() {
		if !stop() {
			return
		}
		failure := contextError(s.ctx)
		if failure == handlerReturned.failure { // recvErr was set before that, and is final
			failure, _ = errors.AsType[*Error](s.recvErr)
		}
		call.End(failure.code())
	})
}
