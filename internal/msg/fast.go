package msg

import (
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// The fast path of every kind of receive is to find that the next frame on a link is a message which would go to it anyway,
// and to copy that without entering the matcher. It takes only that connection's lock, unless something else waits in the
// matcher. Anything unusual is left to the general path, with nothing changed.

const (
	// maxReadStreak is how many messages wildcard receives read from one link before the others have a turn.
	maxReadStreak = 64
	// maxLeaves is how often maintenance leaves a message for the next read: for about a millisecond.
	maxLeaves = 16
)

// readFromLink returns the connection from which it has read a message, or nil. With a target, the receive is a posted one:
// it does not spin, and its end is reported.
func (e *Endpoint[P]) readFromLink(m Match[P], buf []byte, t *notify.Target[P]) (c *Conn[P], tag uint64, n int) {
	if t == nil && e.engine.OthersRunnable() { // the next frame is probably for one of them
		return nil, 0, 0
	}
	if c = m.From; c != nil {
		if tag, n = c.read(e, m, buf, t, true); n < 0 {
			return nil, 0, 0
		}
		return c, tag, n
	}
	alone := e.engine.OneLinkHot()
	if c = connOf[P](e.poller.Current()); c != nil {
		if tag, n = c.read(e, m, buf, t, alone); n >= 0 {
			return c, tag, n
		}
	}
	if !alone {
		if c = connOf[P](e.poller.NextReady(t == nil && e.poller.SpinsFirst())); c != nil {
			if tag, n = c.read(e, m, buf, t, false); n >= 0 {
				return c, tag, n
			}
		}
	}
	return nil, 0, 0
}

// connOf returns the messages of a link, which may be nil.
func connOf[P any](h *progress.Handle) *Conn[P] {
	if h == nil {
		return nil
	}
	return h.Source.(*conn.Conn).Messages().(*Conn[P])
}

// read returns a negative length if it has read nothing. only says that no other link can have the message.
func (c *Conn[P]) read(e *Endpoint[P], m Match[P], buf []byte, t *notify.Target[P], only bool) (tag uint64, n int) {
	on := c.conn
	if c.ep != e || !on.TryLock() {
		return 0, -1
	}
	if !on.Polled() || c.stalled || c.granted < wire.MaxCost || !only && c.hadItsTurn() ||
		e.waiting.Load() != 0 && c.contested(m) {
		on.Unlock()
		return 0, -1
	}
	poller := e.pollerFor(m.From)
	if t == nil && only && poller.SpinsFirst() {
		poller.Watch(&on.Handle, on.Backlog())
	} else if t != nil && (!on.Link.Ready(transport.Readable) || t.Reserve(e.engine) != nil) {
		on.Unlock()
		return 0, -1
	}
	if buf = buf[:min(len(buf), e.maxEager)]; sys.OnHeap(buf) {
		tag, n = on.Link.Read(wire.Eager, m.Tag, m.Ignore, buf)
	} else {
		tag, n = transport.ReadTo(on.Link, wire.Eager, m.Tag, m.Ignore, buf)
	}
	if n < 0 {
		if c.readStreak = 0; t != nil {
			t.Release(&on.Mutex)
		}
		on.Unlock()
		return 0, -1
	}
	if c.afterRead(n); t != nil {
		t.Complete(&on.Mutex, c.peer, tag, n)
	}
	on.Unlock()
	poller.Read(n, t == nil)
	return tag, n
}

func (c *Conn[P]) afterRead(n int) {
	c.conn.Touch()
	c.stats.countReceived(n)
	c.sendsSeen, c.mayLeave = c.conn.Sends(), maxLeaves
	if c.granted -= wire.Cost(n); c.granted < c.topUpAt {
		c.conn.Transmit(0)
	}
}

// hadItsTurn counts a read by a wildcard receive, and reports whether it is time for another link.
func (c *Conn[P]) hadItsTurn() bool {
	if c.readStreak++; c.readStreak <= maxReadStreak {
		return false
	}
	c.readStreak = 0
	return true
}

// contested reports whether a waiting message is for m, or a waiting receive could want what m wants of c. If not, that
// stays so while c is locked: a message that comes meanwhile is from another peer, and a receive that comes is younger.
func (c *Conn[P]) contested(m Match[P]) bool {
	e := c.ep
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.closed || e.findMessage(m) != nil ||
		e.matcher.HasReceives() && (m.Ignore != 0 || e.matcher.FindReceive(c.source, m.Tag, nil) != nil)
}
