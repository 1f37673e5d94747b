package weft

import (
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/rma"
)

// Stats is the figures of a peer, or of an endpoint with all the peers that it ever had.
type Stats struct {
	// MessagesSent and BytesSent count the sends that succeeded.
	MessagesSent, BytesSent uint64
	// MessagesReceived and BytesReceived count a message of up to [EagerSize] when it arrives, and a longer
	// one when it has been received or discarded.
	MessagesReceived, BytesReceived uint64
	// BudgetStalls counts how often sending had to wait for the receiver's budget, and LinkStalls how often for
	// room in the link.
	BudgetStalls, LinkStalls uint64
	// WakeupsSent and WakeupsReceived count the doorbells rung for an end that was not polling. Each costs a
	// system call.
	WakeupsSent, WakeupsReceived uint64
	// Errors counts the operations that started and then failed or were cancelled. A peer's leaves out
	// wildcard receives.
	Errors uint64

	// Unmatched is how many messages have come and are not yet received, and UnmatchedBytes what they take of
	// the budget, with the departed peers that they came from.
	Unmatched, UnmatchedBytes int
	// HeldBack is how many peers cannot send now because a budget at this end is full.
	HeldBack int

	// BytesRead and BytesWritten count this end's Gets and Puts that succeeded, on every path. Atomics are not counted.
	BytesRead, BytesWritten uint64
	// BytesReadByPeer and BytesWrittenByPeer count what this end has served of the peer's Gets and Puts, as each piece
	// passes. They leave out what the peer does by itself: through a mapping, a file's descriptor or an RDMA device.
	BytesReadByPeer, BytesWrittenByPeer uint64
}

// Stats returns the endpoint's figures.
func (e *Endpoint) Stats() Stats { return statsOf(e.messages.Stats(), e.memory.Stats()) }

// Stats returns the peer's figures.
func (p *Peer) Stats() Stats { return statsOf(p.messages.Stats(), p.memory.Stats()) }

func statsOf(m msg.Stats, r rma.Stats) Stats {
	return Stats{
		MessagesSent: m.MessagesSent, BytesSent: m.BytesSent,
		MessagesReceived: m.MessagesReceived, BytesReceived: m.BytesReceived,
		BudgetStalls: m.BudgetStalls, LinkStalls: m.LinkStalls,
		WakeupsSent: m.WakeupsSent, WakeupsReceived: m.WakeupsReceived, Errors: m.Errors,
		Unmatched: m.Unmatched, UnmatchedBytes: m.UnmatchedBytes, HeldBack: m.HeldBack,
		BytesRead: r.BytesRead, BytesWritten: r.BytesWritten,
		BytesReadByPeer: r.BytesReadByPeer, BytesWrittenByPeer: r.BytesWrittenByPeer,
	}
}
