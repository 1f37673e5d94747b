package msg

import (
	"context"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// On the fast path, a send writes its message to the link and is done. A receive finds that the next frame on a link is a
// message which would go to it anyway, and copies that without entering the matcher. Both take only that connection's lock,
// unless something that could come first waits in the matcher. Every instruction here shows in the latency and the rate, so these functions are
// flat, and leave anything unusual to the general path with nothing changed.

// Send sends one message and waits until buf is free.
func (c *Conn[P]) Send(ctx context.Context, tag uint64, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	on := c.conn
	if !on.TryLock() {
		on.Lock()
		c.batching.contended = true
	}
	if cost := wire.Cost(len(buf)); on.Clear() && len(buf) <= c.maxEager && cost <= c.credit {
		if position, sent := on.LinkFor(buf).Write(wire.Header{Kind: wire.Eager, A: tag}, buf); position != 0 {
			c.noteWritten(position, cost)
			on.Touch()
			if !sent {
				return c.flushSend(ctx, len(buf))
			}
			c.stats.countSent(len(buf))
			on.Unlock()
			return nil
		}
	}
	on.Unlock()
	return c.SendMessage(ctx, &Outgoing{Tag: tag, Buf: buf}, nil)
}

// PostSend starts sending one message. If that takes no system call and no long copy, its queue stays locked meanwhile.
func (c *Conn[P]) PostSend(tag uint64, buf []byte, t *notify.Target[P]) error {
	on := c.conn
	on.Lock()
	if cost := wire.Cost(len(buf)); on.Clear() && len(buf) <= c.maxQuickSend && cost <= c.credit &&
		on.Buffered(transport.Writable) && t.TryLockQueue() {
		if t.CQ.Admits(c.ep.engine) {
			if position, sent := on.LinkFor(buf).Write(wire.Header{Kind: wire.Eager, A: tag}, buf); position != 0 {
				c.noteWritten(position, cost)
				on.Touch()
				if !sent && !on.Hold(1) {
					t.CQ.ReserveAndUnlock()
					c.flushPosts([]Outgoing{{Tag: tag, Buf: buf}}, t, false)
					on.Unlock()
					return nil
				}
				c.stats.countSent(len(buf))
				t.Report(&on.Mutex, notify.Message[P]{From: c.peer, Tag: tag, Len: len(buf)})
				if !sent {
					on.FlushSoon()
				}
				on.Unlock()
				return nil
			}
		}
		t.Unlock()
	}
	return c.postAndUnlock(&Outgoing{Tag: tag, Buf: buf}, nil, t)
}

// TrySend is SendMessage that gives ErrFull where that would wait.
func (c *Conn[P]) TrySend(m *Outgoing, more [][]byte) error {
	on, length := c.conn, len(m.Buf)
	on.Lock()
	if on.Clear() && on.Ring != nil && len(more) == 0 && c.mayWrite(m, length) {
		if position, sent := on.LinkFor(m.Buf).Write(wire.Header{Kind: wire.Eager, A: m.Tag, B: m.Data}, m.Buf); position != 0 {
			c.noteWritten(position, wire.Cost(length))
			if sent {
				on.Touch()
				c.stats.countSent(length)
			} else {
				c.flushTried(length)
			}
			on.Unlock()
			return nil
		}
	}
	return c.trySendAndUnlock(m, more)
}

// Recv receives one message into buf.
func (e *Endpoint[P]) Recv(ctx context.Context, m Match[P], buf []byte) (notify.Message[P], error) {
	if err := ctx.Err(); err != nil {
		return notify.Message[P]{}, err
	}
	c := m.From
	if c == nil {
		c = e.current.Load()
	}
	short := buf[:min(len(buf), e.maxEager)]
	for mayWait := true; c != nil && c.ep == e && c.conn.TryLock(); mayWait = false {
		if !c.mayRead() || c.waitingBefore(m) != 0 && c.contested(m) {
			c.conn.Unlock()
			break
		}
		link := c.conn.LinkFor(buf)
		tag, data, n := link.Read(wire.Eager, m.Tag, m.Ignore, short)
		if n < 0 && mayWait && c.watch(m.From) {
			mayWait = false
			tag, data, n = link.Read(wire.Eager, m.Tag, m.Ignore, short)
		}
		if n >= 0 {
			if c.countRead(n) {
				c.pauseReading(m.From, true)
			} else {
				c.conn.Unlock()
			}
			return notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data}, nil
		}
		c.conn.Unlock()
		if !mayWait || m.From != nil {
			break
		}
		c = e.nextReady(true)
	}
	return e.recvMatched(ctx, m, buf, nil)
}

// PostRecv starts receiving one message into buf.
func (e *Endpoint[P]) PostRecv(m Match[P], buf []byte, t *notify.Target[P]) error {
	c := m.From
	if c == nil {
		c = e.current.Load()
	}
	if c == nil || c.ep != e || c.waitingBefore(m)&(receivesWaiting|wildcardsWaiting) != 0 || !c.conn.TryLock() {
		return e.postMatched(m, buf, nil, t)
	}
	var tag, data uint64
	n := -1
	switch {
	case !c.mayRead() || c.waitingBefore(m) != 0 && c.contested(m):
	case len(buf) > c.maxQuickRead || !c.conn.Buffered(transport.Readable) || !t.TryLockQueue():
		n = c.readReserved(m, buf, t)
	case !t.CQ.Admits(e.engine):
		t.Unlock()
	default:
		if tag, data, n = c.conn.LinkFor(buf).Read(wire.Eager, m.Tag, m.Ignore, buf); n >= 0 {
			t.Report(&c.conn.Mutex, notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data})
		} else {
			t.Unlock()
		}
	}
	if n < 0 {
		c.conn.Unlock()
		return e.postMatched(m, buf, nil, t)
	}
	if c.countRead(n) {
		c.pauseReading(m.From, false)
	} else {
		c.conn.Unlock()
	}
	return nil
}

// readReserved is PostRecv's read where the target cannot stay locked. It returns the length, or -1.
func (c *Conn[P]) readReserved(m Match[P], buf []byte, t *notify.Target[P]) int {
	if t.Reserve(c.ep.engine) != nil {
		return -1
	}
	t.Unlock()
	tag, data, n := c.conn.LinkFor(buf).Read(wire.Eager, m.Tag, m.Ignore, buf[:min(len(buf), c.ep.maxEager)])
	t.Relock()
	if n < 0 {
		t.Release()
	} else {
		t.Complete(&c.conn.Mutex, notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data}, nil)
	}
	return n
}

// ReadInOrder implements conn.Messages. It is the same path for receives that are already waiting.
func (c *Conn[P]) ReadInOrder(limit int) (messages int) {
	e := c.ep
	if e.waiting.Load()&receivesWaiting == 0 || c.stalled || c.conn.Socket != nil && !c.readsMany { // a socket's Read can be a system call
		return 0
	}
	e.mu.Lock()
	for unlockAt := c.granted - lockedReads; messages < limit; {
		var n int
		if c.readsMany {
			n = c.readMany(limit - messages)
		} else if c.readForOldest() {
			n = 1
		}
		if n == 0 {
			break
		}
		messages += n
		if c.granted < unlockAt {
			c.unlockEndpoint()
			e.mu.Lock()
			unlockAt = c.granted - lockedReads
		}
	}
	if messages > 0 && !e.matcher.HasReceives() {
		c.conn.EndTurn()
	}
	c.unlockEndpoint()
	if c.granted < c.topUpAt {
		c.conn.MarkBacklog()
	}
	return messages
}

// lockedReads is how much credit's worth of messages ReadInOrder reads before it lets others have the endpoint's lock.
const lockedReads = 16 * wire.Overhead

// readForOldest reports whether the next frame was a short message for the oldest receive, which is then complete.
func (c *Conn[P]) readForOldest() bool {
	oldest := c.ep.matcher.NextInOrder()
	if oldest == nil || c.granted < wire.MaxCost {
		return false
	}
	r := oldest.Value
	buf := r.into.first
	if r.from != nil && r.from != c || r.claiming || r.minFree > 0 || !sys.OnHeap(buf) {
		return false
	}
	tag, data, n := c.conn.Link.Read(wire.Eager, oldest.Tag, oldest.Ignore, buf[:min(len(buf), c.maxQuickRead)])
	if n < 0 {
		return false
	}
	c.countDelivered(1, n, wire.Cost(n))
	c.matched(r)
	r.finish(notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data}, nil)
	return true
}

// mayRead reports whether the link can be read without a turn, whatever the length of its next message.
func (c *Conn[P]) mayRead() bool { return c.conn.Polled() && !c.stalled && c.granted >= wire.MaxCost }

// waitingBefore returns the bits of Endpoint.waiting that can matter to m. A receive that names its peer need not take the
// endpoint's lock for what waits on other peers.
func (c *Conn[P]) waitingBefore(m Match[P]) uint64 {
	waiting := c.ep.waiting.Load()
	if waiting != 0 && m.From != nil && c.waiting.Load() == 0 {
		return waiting & (wildcardsWaiting | endpointClosed)
	}
	return waiting
}

// contested reports whether a waiting message is for m, or a waiting receive could want what m wants of c. If not, that
// stays so while c is locked: a message that comes meanwhile is from another peer, and a receive that comes is younger.
func (c *Conn[P]) contested(m Match[P]) bool {
	e := c.ep
	// If many goroutines take turns, the next frame is probably for another. A single receive may just be waiting for something rare.
	if e.engine.OthersRunnable() && (m.From == nil || c.waiting.Load() > 1) {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.closed || e.findMessage(m) != nil ||
		e.matcher.HasReceives() && (m.Ignore != 0 || e.matcher.FindReceive(c.source, m.Tag, nil) != nil)
}

// watch waits a moment for a frame, if that pays and no other link can have the message. It reports whether one may have come.
func (c *Conn[P]) watch(from *Conn[P]) bool {
	on := c.conn
	return (from != nil || c.ep.engine.OneLinkHot()) && !on.Backlog() && c.ep.pollerFor(from).Watch(&on.Handle)
}

// nextReady has wildcard receives go on to the next link that has a frame. It returns nil if there is none.
func (e *Endpoint[P]) nextReady(spin bool) *Conn[P] {
	h := e.poller.NextReady(spin)
	if h == nil {
		return nil
	}
	c := h.Source.(*conn.Conn).Messages().(*Conn[P])
	c.becomeCurrent(e)
	return c
}

func (c *Conn[P]) becomeCurrent(e *Endpoint[P]) {
	if c.ep != e || e.current.Load() == c {
		return
	}
	e.current.Store(c)
	if c.conn.Ending() { // it may have looked before the store
		e.current.CompareAndSwap(c, nil)
	}
}

// readBatch is how much credit's worth of messages are read between two calls of pauseReading: 64 short ones.
const readBatch = 64 * (wire.Overhead + 64)

// countRead reports whether pauseReading is due.
func (c *Conn[P]) countRead(n int) bool {
	c.stats.countReceived(n)
	c.granted -= wire.Cost(n)
	return c.granted < c.pauseAt
}

// pauseReading does what is not worth doing for each message, and unlocks the connection. It returns credit, gives other links
// their turns, and lets the rest of the program run.
func (c *Conn[P]) pauseReading(from *Conn[P], mayBlock bool) {
	e, on := c.ep, c.conn
	on.Touch()
	if c.granted < c.topUpAt {
		on.Transmit(0)
	}
	c.pauseAt = max(c.granted-readBatch, c.topUpAt)
	on.Unlock()
	if from == nil && !e.engine.OneLinkHot() {
		e.nextReady(false)
	}
	e.pollerFor(from).ReadBatch(mayBlock)
}
