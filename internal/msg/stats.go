package msg

import "slices"

// Stats has the fields of weft.Stats that are about messages, which documents them.
type Stats struct {
	MessagesSent, BytesSent         uint64
	MessagesReceived, BytesReceived uint64
	BudgetStalls, LinkStalls        uint64
	WakeupsSent, WakeupsReceived    uint64
	Errors                          uint64

	Unmatched, UnmatchedBytes int
	HeldBack                  int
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
}

func (c *Conn[P]) countWaiting(messages, cost int) {
	c.waiting.Add(messages)
	c.unmatched += messages
	c.unmatchedBytes += cost
	c.ep.totals.Unmatched += messages
	c.ep.totals.UnmatchedBytes += cost
}

// linkStats returns the figures that the connection's lock guards.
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
	c.ep.mu.Lock()
	defer c.ep.mu.Unlock()
	s.Errors, s.Unmatched, s.UnmatchedBytes = s.Errors+c.failedReceives, c.unmatched, c.unmatchedBytes
	if c.account.need != 0 {
		s.HeldBack = 1
	}
	return s
}

// Stats returns the figures of all connections that the endpoint ever had.
func (e *Endpoint[P]) Stats() Stats {
	e.mu.Lock()
	s, conns := e.totals, slices.Collect(e.conns.All())
	e.mu.Unlock()
	for _, c := range conns {
		s.add(c.Stats())
	}
	s.Errors = e.scope.Failures.Load()
	return s
}
