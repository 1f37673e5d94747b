package msg

import "slices"

// Stats has the fields of weft.Stats that are about messages or need the connection's lock. That type documents them.
type Stats struct {
	MessagesSent, BytesSent         uint64
	MessagesReceived, BytesReceived uint64
	BudgetStalls, LinkStalls        uint64
	WakeupsSent, WakeupsReceived    uint64
	Errors                          uint64

	Unmatched, UnmatchedBytes int
	HeldBack                  int

	AwaitingBudget, AwaitingLink, Stalled           int
	PendingSends, PendingReceives, PendingMemoryOps int
	Attached                                        int
}

func (s *Stats) countSent(length int) {
	s.MessagesSent++
	s.BytesSent += uint64(length)
}

func (s *Stats) countReceived(length int) {
	s.MessagesReceived++
	s.BytesReceived += uint64(length)
}

// add adds what an endpoint knows only from its connections.
func (s *Stats) add(o Stats) {
	s.MessagesSent += o.MessagesSent
	s.BytesSent += o.BytesSent
	s.MessagesReceived += o.MessagesReceived
	s.BytesReceived += o.BytesReceived
	s.BudgetStalls += o.BudgetStalls
	s.LinkStalls += o.LinkStalls
	s.WakeupsSent += o.WakeupsSent
	s.WakeupsReceived += o.WakeupsReceived
	s.HeldBack += o.HeldBack
	s.AwaitingBudget += o.AwaitingBudget
	s.AwaitingLink += o.AwaitingLink
	s.Stalled += o.Stalled
	s.PendingSends += o.PendingSends
	s.PendingReceives += o.PendingReceives
	s.PendingMemoryOps += o.PendingMemoryOps
	s.Attached += o.Attached
}

func (c *Conn[P]) countWaiting(messages, cost int) {
	c.waiting.Add(messages)
	c.unmatched += messages
	c.unmatchedBytes += cost
	c.ep.totals.Unmatched += messages
	c.ep.totals.UnmatchedBytes += cost
}

// linkStats returns the totals that the connection's lock guards.
func (c *Conn[P]) linkStats() Stats {
	s, link := c.stats, c.conn.Stats()
	s.LinkStalls, s.WakeupsSent, s.WakeupsReceived = link.Stalls, link.RingsSent, link.RingsReceived
	return s
}

// Stats returns the figures of one connection.
func (c *Conn[P]) Stats() Stats {
	c.conn.Lock()
	defer c.conn.Unlock()
	s := c.linkStats()
	if !c.conn.Ended() {
		c.describeWaits(&s)
	}
	c.ep.mu.Lock()
	defer c.ep.mu.Unlock()
	s.Errors, s.Unmatched, s.UnmatchedBytes = s.Errors+c.failedReceives, c.unmatched, c.unmatchedBytes
	s.HeldBack = oneIf(c.account.need != 0)
	s.PendingReceives += c.waiting.Load() - c.unmatched
	return s
}

// describeWaits fills in what the connection is waiting for now.
func (c *Conn[P]) describeWaits(s *Stats) {
	s.AwaitingBudget, s.AwaitingLink = oneIf(c.requestedCredit != 0), oneIf(c.conn.Blocked())
	s.Stalled = oneIf(c.stalled || c.isSilent())
	s.PendingSends = c.pending
	s.PendingMemoryOps, s.Attached = c.conn.MemoryCounts()
	for range c.pulls.All() {
		s.PendingReceives++
	}
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// Stats returns the figures of all connections that the endpoint ever had.
func (e *Endpoint[P]) Stats() Stats {
	e.mu.Lock()
	s, conns := e.totals, slices.Collect(e.conns.All())
	s.PendingReceives = e.wildcards
	e.mu.Unlock()
	for _, c := range conns {
		s.add(c.Stats())
	}
	s.Errors = e.scope.Failures.Load()
	return s
}
