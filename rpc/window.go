package rpc

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

// Eager messages that wait for a handler or a stream's reader count against the receiver's budget in Weft, and a full budget would
// hold up every call on the connection. So a sender keeps them within a window that is smaller than the budget. When that is used up,
// all but the shortest messages stay with their sender until they are read. Replies need no window, as their caller is waiting.
const (
	connectionWindow = 32 << 20
	// maxLean is the most bytes that a Message may have in its head without the window. A call has one such head unread at a time.
	maxLean = 512
	// budgetPerCall covers that head, the offers of its parts, and signals.
	budgetPerCall = 4 << 10
	// messageCost is what Weft counts for a message beside its length, which it rounds up to a power of two.
	messageCost = 384 + 64
)

// windowFor returns no less than what a Message takes of the receiver's budget, if it is laid out by f.
func windowFor(f flags, m *Message) int64 {
	inline, pieces := maxPrefix, 0
	if f&flagHeaderApart == 0 {
		inline += len(m.Header)
	}
	if f&flagBodyApart == 0 {
		inline += len(m.Body)
	} else if f&flagPieces != 0 {
		pieces = (len(m.Body) + weft.EagerSize - 1) / weft.EagerSize
	}
	return int64(messageCost + 2*inline + pieces*(messageCost+weft.EagerSize))
}

// A streamWindow is what one direction of a stream has of the connection's window. The sender learns what has been read from
// synchronous marks between its messages, which complete when the reader passes them.
type streamWindow struct {
	marks    atomic.Pointer[weft.Counter] // made when it is first needed
	posted   uint64                       // how many marks
	marked   int64                        // before the latest mark, which may not have been passed
	unmarked int64                        // after it
	lean     bool                         // a message without the window may be unread
}

// markEvery is half of what a stream may send ahead of its reader.
const markEvery = 256 << 10

// reserve waits until a Message may be sent, and returns its layout.
func (w *streamWindow) reserve(ctx context.Context, c *conn, tag uint64, m *Message) (flags, error) {
	f := c.layout(m)
	need := windowFor(f, m)
	if w.unmarked >= markEvery {
		if err := w.mark(ctx, c, tag); err != nil {
			return 0, err
		}
	}
	if c.takeWindow(need) {
		w.unmarked += need
		return f, nil
	}
	if w.lean || w.marked+w.unmarked > 0 {
		if err := w.mark(ctx, c, tag); err != nil {
			return 0, err
		}
		if err := w.await(ctx, c); err != nil {
			return 0, err
		}
	}
	w.lean = true
	return leanLayout(m), nil
}

// mark waits for the reader to pass the last mark, and sends another.
func (w *streamWindow) mark(ctx context.Context, c *conn, tag uint64) error {
	if err := w.await(ctx, c); err != nil {
		return err
	}
	return w.postMark(c, tag)
}

// postMark needs the last mark to have been passed.
func (w *streamWindow) postMark(c *conn, tag uint64) error {
	if w.marks.Load() == nil {
		w.marks.Store(c.host.domain.NewCounter())
	}
	w.marked, w.unmarked = w.unmarked, 0
	w.posted++
	return c.peer.PostSendMessage(weft.Outgoing{Tag: tag, Data: signalMark, Sync: true}, weft.Notify{Counter: w.marks.Load()})
}

func (w *streamWindow) marksPassed() bool {
	if w.posted == 0 {
		return true
	}
	passed, _ := w.marks.Load().Count()
	return passed == w.posted
}

func (w *streamWindow) await(ctx context.Context, c *conn) error {
	if w.posted == 0 {
		return nil
	}
	err := w.marks.Load().Drain(ctx)
	if err == nil {
		c.window.give(w.marked)
		w.marked = 0
	}
	return err
}

// takeWindow never waits. When the window is used up, it has the streams give back what has been read, for later messages.
func (c *conn) takeWindow(need int64) bool {
	if c.window.tryTake(need) {
		return true
	}
	if t, last := int64(now()), c.reclaimed.Load(); t-last >= int64(reclaimEvery) && c.reclaimed.CompareAndSwap(last, t) {
		for _, s := range c.allStreams() {
			s.reclaimWindow()
		}
	}
	return false
}

// reclaimEvery bounds the time that is spent on going through the streams.
const reclaimEvery = 10 * time.Millisecond

// reclaimWindow does for an idle stream what its next Send would. Otherwise a hundred idle streams could keep the whole window.
func (s *Stream) reclaimWindow() {
	if !s.sending.TryLock() {
		return
	}
	defer s.sending.Unlock()
	w := &s.window
	if s.sendCtx.Err() != nil || !w.marksPassed() {
		return
	}
	s.conn.window.give(w.marked)
	w.marked = 0
	if w.unmarked > 0 && !s.out.ended && s.out.failed == nil {
		_ = w.postMark(s.conn, s.out.tag) // or the connection has ended
	}
}

// withdrawMark keeps the closing of the connection from waiting for the stream's reader.
func (w *streamWindow) withdrawMark(c *conn) {
	if marks := w.marks.Load(); marks != nil {
		c.host.endpoint.Cancel(weft.Notify{Counter: marks})
	}
}

// fitEnd returns failure, with its text cut short if the window has no room for it. The end of a stream may stay unread.
func (w *streamWindow) fitEnd(c *conn, failure *Error) *Error {
	if failure == nil || len(failure.Message) <= maxLean {
		return failure
	}
	if need := int64(messageCost + 2*(maxPrefix+min(len(failure.Message), maxErrorText))); c.window.tryTake(need) {
		w.unmarked += need
		return failure
	}
	short := *failure
	short.Message = failure.Message[:maxLean]
	return &short
}

// release follows the dropping of all that was unread.
func (w *streamWindow) release(c *conn) {
	c.window.give(w.marked + w.unmarked)
	w.marked, w.unmarked = 0, 0
}
