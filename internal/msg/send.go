package msg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A send is a message that could not leave at once. It waits in its connection's queue for credit and
// room. From there an eager one goes to unflushed, until the link is flushed, and a large one to offered,
// until the receiver is done with it; while it is being pulled it is in streaming as well.
type send[P any] struct {
	notify.Op[P]
	conn *Conn[P]
	tag  uint64
	data gather
	mark uint64 // its place among the operations on remote memory

	place list.Place[send[P]]
	id    uint64
	byID  list.Node[send[P]]
	exposure
}

// mayWrite reports whether a message can go straight to the link. That is the fast path of a send.
func (c *Conn[P]) mayWrite(length int) bool {
	return c.conn.Clear() && length <= c.maxEager && wire.Cost(length) <= c.credit
}

// write follows mayWrite. It reports false, with nothing changed, if the link has no room or buf faults.
func (c *Conn[P]) write(tag uint64, buf []byte) bool {
	var position uint64
	if h := (wire.Header{Kind: wire.Eager, A: tag}); sys.OnHeap(buf) {
		position = c.conn.Link.Write(h, buf)
	} else {
		position, _ = transport.WriteFrom(c.conn.Link, h, buf) // the general path reports a fault
	}
	if position == 0 {
		return false
	}
	c.lastEager, c.credit = position, c.credit-wire.Cost(len(buf))
	c.conn.MarkSent()
	c.conn.Touch()
	return true
}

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
	switch {
	case !c.mayWrite(len(buf)) || !c.write(tag, buf):
		on.Unlock()
		return c.SendBuffers(ctx, tag, [][]byte{buf})
	case on.Socket != nil && c.sharesFlush(len(buf)):
		return c.awaitFlush(ctx, tag, buf, true)
	case !on.Flush():
		return c.awaitFlush(ctx, tag, buf, false)
	}
	c.stats.countSent(len(buf))
	on.Unlock()
	return nil
}

// awaitFlush takes over, with the lock, a Send whose message is written but not yet sent.
func (c *Conn[P]) awaitFlush(ctx context.Context, tag uint64, buf []byte, share bool) error {
	defer c.conn.Unlock()
	s := c.newSend(tag, [][]byte{buf})
	if s.place.MoveTo(&c.unflushed); share {
		c.letOthersSend()
	}
	return s.await(ctx)
}

// PostSend starts sending one message. On a socket it may complete before the flush, which it then shares with later ones.
func (c *Conn[P]) PostSend(tag uint64, buf []byte, t *notify.Target[P]) error {
	on := c.conn
	if on.Lock(); !c.mayWrite(len(buf)) || t.Reserve(c.ep.engine) != nil {
		on.Unlock()
		return c.PostSendBuffers(tag, [][]byte{buf}, t)
	}
	if !c.write(tag, buf) {
		t.Release(&on.Mutex)
		on.Unlock()
		return c.PostSendBuffers(tag, [][]byte{buf}, t)
	}
	if on.Socket != nil && on.Hold(1) || on.Flush() || !c.postFlush(tag, buf, t) {
		c.stats.countSent(len(buf))
		t.Complete(&on.Mutex, c.peer, tag, len(buf))
	}
	on.Unlock()
	return nil
}

// postFlush has a message that is written complete once it is sent. It reports false if t has just been closed.
func (c *Conn[P]) postFlush(tag uint64, buf []byte, t *notify.Target[P]) bool {
	return c.newSend(tag, [][]byte{buf}).post(t, &c.unflushed) == nil
}

// SendBuffers is Send for a message made of several buffers.
func (c *Conn[P]) SendBuffers(ctx context.Context, tag uint64, bufs [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.conn.Lock()
	defer c.conn.Unlock()
	if err := c.prepare(totalLength(bufs)); err != nil {
		return err
	}
	s := c.newSend(tag, bufs)
	s.place.MoveTo(&c.queue)
	if c.conn.MarkSent(); c.conn.Socket != nil && c.sharesFlush(s.data.length) {
		c.letOthersSend()
	}
	return s.await(ctx)
}

// PostSendBuffers is PostSend for a message made of several buffers.
func (c *Conn[P]) PostSendBuffers(tag uint64, bufs [][]byte, t *notify.Target[P]) error {
	c.conn.Lock()
	defer c.conn.Unlock()
	if err := c.prepare(totalLength(bufs)); err != nil {
		return err
	}
	err := t.Reserve(c.ep.engine)
	if err != nil {
		return err
	}
	if c.pending >= c.ep.cfg.MaxPending {
		c.conn.PollUnlocked() // the caller may do nothing but try again
		err = errs.ErrFull
	} else if err = c.newSend(tag, bufs).post(t, &c.queue); err == nil {
		c.conn.MarkSent()
		return nil
	}
	t.Release(&c.conn.Mutex)
	return err
}

// prepare reports why a message of this length cannot be sent.
func (c *Conn[P]) prepare(length int) error {
	if wire.Cost(length) > c.credit && c.queue.Empty() {
		c.conn.ServiceNow() // credit may be lying in the link, and then this is no stall
	}
	if err := cmp.Or(c.conn.SendErr(), c.cannotSend); err != nil || length <= c.maxMessage {
		return err
	}
	return fmt.Errorf("%w: a message of %d bytes is over the peer's limit of %d", errs.ErrOutOfRange, length, c.maxMessage)
}

func (c *Conn[P]) newSend(tag uint64, bufs [][]byte) *send[P] {
	s := c.spareSends.Get()
	if s == nil {
		s = &send[P]{conn: c}
		s.Init(s, &c.conn.Owner)
		s.place.Value, s.byID.Value = s, s
	}
	s.tag, s.mark = tag, c.conn.Order().Mark()
	s.data.set(bufs)
	c.pending++
	return s
}

func (s *send[P]) await(ctx context.Context) error {
	on := s.conn.conn
	if !s.Done() {
		on.Transmit(0)
	}
	_, err := s.Wait(ctx, &on.Poller)
	s.recycle()
	return err
}

func (s *send[P]) post(t *notify.Target[P], in *list.List[send[P]]) error {
	c := s.conn
	if err := s.Post(t); err != nil {
		c.pending--
		s.recycle()
		return err
	}
	s.place.MoveTo(in)
	c.conn.Transmit(c.pending)
	return nil
}

// Abort implements notify.Aborter. It completes no other send, so that a caller which is aborting several never sees a later
// one leave in the place of an earlier.
func (s *send[P]) Abort(err error) {
	c := s.conn
	switch {
	case s.irrevocable():
		s.finish(nil)
	case s.window != nil && c.conn.Writable():
		s.recall(err)
	case s.byID.Linked():
		c.control.push(wire.Header{Kind: wire.Withdraw, A: s.id})
		fallthrough
	default:
		s.finish(err)
	}
	c.sendControl()
}

// irrevocable reports whether the message is in a socket's link, which will send it whatever becomes of s.
func (s *send[P]) irrevocable() bool {
	c := s.conn
	return s.place.In() == &c.unflushed && c.conn.Socket != nil && !c.conn.Ended()
}

func (s *send[P]) finish(err error) {
	c := s.conn
	if s.conceal(); s.deadline != nil {
		s.deadline.Stop()
	}
	s.exposure = exposure{}
	s.place.MoveTo(nil)
	c.offered.Remove(&s.byID)
	c.pending--
	if err == nil {
		c.stats.countSent(s.data.length)
	} else {
		c.stats.Errors++
	}
	if s.Finish(notify.Message[P]{From: c.peer, Tag: s.tag, Len: s.data.length}, err) {
		s.recycle()
	}
}

func (s *send[P]) recycle() {
	if s.data.set(nil); !s.conn.conn.Ended() {
		s.conn.spareSends.Put(s)
	}
}

// sends returns the sends in progress, oldest first.
func (c *Conn[P]) sends() []*send[P] {
	all := slices.SortedFunc(c.offered.All(), func(a, b *send[P]) int { return int(a.id - b.id) })
	return slices.AppendSeq(slices.AppendSeq(all, c.unflushed.All()), c.queue.All())
}

// Flush waits until every completed send needs nothing more from this process.
func (c *Conn[P]) Flush(ctx context.Context) error {
	on := c.conn
	c.ep.engine.HearDoorbells()
	on.Lock()
	defer on.Unlock()
	on.ServiceNow()
	if on.Socket != nil && on.Writable() && on.Link.State().Taken < c.lastEager {
		c.ping() // a socket that is closed by a crash may drop what it has not sent
	}
	return on.AwaitDelivery(ctx, c.lastEager)
}

// ping asks the peer for a frame, which also tells what it has taken.
func (c *Conn[P]) ping() {
	c.pinged = c.control.supersede(c.pinged, wire.Header{Kind: wire.Ping})
}

// Ping sends a frame, so that a connection whose other end is gone finds out.
func (c *Conn[P]) Ping() {
	c.conn.Lock()
	defer c.conn.Unlock()
	if c.conn.Writable() {
		c.ping()
		c.conn.Transmit(0)
	}
}
