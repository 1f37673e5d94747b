package msg

import (
	"cmp"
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
	mark uint64 // of the rider

	place list.Place[send[P]]
	id    uint64
	byID  list.Node[send[P]]
	exposure
}

// SendBuffers is Send for a message made of several buffers.
func (c *Conn[P]) SendBuffers(ctx context.Context, tag uint64, bufs [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.engine.Lock()
	defer c.engine.Unlock()
	if err := c.prepare(totalLength(bufs)); err != nil {
		return err
	}
	return c.newSend(tag, bufs).await(ctx, &c.queue)
}

// PostSendBuffers is PostSend for a message made of several buffers.
func (c *Conn[P]) PostSendBuffers(tag uint64, bufs [][]byte, t *notify.Target[P]) error {
	c.engine.Lock()
	defer c.engine.Unlock()
	switch err := c.prepare(totalLength(bufs)); {
	case err != nil:
		return err
	case !t.Admits(c.hub):
		return t.Refusal(c.hub)
	case c.pending >= c.ep.cfg.MaxPending:
		c.engine.Poll() // the caller may do nothing but try again
		return errs.ErrFull
	}
	c.newSend(tag, bufs).post(t, &c.queue)
	return nil
}

// awaitFlush takes over, with the lock, a Send whose message is written but not yet sent.
func (c *Conn[P]) awaitFlush(ctx context.Context, tag uint64, buf []byte) error {
	defer c.engine.Unlock()
	c.engine.Revoke()
	return c.newSend(tag, [][]byte{buf}).await(ctx, &c.leaving)
}

// postFlush does the same for PostSend.
func (c *Conn[P]) postFlush(tag uint64, buf []byte, t *notify.Target[P]) error {
	defer c.engine.Unlock()
	c.engine.Revoke()
	c.newSend(tag, [][]byte{buf}).post(t, &c.leaving)
	return nil
}

// prepare reports why a message of this length cannot be sent.
func (c *Conn[P]) prepare(length int) error {
	if wire.Cost(length) > c.credit && c.queue.Empty() {
		c.engine.Poll() // credit may be lying in the link, and then this is no stall
	}
	if err := cmp.Or(c.sendErr, c.cannotSend); err != nil || length <= c.maxMessage {
		return err
	}
	return fmt.Errorf("%w: a message of %d bytes is over the peer's limit of %d", errs.ErrOutOfRange, length, c.maxMessage)
}

func (c *Conn[P]) newSend(tag uint64, bufs [][]byte) *send[P] {
	s := c.ep.newSend()
	s.conn, s.tag, s.mark = c, tag, c.rider.Mark()
	s.data.set(bufs)
	c.pending++
	return s
}

func (s *send[P]) await(ctx context.Context, in *list.List[send[P]]) error {
	s.place.MoveTo(in)
	s.conn.post()
	_, err := s.Wait(ctx)
	s.recycle()
	return err
}

func (s *send[P]) post(t *notify.Target[P], in *list.List[send[P]]) {
	s.Post(t)
	s.place.MoveTo(in)
	s.conn.postOrHold(max(1, s.conn.pending))
}

// Abort implements notify.Aborter.
func (s *send[P]) Abort(err error) {
	c := s.conn
	if s.irrevocable() {
		s.finish(nil)
		return
	}
	if s.window != nil && c.writable() {
		s.recall(err)
		return
	}
	if s.byID.Linked() {
		c.control.push(wire.Header{Kind: wire.Withdraw, A: s.id})
	}
	s.finish(err)
	c.postControl()
}

// irrevocable reports whether the message is in a socket's link, which will send it whatever becomes of s.
func (s *send[P]) irrevocable() bool {
	c := s.conn
	return s.place.In() == &c.leaving && c.socket != nil && c.err == nil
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
	e := s.conn.ep
	s.conn = nil
	s.data.set(nil)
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
	last := c.lastEager
	if c.socket != nil && c.writable() && c.link.Taken() < last {
		c.ping() // a socket that is closed by a crash may drop what it has not sent
	}
	for c.err == nil && !c.delivered(last) {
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

// delivered reports whether the frames up to a position outlive this process.
func (c *Conn[P]) delivered(position uint64) bool {
	if c.socket != nil {
		return c.link.Taken() >= position && !c.heardGoodbye
	}
	return c.link.Flush() && !c.heardGoodbye
}

// ping asks the peer for a frame, which also tells what it has taken.
func (c *Conn[P]) ping() {
	c.pinged = c.control.supersede(c.pinged, wire.Header{Kind: wire.Ping})
}

// Ping sends a frame, so that a connection whose other end is gone finds out.
func (c *Conn[P]) Ping() {
	c.engine.Lock()
	defer c.engine.Unlock()
	if c.writable() {
		c.ping()
		c.post()
	}
}
