package stream

import "github.com/weft/weft/internal/transport"

// Stats is the figures of a [Conn], or of a [Listener] with all the connections that it ever accepted. Those of type uint64 are totals,
// which never fall. Those of type int describe the present.
type Stats struct {
	_ struct{}

	// BytesRead includes the bytes that were dropped after CloseRead. A long Write counts in BytesWritten piece by piece.
	BytesRead, BytesWritten uint64
	// WriteStalls counts how often a write had to sleep because the stream was full.
	WriteStalls uint64

	// Open is how many connections this end has not closed.
	Open int
	// Full is how many connections have a write that sleeps because the other end has not read enough.
	Full int
	// Unread is how many connections have bytes to read, and no call that is reading them.
	Unread int

	// Accepted counts a listener's connections, and Backlog is how many wait for Accept. Both are 0 for a Conn.
	Accepted uint64
	Backlog  int
}

// totals is what a connection counts under its lock.
type totals struct{ read, written, stalls uint64 }

func (t totals) stats() Stats {
	return Stats{BytesRead: t.read, BytesWritten: t.written, WriteStalls: t.stalls}
}

// Stats returns the connection's figures, also after Close. It does not wait for the calls that are blocked.
func (c *Conn) Stats() Stats {
	c.mu.Lock()
	s := c.owned.totals.stats()
	if c.in.state&closed == 0 {
		s.Open = 1
	}
	if c.out.parked {
		s.Full = 1
	}
	unread, polled := c.hasUnread()
	if unread {
		s.Unread = 1
	}
	c.owned.listed.report(c.owned.totals)
	c.unlockAndMark(polled) // what the poll has taken from a socket makes no more event
	return s
}

// hasUnread polls the link if nothing else can tell.
func (c *Conn) hasUnread() (unread, polled bool) {
	switch r := &c.in; {
	case r.state&(busy|shut|closed|ended) != 0:
		return false, false
	case len(r.rest) > 0:
		return true, false
	}
	// Reading a socket takes a buffer, and counts as use. Arming an empty one gives the buffer back, and saves the next read until
	// something has come. So a stream that is watched can still be idle.
	if c.armed&transport.Readable != 0 {
		unread = c.peek(nil)
	} else {
		unread = c.probe(nil)
	}
	if !unread && c.socket != nil && c.in.state&ended == 0 {
		c.arm(transport.Readable)
	}
	c.trimLater()
	return unread, true
}

// Stats returns the listener's figures, also after Close.
func (l *Listener) Stats() Stats {
	var full, unread int
	for _, c := range l.Conns() {
		s := c.Stats() // this also brings the roster's totals up to date
		full, unread = full+s.Full, unread+s.Unread
	}
	s := l.roster.stats()
	s.Full, s.Unread, s.Backlog = full, unread, l.arrivals.backlog()
	return s
}

// Conns returns the connections that the listener has accepted and this end has not closed, oldest first. The listener does not keep
// them from the garbage collector.
func (l *Listener) Conns() []*Conn { return l.roster.conns() }
