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
	defer c.mu.Unlock()
	if c.in.state&closed != 0 {
		return c.fail("set", net.ErrClosed)
	}
	for _, s := range sides {
		s.deadline = t
		c.checkDeadline(s)
	}
	return nil
}

// checkDeadline sets the state and the timer by the deadline. A timer that was just stopped may still go off.
func (c *Conn) checkDeadline(s *side) {
	if s.state &^= expired; s.deadline.IsZero() {
		s.stopTimer()
		return
	}
	switch left := time.Until(s.deadline); {
	case left <= 0:
		s.stopTimer()
		s.state |= expired
		s.rouse()
	case s.timer != nil:
		s.timer.Reset(left)
	default:
		s.timer = time.AfterFunc(left, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.checkDeadline(s)
		})
	}
}

func (s *side) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
	}
}
