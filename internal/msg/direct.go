package msg

import (
	"context"

	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// The direct way is the usual one between two busy peers. A send writes its message to the link and is done. A
// receive finds that the next frame is a message that would go to it anyway, and copies that without ever being
// posted. Every instruction here shows in the latency and the rate, so these functions are flat, and leave
// whatever is unusual to the general way, having changed nothing.

// Send sends one message and waits until buf is free.
func (c *Conn[P]) Send(ctx context.Context, tag uint64, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if engine := c.engine; engine.TryLock() {
		if cost := wire.Cost(len(buf)); len(buf) < c.clearBelow && cost <= c.credit {
			if position, sent := c.access(buf).Write(wire.Eager, tag, buf); position != 0 {
				c.lastEager, c.credit, c.replying = position, c.credit-cost, true
				if !sent {
					return c.awaitFlush(ctx, tag, buf)
				}
				c.stats.countSent(len(buf))
				engine.Touch(&c.handle)
				engine.Unlock()
				return nil
			}
		}
		engine.Unlock()
	}
	return c.SendBuffers(ctx, tag, [][]byte{buf})
}

// PostSend starts sending one message.
func (c *Conn[P]) PostSend(tag uint64, buf []byte, t *notify.Target[P]) error {
	if engine := c.engine; engine.TryLock() {
		if cost := wire.Cost(len(buf)); len(buf) < c.clearBelow && cost <= c.credit && t.Admits(c.hub) {
			if c.socket != nil {
				return c.postToSocket(tag, buf, t)
			}
			if position, sent := c.access(buf).Write(wire.Eager, tag, buf); position != 0 {
				c.lastEager, c.credit, c.replying = position, c.credit-cost, true
				if !sent {
					return c.postFlush(tag, buf, t)
				}
				c.stats.countSent(len(buf))
				engine.Touch(&c.handle)
				t.Report(c.peer, tag, len(buf))
				engine.Unlock()
				return nil
			}
		}
		engine.Unlock()
	}
	return c.PostSendBuffers(tag, [][]byte{buf}, t)
}

// postToSocket is the rest of PostSend where a flush is a system call. While the sender is ahead, its messages
// complete without one, and leave together.
func (c *Conn[P]) postToSocket(tag uint64, buf []byte, t *notify.Target[P]) error {
	payload, ok := c.link.Reserve(wire.Header{Kind: wire.Eager, A: tag}, len(buf))
	if !ok || sys.CopyFrom(payload, buf) != nil {
		c.engine.Unlock()
		return c.PostSendBuffers(tag, [][]byte{buf}, t)
	}
	c.lastEager, c.credit = c.link.Commit(), c.credit-wire.Cost(len(buf))
	if c.hold(1) {
		c.backlog = true
		c.engine.Revoke()
		c.engine.Kick(&c.handle)
	} else if !c.link.Flush() {
		return c.postFlush(tag, buf, t)
	}
	c.stats.countSent(len(buf))
	c.engine.Touch(&c.handle)
	t.Report(c.peer, tag, len(buf))
	c.engine.Unlock()
	return nil
}

// Recv receives one message into buf.
func (e *Endpoint[P]) Recv(ctx context.Context, m Match[P], buf []byte) (notify.Message[P], error) {
	if err := ctx.Err(); err != nil {
		return notify.Message[P]{}, err
	}
	engine := e.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	if c := e.direct; c != nil && m == e.directFor && engine.Leased(&c.handle) || e.lease(m, true) {
		c = e.direct
		engine.Watch(&c.handle)
		if tag, n := c.access(buf).Read(wire.Eager, m.Tag, m.Ignore, buf[:min(len(buf), e.maxEager)]); n >= 0 {
			if c.replying {
				c.replying = false
				c.link.Expect()
			}
			c.stats.countReceived(n)
			if c.account.granted -= wire.Cost(n); 2*c.account.granted < c.account.window {
				c.topUp()
			}
			engine.Unlock()
			return notify.Message[P]{From: c.peer, Tag: tag, Len: n}, nil
		}
	}
	message, err := e.await(ctx, m, buf)
	engine.Unlock()
	return message, err
}

// PostRecv starts receiving one message into buf.
func (e *Endpoint[P]) PostRecv(m Match[P], buf []byte, t *notify.Target[P]) error {
	engine := e.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	if c := e.direct; (c != nil && m == e.directFor && engine.Leased(&c.handle) || e.lease(m, false)) && t.Admits(e.scope.Hub) {
		c = e.direct
		if tag, n := c.access(buf).Read(wire.Eager, m.Tag, m.Ignore, buf[:min(len(buf), e.maxEager)]); n >= 0 {
			c.stats.countReceived(n)
			if c.account.granted -= wire.Cost(n); 2*c.account.granted < c.account.window {
				c.topUp()
			}
			t.Report(c.peer, tag, n)
			engine.Unlock()
			return nil
		}
	}
	err := e.post(m, buf, t)
	engine.Unlock()
	return err
}

// lease reports whether receives with m can go the direct way, to the connection that it puts in e.direct.
func (e *Endpoint[P]) lease(m Match[P], mayBlock bool) bool {
	c := m.From
	if c == nil {
		c = e.latest
	}
	if c == nil || c.ep != e || !e.engine.Lease(&c.handle, mayBlock) {
		return false
	}
	// A wildcard must take its turn among the hot links.
	if e.closed || c.backlog || c.stalled || c.account.granted < wire.MaxCost || m.From == nil && !e.engine.Alone() ||
		!e.matcher.Empty() && c.contested(m) {
		e.engine.Revoke()
		return false
	}
	e.direct, e.directFor = c, m
	return true
}

// contested reports whether a waiting message is for m, or a waiting receive could want what m wants of c.
func (c *Conn[P]) contested(m Match[P]) bool {
	matcher := &c.ep.matcher
	return matcher.FindMessage(m.pattern()) != nil ||
		matcher.HasReceives() && (m.Ignore != 0 || matcher.FindReceive(c.source, m.Tag, nil) != nil)
}

func (c *Conn[P]) topUp() {
	c.engine.Revoke()
	c.post()
}

// access returns the link through which buf can be written or read.
func (c *Conn[P]) access(buf []byte) transport.Link {
	if sys.OnHeap(buf) {
		return c.link
	}
	return &c.guarded
}
