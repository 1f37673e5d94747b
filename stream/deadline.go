package stream

import (
	"net"
	"time"
)

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadline(t, &c.in.side, &c.out.side) }

// SetReadDeadline has calls that read fail with [os.ErrDeadlineExceeded] from t on, those in progress too. The zero
// time means never.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(t, &c.in.side) }

// SetWriteDeadline is [Conn.SetReadDeadline] for calls that write. Such a call says how much it has written, and the
// stream can go on from there.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(t, &c.out.side) }

func (c *Conn) setDeadline(t time.Time, sides ...*side) error {
	c.mu.Lock()
	if c.in.state&closed != 0 {
		c.mu.Unlock()
		return c.fail("set", net.ErrClosed)
	}
	before := c.in.state
	for _, s := range sides {
		s.deadline, s.expiryReported = t, false
		c.checkDeadline(s)
	}
	c.unlockAndMark((before|c.in.state)&expired != 0)
	return nil
}

func (c *Conn) onDeadline() {
	c.mu.Lock()
	if c.in.state&closed == 0 {
		c.checkDeadline(&c.in.side)
		c.checkDeadline(&c.out.side)
	}
	c.unlockAndMark(c.in.state&expired != 0)
}

// checkDeadline sets the state and the timer by the deadline.
func (c *Conn) checkDeadline(s *side) {
	s.state &^= expired
	if s.deadline.IsZero() {
		s.timer.stop()
	} else if left := time.Until(s.deadline); left > 0 {
		s.timer.start(left, c, (*Conn).onDeadline)
	} else {
		s.timer.stop()
		s.state |= expired
		s.wake()
	}
}
