package msg

// Stats has the fields of weft.Stats, which documents them.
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
	for _, s := range [...]*Stats{&c.stats, &c.ep.totals} {
		s.Unmatched += messages
		s.UnmatchedBytes += cost
	}
}

// Stats returns the figures of one connection.
func (c *Conn[P]) Stats() Stats {
	c.engine.Lock()
	defer c.engine.Unlock()
	return c.snapshot()
}

func (c *Conn[P]) snapshot() Stats {
	s := c.stats
	if c.link != nil {
		s.WakeupsSent, s.WakeupsReceived = c.link.Rings()
	}
	if c.account.need != 0 {
		s.HeldBack = 1
	}
	return s
}

// Stats returns the figures of all connections that the endpoint ever had.
func (e *Endpoint[P]) Stats() Stats {
	e.engine.Lock()
	defer e.engine.Unlock()
	s := e.totals
	s.Errors = e.scope.Failures
	for c := range e.conns.All() {
		s.add(c.snapshot())
	}
	return s
}
