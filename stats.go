package weft

import (
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/rma"
)

// Stats is the figures of a peer, of an endpoint with all the peers that it ever had, or of a domain with all the endpoints that it
// ever had. Those of type uint64 are totals, which never fall. Those of type int describe the present.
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
	// AwaitingBudget is to how many peers this end cannot send now because a budget at their end is full, and AwaitingLink to how many
	// because the link is full.
	AwaitingBudget, AwaitingLink int
	// Stalled is how many peers have stopped in the middle of a large message that this end is receiving. That shows within two
	// seconds, or half of [Config.PeerTimeout] if that is less.
	Stalled int

	// PendingSends, PendingReceives and PendingMemoryOps count the sends, the receives and the operations on remote memory that have
	// started and not finished, whether they are posted or block. A peer's leaves out wildcard receives until they have matched.
	PendingSends, PendingReceives, PendingMemoryOps int
	// Attached is how many regions and pools of connected peers this end has attached.
	Attached int

	// BytesRead and BytesWritten count this end's Gets and Puts that succeeded, on every path. Atomics are not counted.
	BytesRead, BytesWritten uint64
	// BytesReadByPeer and BytesWrittenByPeer count what this end has served of the peer's Gets and Puts, as each piece
	// passes. They leave out what the peer does by itself: through a mapping, a file's descriptor or an RDMA device.
	BytesReadByPeer, BytesWrittenByPeer uint64
}

// Stats returns the domain's figures.
func (d *Domain) Stats() Stats {
	d.retired.Lock()
	defer d.retired.Unlock()
	s := d.retired.totals
	for _, e := range d.Endpoints() {
		s.add(e.Stats())
	}
	return s
}

// retire removes an endpoint that has closed, and keeps its totals. A second call does nothing.
func (d *Domain) retire(e *Endpoint) {
	d.retired.Lock()
	defer d.retired.Unlock()
	if d.endpoints.remove(e) {
		d.retired.totals.addTotals(e.Stats())
	}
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
		AwaitingBudget: m.AwaitingBudget, AwaitingLink: m.AwaitingLink, Stalled: m.Stalled,
		PendingSends: m.PendingSends, PendingReceives: m.PendingReceives, PendingMemoryOps: m.PendingMemoryOps, Attached: m.Attached,
		BytesRead: r.BytesRead, BytesWritten: r.BytesWritten,
		BytesReadByPeer: r.BytesReadByPeer, BytesWrittenByPeer: r.BytesWrittenByPeer,
	}
}

func (s *Stats) addTotals(o Stats) {
	s.MessagesSent += o.MessagesSent
	s.BytesSent += o.BytesSent
	s.MessagesReceived += o.MessagesReceived
	s.BytesReceived += o.BytesReceived
	s.BudgetStalls += o.BudgetStalls
	s.LinkStalls += o.LinkStalls
	s.WakeupsSent += o.WakeupsSent
	s.WakeupsReceived += o.WakeupsReceived
	s.Errors += o.Errors
	s.BytesRead += o.BytesRead
	s.BytesWritten += o.BytesWritten
	s.BytesReadByPeer += o.BytesReadByPeer
	s.BytesWrittenByPeer += o.BytesWrittenByPeer
}

func (s *Stats) add(o Stats) {
	s.addTotals(o)
	s.Unmatched += o.Unmatched
	s.UnmatchedBytes += o.UnmatchedBytes
	s.HeldBack += o.HeldBack
	s.AwaitingBudget += o.AwaitingBudget
	s.AwaitingLink += o.AwaitingLink
	s.Stalled += o.Stalled
	s.PendingSends += o.PendingSends
	s.PendingReceives += o.PendingReceives
	s.PendingMemoryOps += o.PendingMemoryOps
	s.Attached += o.Attached
}
