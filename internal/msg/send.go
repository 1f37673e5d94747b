package msg

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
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

// flushSend is the rest of a Send whose message is written but not yet sent. It unlocks the connection.
func (c *Conn[P]) flushSend(ctx context.Context, tag uint64, length int) error {
	on, position := c.conn, c.lastEager
	if on.Socket != nil && c.sendInBatch(length) {
		return nil
	}
	defer on.Unlock()
	switch {
	case on.Sent(position):
		c.stats.countSent(length)
		return nil
	case on.Ended():
		c.stats.Errors++
		c.ep.scope.Failures.Add(1)
		return on.SendErr()
	}
	s := c.newWrittenSend(tag, length)
	s.place.MoveTo(&c.unflushed)
	return s.await(ctx)
}

// postEager is PostSend where the target cannot stay locked. It unlocks the connection.
func (c *Conn[P]) postEager(tag uint64, buf []byte, t *notify.Target[P]) error {
	on := c.conn
	if cost := wire.Cost(len(buf)); on.Clear() && len(buf) <= c.maxEager && cost <= c.credit && t.Reserve(c.ep.engine) == nil {
		t.Unlock()
		if position, _ := on.LinkFor(buf).Write(wire.Header{Kind: wire.Eager, A: tag}, buf); position != 0 {
			c.noteWritten(position, cost)
			on.Touch()
			return c.flushPost(tag, len(buf), t, on.Hold(1))
		}
		t.Relock()
		t.Release()
	}
	on.Unlock()
	return c.PostSendBuffers(tag, [][]byte{buf}, t)
}

// flushPost is flushSend for a PostSend, for which t has room. If its frame is held, the send completes before the flush,
// which it then shares with later ones.
func (c *Conn[P]) flushPost(tag uint64, length int, t *notify.Target[P], held bool) error {
	on := c.conn
	if held {
		on.FlushSoon()
	}
	complete := held || on.Flush()
	t.Relock()
	switch {
	case complete:
		c.stats.countSent(length)
		t.Complete(&on.Mutex, notify.Message[P]{From: c.peer, Tag: tag, Len: length}, nil)
	case t.Closed(): // since the reservation, and its Close could not find this send
		s := c.newWrittenSend(tag, length)
		s.Post(t)
		s.place.MoveTo(&c.unflushed)
		s.Abort(net.ErrClosed)
	default:
		c.newWrittenSend(tag, length).post(t, &c.unflushed)
	}
	on.Unlock()
	return nil
}

// SendBuffers is Send for a message made of several buffers.
func (c *Conn[P]) SendBuffers(ctx context.Context, tag uint64, bufs [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	on, length := c.conn, totalLength(bufs)
	on.Lock()
	if on.Clear() && length <= c.maxEager && wire.Cost(length) <= c.credit && c.writeGathered(tag, bufs, length) {
		return c.flushSend(ctx, tag, length)
	}
	defer on.Unlock()
	if err := c.prepare(length); err != nil {
		return err
	}
	s := c.newSend(tag, bufs)
	s.place.MoveTo(&c.queue)
	on.MarkSent()
	return s.await(ctx)
}

// writeGathered reports false, with nothing changed, if the link has no room or a buffer faults.
func (c *Conn[P]) writeGathered(tag uint64, bufs [][]byte, length int) bool {
	payload, ok := c.conn.Link.Reserve(wire.Header{Kind: wire.Eager, A: tag}, length)
	if data := (gather{bufs: bufs, length: length}); !ok || data.read(payload) != nil {
		return false
	}
	c.noteWritten(c.conn.Link.Commit(), wire.Cost(length))
	c.conn.Touch()
	return true
}

// noteWritten follows the writing of an eager message.
func (c *Conn[P]) noteWritten(position uint64, cost int) {
	c.lastEager, c.credit = position, c.credit-cost
	c.conn.MarkSent()
}

// newWrittenSend returns a send for a message that only waits to be flushed.
func (c *Conn[P]) newWrittenSend(tag uint64, length int) *send[P] {
	s := c.newSend(tag, nil)
	s.data.length = length
	return s
}

// PostSendBuffers is PostSend for a message made of several buffers.
func (c *Conn[P]) PostSendBuffers(tag uint64, bufs [][]byte, t *notify.Target[P]) error {
	c.conn.Lock()
	defer c.conn.Unlock()
	if err := c.prepare(totalLength(bufs)); err != nil {
		return err
	}
	if err := t.Reserve(c.ep.engine); err != nil {
		return err
	}
	if c.pending >= c.ep.cfg.MaxPending {
		t.Release()
		c.conn.PollUnlocked() // the caller may do nothing but try again
		return errs.ErrFull
	}
	c.conn.MarkSent()
	c.newSend(tag, bufs).post(t, &c.queue)
	return nil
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

func (s *send[P]) post(t *notify.Target[P], in *list.List[send[P]]) {
	s.Post(t)
	s.place.MoveTo(in)
	s.conn.conn.Transmit(s.conn.pending)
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
	s.conceal()
	if s.deadline != nil {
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
	s.data.set(nil)
	if !s.conn.conn.Ended() {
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
