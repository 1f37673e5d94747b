package msg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/wire"
)

// An Outgoing is a message with its options.
type Outgoing = wire.Outgoing

// A send is a message that could not leave at once. It waits in its connection's queue for credit and
// room. From there an eager one goes to unflushed, until the link is flushed, and any other to offered,
// until the receiver is done with it; while its pieces are being written it is in streaming as well.
type send[P any] struct {
	notify.Op[P]
	conn      *Conn[P]
	tag, data uint64
	from      buffers
	mark      uint64 // its place among the operations on remote memory

	place list.Place[send[P]]
	offer[P]
	exposure[P]
}

// SendMessage is Send with options, for a message that goes on in more buffers.
func (c *Conn[P]) SendMessage(ctx context.Context, m *Outgoing, more [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	on, length := c.conn, totalLength(m.Buf, more)
	c.lockToSend()
	if on.Clear() && c.mayWrite(m, length) {
		if written, _ := c.writeEager(m, more, length); written { // the general path reports a fault
			on.Touch()
			return c.flushSend(ctx, length)
		}
	}
	defer on.Unlock()
	if err := c.prepare(m, length); err != nil {
		return err
	}
	s := c.newSend(m, more)
	s.place.MoveTo(&c.queue)
	s.prepareOffer(m)
	on.MarkSent()
	return s.await(ctx)
}

func (c *Conn[P]) lockToSend() {
	if !c.conn.TryLock() {
		c.conn.Lock()
		c.batching.contended = true
	}
}

// flushSend is the rest of a Send whose message is written but not yet sent. It unlocks the connection.
func (c *Conn[P]) flushSend(ctx context.Context, length int) error {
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
	s := c.newWrittenSend(&Outgoing{}, length)
	s.place.MoveTo(&c.unflushed)
	return s.await(ctx)
}

var errNotAtOnce = fmt.Errorf("%w: a message that is synchronous, or longer than %d bytes, cannot be sent at once", errs.ErrOutOfRange, wire.EagerSize)

// trySendAndUnlock is the general path of TrySend.
func (c *Conn[P]) trySendAndUnlock(m *Outgoing, more [][]byte) error {
	on, length := c.conn, totalLength(m.Buf, more)
	defer on.Unlock()
	if err := c.prepare(m, length); err != nil {
		return err
	}
	if m.Sync || length > wire.EagerSize {
		return errNotAtOnce
	}
	if !on.Clear() {
		on.Transmit(0)
	}
	if on.Clear() && c.mayWrite(m, length) {
		switch written, err := c.writeEager(m, more, length); {
		case err != nil:
			return err
		case written:
			c.flushTried(length)
			return nil
		}
	}
	if cost := wire.Cost(length); cost > c.credit {
		c.wantedCredit = cost
	}
	on.Transmit(0)
	on.PollUnlocked() // the caller may do nothing but try again
	return errs.ErrFull
}

// flushTried leaves it to the connection to send what a full socket does not take now.
func (c *Conn[P]) flushTried(length int) {
	on := c.conn
	on.Touch()
	if on.Hold(1) {
		on.FlushSoon()
	} else if !on.Flush() {
		on.TransmitLater()
	}
	c.stats.countSent(length)
}

// mayWrite reports whether m can go in an Eager frame for which there is credit.
func (c *Conn[P]) mayWrite(m *Outgoing, length int) bool {
	return length <= c.maxEager && wire.Cost(length) <= c.credit && !m.Sync && (m.Data == 0 || c.conn.Has(wire.MessageOptions))
}

var errNoOptions = fmt.Errorf("weft: the peer's release has neither Data nor Sync for short messages: %w", errors.ErrUnsupported)

// prepare reports why m cannot be sent.
func (c *Conn[P]) prepare(m *Outgoing, length int) error {
	if wire.Cost(length) > c.credit && c.queue.Empty() {
		c.conn.ServiceNow() // credit may be lying in the link, and then this is no stall
	}
	switch err := cmp.Or(c.conn.SendErr(), c.cannotSend); {
	case err != nil:
		return err
	case length > c.maxMessage:
		return fmt.Errorf("%w: a message of %d bytes is over the peer's limit of %d", errs.ErrOutOfRange, length, c.maxMessage)
	case (m.Data != 0 || m.Sync && length <= wire.EagerSize) && !c.conn.Has(wire.MessageOptions):
		return errNoOptions
	}
	return nil
}

func (c *Conn[P]) newSend(m *Outgoing, more [][]byte) *send[P] {
	s := c.spareSends.Get()
	if s == nil {
		s = &send[P]{conn: c}
		s.Init(s, &c.conn.Owner)
		s.place.Value, s.byID.Value = s, s
	}
	s.tag, s.data, s.mark = m.Tag, m.Data, c.conn.Order().Mark()
	s.from.set(m.Buf, more)
	c.pending++
	return s
}

// newWrittenSend returns a send for a message that only waits to be flushed.
func (c *Conn[P]) newWrittenSend(m *Outgoing, length int) *send[P] {
	s := c.newSend(&Outgoing{Tag: m.Tag, Data: m.Data}, nil)
	s.from.length = length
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

// Abort implements notify.Aborter. It completes no other send, so that a caller which is aborting several never sees a later
// one leave in the place of an earlier.
func (s *send[P]) Abort(err error) {
	c := s.conn
	switch {
	case s.ending:
		s.finish(err)
	case s.irrevocable():
		s.finish(nil)
	case s.peerHasKey() && c.conn.Writable():
		s.recall(err)
	case s.byID.Linked():
		s.withdraw(0)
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
	if c.keys != nil {
		var dead bool
		if dead, err = s.endKeys(err); !dead {
			return
		}
	}
	s.place.MoveTo(nil)
	s.endOffer()
	c.pending--
	if err == nil {
		c.stats.countSent(s.from.length)
	} else {
		c.stats.Errors++
	}
	if s.Finish(notify.Message[P]{From: c.peer, Tag: s.tag, Len: s.from.length, Data: s.data}, err) {
		s.recycle()
	}
}

func (s *send[P]) recycle() {
	s.from.clear()
	if !s.conn.conn.Ended() {
		s.conn.spareSends.Put(s)
	}
}

// sends returns the sends in progress, oldest first.
func (c *Conn[P]) sends() []*send[P] {
	all := slices.SortedFunc(c.offered.All(), func(a, b *send[P]) int { return int(a.id - b.id) })
	if c.keys != nil {
		all = slices.AppendSeq(all, c.keys.ending.All())
	}
	return slices.AppendSeq(slices.AppendSeq(all, c.unflushed.All()), c.queue.All())
}
