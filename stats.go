package weft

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
}

// Stats returns the endpoint's figures.
func (e *Endpoint) Stats() Stats { return Stats(e.messages.Stats()) }

// Stats returns the peer's figures.
func (p *Peer) Stats() Stats { return Stats(p.messages.Stats()) }
