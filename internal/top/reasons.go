package top

import (
	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/internal/wire"
)

// A severity orders the rows of a table.
type severity int

const (
	fine    severity = iota
	waiting          // something has waited since the last snapshot, which the program may intend
	slow             // it is held back, and may be moving
	stuck            // it is held back, and has not moved since the last snapshot
)

// A diagnosis says in words why a peer or a stream is held back.
type diagnosis struct {
	severity severity
	reasons  []string
}

func (d *diagnosis) add(s severity, reason string) {
	d.severity, d.reasons = max(d.severity, s), append(d.reasons, reason)
}

// A motion is whether something has moved since the last snapshot.
type motion int

const (
	unknown motion = iota // there is no last snapshot
	moving
	still
)

func motionOf[T any](c change[T], total func(T) uint64) motion {
	switch {
	case c.seconds == 0:
		return unknown
	case total(c.now) != total(c.before):
		return moving
	}
	return still
}

// addHeldBack adds a state, and what the motion says of its cause.
func (d *diagnosis) addHeldBack(state string, m motion, ifMoving, ifStill string) {
	switch m {
	case unknown:
		d.add(slow, state)
	case moving:
		d.add(slow, state+": "+ifMoving)
	case still:
		d.add(stuck, state+": "+ifStill)
	}
}

func diagnosePeer(c change[snapshot.Peer], e snapshot.Endpoint) (d diagnosis) {
	d.addInbound(c, e)
	d.addOutbound(c)
	return d
}

// addInbound is about what the peer sends.
func (d *diagnosis) addInbound(c change[snapshot.Peer], e snapshot.Endpoint) {
	p := c.now
	// A short message counts as received when it arrives, so those that still wait are taken off.
	taken := motionOf(c, func(p snapshot.Peer) uint64 { return p.MessagesReceived - uint64(p.Unmatched) })
	switch {
	case p.HeldBack > 0 && int64(p.UnmatchedBytes)+wire.MaxCost > e.PeerBudget:
		d.addHeldBack("its budget here is full", taken,
			"this process receives more slowly than it sends", "nobody here receives its "+plural(p.Unmatched, "waiting message"))
	case p.HeldBack > 0:
		d.addHeldBack("the budget that it shares with the other peers here is full", taken,
			"this process receives more slowly than they send", "this process has yet to receive "+plural(e.Unmatched, "message"))
	case taken == still && p.Stalled == 0 && min(p.Unmatched, c.before.Unmatched) > 0:
		d.add(waiting, "this process has yet to receive "+plural(p.Unmatched, "message")+" from it")
	}
	if p.Stalled > 0 {
		d.add(stuck, "it has stopped in the middle of a large message")
	}
}

// addOutbound is about what this process asks of the peer.
func (d *diagnosis) addOutbound(c change[snapshot.Peer]) {
	p := c.now
	sent := motionOf(c, func(p snapshot.Peer) uint64 { return p.MessagesSent })
	switch {
	case p.AwaitingBudget > 0:
		d.addHeldBack("the peer's budget is exhausted", sent,
			"it receives more slowly than this process sends", "it does not receive what this process sends")
	case p.AwaitingLink > 0:
		d.addHeldBack("the link is full", motionOf(c, func(p snapshot.Peer) uint64 { return p.MessagesSent + bytesOut(p.Stats) }),
			"the peer or the network is slower than this process", "the peer is stopped, or the network is slow")
	case sent == still && min(p.PendingSends, c.before.PendingSends) > 0:
		d.add(waiting, "it has yet to receive "+plural(p.PendingSends, "message")+" that this process is sending")
	}
	copied := motionOf(c, func(p snapshot.Peer) uint64 { return p.BytesRead + p.BytesWritten })
	if copied == still && min(p.PendingMemoryOps, c.before.PendingMemoryOps) > 0 {
		d.add(waiting, "it has yet to answer "+plural(p.PendingMemoryOps, "operation")+" on its memory")
	}
}

func diagnoseStream(c change[snapshot.Stream]) (d diagnosis) {
	if c.now.Full > 0 {
		d.addHeldBack("the stream is full", motionOf(c, func(s snapshot.Stream) uint64 { return s.BytesWritten }),
			"the other end reads more slowly than this process writes", "the other end does not read")
	}
	if min(c.now.Unread, c.before.Unread) > 0 && c.now.BytesRead == c.before.BytesRead {
		d.add(stuck, "this process does not read what has come")
	}
	return d
}

func diagnoseListener(c change[snapshot.Listener]) (d diagnosis) {
	if min(c.now.Backlog, c.before.Backlog) > 0 && c.now.Accepted == c.before.Accepted {
		d.add(stuck, "this process does not accept its "+plural(c.now.Backlog, "waiting connection"))
	}
	return d
}
