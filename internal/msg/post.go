package msg

import (
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// PostSendMessage starts a SendMessage.
func (c *Conn[P]) PostSendMessage(m *Outgoing, more [][]byte, t *notify.Target[P]) error {
	c.conn.Lock()
	return c.postAndUnlock(m, more, t)
}

func (c *Conn[P]) postAndUnlock(m *Outgoing, more [][]byte, t *notify.Target[P]) error {
	defer c.conn.Unlock()
	if len(more) == 0 && c.reserve(m, 1, t) == 1 {
		if written, _ := c.writeEager(m, nil, len(m.Buf)); written { // the general path reports a fault
			c.flushPosts([]Outgoing{{Tag: m.Tag, Data: m.Data, Buf: m.Buf}}, t, c.conn.Hold(1))
			return nil
		}
		t.Relock()
		t.Release()
	}
	return c.postQueued(m, more, t)
}

// PostBatch starts sending messages in order, up to the first error, and returns how many. Each has the next ID.
func (c *Conn[P]) PostBatch(batch []Outgoing, t *notify.Target[P]) (posted int, err error) {
	c.conn.Lock()
	defer c.conn.Unlock()
	for first := t.ID; posted < len(batch); t.ID = first + uint64(posted) {
		if n := c.postWritten(batch[posted:], t); n > 0 {
			posted += n
		} else if err = c.postQueued(&batch[posted], nil, t); err == nil {
			posted++
		} else {
			break
		}
	}
	return posted, err
}

// reserve makes room in t for up to n messages, if the first can be written at once, and returns for how many. t is unlocked
// afterwards.
func (c *Conn[P]) reserve(first *Outgoing, n int, t *notify.Target[P]) int {
	if !c.conn.Clear() || !c.mayWrite(first, len(first.Buf)) || t.Reserve(c.ep.engine) != nil {
		return 0
	}
	n = 1 + t.ReserveMore(n-1)
	t.Unlock()
	c.conn.Touch()
	return n
}

// maxWritten bounds the entries that are reserved for messages which may turn out not to be written.
const maxWritten = 128

// postWritten posts the messages at the start of a batch that can be written at once, and returns their number.
func (c *Conn[P]) postWritten(batch []Outgoing, t *notify.Target[P]) int {
	reserved := c.reserve(&batch[0], min(len(batch), maxWritten, max(c.ep.cfg.MaxPending-c.pending, 1)), t)
	written := c.writeBatch(batch[:reserved])
	if written < reserved {
		t.Relock()
		t.ReleaseMany(reserved - written)
	}
	if written > 0 {
		c.flushPosts(batch[:written], t, c.conn.Hold(1))
	}
	return written
}

// gathered adds nothing to a message, but has it copied to the link as one of several buffers is.
var gathered = [][]byte{nil}

// writeBatch writes messages up to the first that cannot be written at once, and returns their number.
func (c *Conn[P]) writeBatch(batch []Outgoing) (written int) {
	for written < len(batch) {
		if n := c.writeShort(batch[written:]); n > 0 {
			written += n
			continue
		}
		m := &batch[written]
		if !c.mayWrite(m, len(m.Buf)) {
			break
		}
		var more [][]byte
		if c.conn.Socket != nil && written+1 < len(batch) { // copying costs less than the system call that a long buffer would get
			more = gathered
		}
		if ok, _ := c.writeEager(m, more, len(m.Buf)); !ok { // the general path reports a fault
			break
		}
		written++
	}
	return written
}

// writeShort leaves it to a ring to write the short messages at the start of a batch, and returns their number.
func (c *Conn[P]) writeShort(batch []Outgoing) int {
	on := c.conn
	if on.Ring == nil || len(batch) == 1 || c.maxEager < transport.MaxMany || !on.Has(wire.MessageOptions) {
		return 0
	}
	written, position := on.Ring.WriteMany(batch[:min(len(batch), c.credit/wire.Cost(transport.MaxMany))])
	if written > 0 {
		c.noteWritten(position, written*wire.Cost(transport.MaxMany))
	}
	return written
}

// flushPosts is flushSend for posted messages, for which t has room. If their frames are held, they complete before the flush,
// which they then share with later ones.
func (c *Conn[P]) flushPosts(batch []Outgoing, t *notify.Target[P], held bool) {
	on := c.conn
	if held {
		on.FlushSoon()
	} else if !on.Flush() {
		c.postUnflushed(batch, t)
		return
	}
	t.Relock()
	first, rest := t.Append(len(batch))
	bytes := describeSends(first, batch, c.peer, t.ID) + describeSends(rest, batch[len(first):], c.peer, t.ID+uint64(len(first)))
	for _, m := range batch[len(first)+len(rest):] { // there is no queue
		bytes += len(m.Buf)
	}
	c.stats.MessagesSent, c.stats.BytesSent = c.stats.MessagesSent+uint64(len(batch)), c.stats.BytesSent+uint64(bytes)
	t.Announce(&on.Mutex)
}

// describeSends fills in the completions of the first messages of a batch, and returns their bytes.
func describeSends[P any](entries []notify.Completion[P], batch []Outgoing, to P, id uint64) (bytes int) {
	batch = batch[:len(entries)]
	for i := range entries {
		e, m := &entries[i], &batch[i]
		e.ID, e.Tag, e.Len, e.Data = id+uint64(i), m.Tag, len(m.Buf), m.Data
		bytes += len(m.Buf)
		e.From = to
	}
	return bytes
}

// postUnflushed has written messages complete once the link has been flushed.
func (c *Conn[P]) postUnflushed(batch []Outgoing, t *notify.Target[P]) {
	for i := range batch {
		s := c.newWrittenSend(&batch[i], len(batch[i].Buf))
		own := notify.Target[P]{CQ: t.CQ, Counter: t.Counter, ID: t.ID + uint64(i)}
		own.Relock()
		closed := own.Closed() // since the reservation, and its Close could not find this send
		s.post(&own, &c.unflushed)
		if closed {
			s.Abort(net.ErrClosed)
		}
	}
	c.conn.Transmit(c.pending)
}

// postQueued is the general path of a post.
func (c *Conn[P]) postQueued(m *Outgoing, more [][]byte, t *notify.Target[P]) error {
	if err := c.prepare(m, totalLength(m.Buf, more)); err != nil {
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
	s := c.newSend(m, more)
	s.post(t, &c.queue)
	s.prepareOffer(m)
	c.conn.Transmit(c.pending)
	return nil
}

func (s *send[P]) post(t *notify.Target[P], in *list.List[send[P]]) {
	s.Post(t)
	s.place.MoveTo(in)
}
