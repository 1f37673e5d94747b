package msg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/wire"
)

// A send is a message that could not leave at once. It waits in its connection's queue for credit and
// room. From there an eager one goes to leaving, until the link is flushed, and a large one to offered,
// until the receiver is done with it; while it is being pulled it is in streaming as well.
type send[P any] struct {
	notify.Op[P]
	conn *Conn[P]
	tag  uint64
	data gather

	in    *list.List[send[P]] // the list that place is in, if any
	place list.Link[send[P]]
	id    uint64
	byID  list.Node[send[P]]
}

// Send sends one message and waits until buf is free.
func (c *Conn[P]) Send(ctx context.Context, tag uint64, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.engine.Lock()
	written := c.writeNow(tag, buf)
	if written && c.link.Flush() {
		c.sentNow(len(buf))
		c.engine.Unlock()
		return nil
	}
	defer c.engine.Unlock()
	return c.sendSlowly(ctx, tag, [][]byte{buf}, written)
}

// SendBuffers is Send for a message made of several buffers.
func (c *Conn[P]) SendBuffers(ctx context.Context, tag uint64, bufs [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.engine.Lock()
	defer c.engine.Unlock()
	return c.sendSlowly(ctx, tag, bufs, false)
}

func (c *Conn[P]) sendSlowly(ctx context.Context, tag uint64, bufs [][]byte, written bool) error {
	s, err := c.newSend(tag, bufs)
	if err != nil {
		return err
	}
	s.start(written)
	_, err = s.Wait(ctx)
	s.recycle()
	return err
}

// PostSend starts sending one message.
func (c *Conn[P]) PostSend(tag uint64, buf []byte, t notify.Target[P]) error {
	c.engine.Lock()
	if err := c.admitPost(t); err != nil {
		c.engine.Unlock()
		return err
	}
	written := c.writeNow(tag, buf)
	if written && c.link.Flush() {
		c.sentNow(len(buf))
		t.Report(notify.Message[P]{From: c.peer, Tag: tag, Len: len(buf)})
		c.engine.Unlock()
		return nil
	}
	defer c.engine.Unlock()
	return c.postSlowly(tag, [][]byte{buf}, t, written)
}

// PostSendBuffers is PostSend for a message made of several buffers.
func (c *Conn[P]) PostSendBuffers(tag uint64, bufs [][]byte, t notify.Target[P]) error {
	c.engine.Lock()
	defer c.engine.Unlock()
	if err := c.admitPost(t); err != nil {
		return err
	}
	return c.postSlowly(tag, bufs, t, false)
}

func (c *Conn[P]) admitPost(t notify.Target[P]) error {
	if c.sendErr != nil {
		return c.sendErr
	}
	if c.pending >= c.ep.cfg.MaxPendingSends {
		c.engine.Poll() // the caller may do nothing but try again
		return errs.ErrFull
	}
	return c.ep.scope.Admit(t)
}

func (c *Conn[P]) postSlowly(tag uint64, bufs [][]byte, t notify.Target[P], written bool) error {
	s, err := c.newSend(tag, bufs)
	if err != nil {
		return err
	}
	s.Post(t)
	s.start(written)
	return nil
}

// writeNow writes an eager message to the link, if nothing stands in its way.
func (c *Conn[P]) writeNow(tag uint64, buf []byte) bool {
	cost := wire.Cost(len(buf))
	if len(buf) > min(wire.EagerSize, c.maxMessage) || cost > c.credit || c.ahead || c.sendErr != nil {
		return false
	}
	payload, ok := c.link.Reserve(wire.Header{Kind: wire.Eager, A: tag}, len(buf))
	if ok {
		copy(payload, buf)
		c.lastEager = c.link.Commit()
		c.credit -= cost
	}
	return ok
}

// sentNow follows a writeNow and a Flush that succeeded.
func (c *Conn[P]) sentNow(n int) {
	c.stats.countSent(n)
	c.used()
}

func (c *Conn[P]) newSend(tag uint64, bufs [][]byte) (*send[P], error) {
	length := totalLength(bufs)
	if wire.Cost(length) > c.credit && c.queue.Empty() {
		c.engine.Poll() // credit may be lying in the link, and then this is no stall
	}
	if c.sendErr != nil {
		return nil, c.sendErr
	}
	if length > c.maxMessage {
		return nil, fmt.Errorf("%w: a message of %d bytes is over the peer's limit of %d", errs.ErrOutOfRange, length, c.maxMessage)
	}
	s := c.ep.newSend()
	s.conn, s.tag = c, tag
	s.data.set(bufs, length)
	c.pending++
	return s, nil
}

func (s *send[P]) start(written bool) {
	c := s.conn
	if written {
		s.moveTo(&c.leaving)
	} else {
		s.moveTo(&c.queue)
	}
	c.post()
}

// moveTo takes s out of the list that it is in, and puts it at the back of q unless that is nil.
func (s *send[P]) moveTo(q *list.List[send[P]]) {
	if s.in != nil {
		s.in.Remove(&s.place)
	}
	if s.in = q; q != nil {
		q.Push(&s.place)
	}
}

// Abort implements notify.Aborter.
func (s *send[P]) Abort(err error) {
	c := s.conn
	if s.byID.Linked() {
		c.control.push(wire.Header{Kind: wire.Withdraw, A: s.id})
	}
	s.finish(err)
	c.post() // what waited behind it may cost less
}

func (s *send[P]) finish(err error) {
	c := s.conn
	s.moveTo(nil)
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
	e := s.conn.ep
	s.conn = nil
	s.data.set(nil, 0)
	e.spares.sends.Put(s)
	e.stir()
}

// sends returns the sends in progress, oldest first.
func (c *Conn[P]) sends() []*send[P] {
	all := slices.SortedFunc(c.offered.All(), func(a, b *send[P]) int { return int(a.id - b.id) })
	return slices.AppendSeq(slices.AppendSeq(all, c.leaving.All()), c.queue.All())
}

// Flush waits until every completed send needs nothing more from this process.
func (c *Conn[P]) Flush(ctx context.Context) error {
	c.engine.Lock()
	defer c.engine.Unlock()
	c.engine.Refresh()
	c.engine.Poll()
	for c.err == nil && !c.link.Flush() {
		c.post()
		if err := c.engine.Await(ctx, &c.changed); err != nil {
			return err
		}
	}
	if errors.Is(c.err, io.EOF) && !c.unconfirmed && !c.closing {
		return nil
	}
	return c.sendErr
}
