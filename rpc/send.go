package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weft/weft"
)

// layout says what of a Message follows its head. A body of moderate length goes in eager pieces, since a rendezvous would cost
// more than its copy: a round trip, a change of goroutine, and on a socket three more system calls.
func (c *conn) layout(m *Message) flags {
	f := layoutWithin(maxInline, m)
	if f&flagBodyApart != 0 && len(m.Body) <= maxPieces && !c.buffers.has(m.Body) {
		f |= flagPieces
	}
	return f
}

// leanLayout is for a Message that has no room in the window.
func leanLayout(m *Message) flags { return layoutWithin(maxLean, m) }

func layoutWithin(room int, m *Message) (f flags) {
	if len(m.Header) > room {
		f = flagHeaderApart
	} else {
		room -= len(m.Header)
	}
	if len(m.Body) > room {
		f |= flagBodyApart
	}
	return f
}

// isEager reports whether a Message is sent without waiting for its reader.
func (f flags) isEager() bool {
	return f&flagHeaderApart == 0 && (f&flagBodyApart == 0 || f&flagPieces != 0)
}

func (c *conn) checkLength(m *Message) *Error {
	if longest := max(len(m.Header), len(m.Body)); longest > c.theirs.maxMessage {
		return errorf(ResourceExhausted, tooLarge, "a message of %d bytes is over its receiver's MaxMessage, which is %d",
			longest, c.theirs.maxMessage)
	}
	return nil
}

// appendInline completes a head, except for a body that is not worth copying twice, which it returns.
func appendInline(buf []byte, f flags, m *Message) (head, rest []byte) {
	if f&flagHeaderApart == 0 {
		buf = append(buf, m.Header...)
	}
	switch {
	case f&flagBodyApart != 0:
		return buf, nil
	case len(m.Body) > maxLean:
		return buf, m.Body
	}
	return append(buf, m.Body...), nil
}

// put sends an eager message of one or two buffers. On a socket it may leave a moment later, together with the next.
func (c *conn) put(ctx context.Context, tag uint64, buf, rest []byte) error {
	m, more := weft.Outgoing{Tag: tag, Buf: buf}, [][]byte{rest}
	if len(rest) == 0 {
		more = nil
	}
	err := c.peer.TrySend(m, more...)
	if err != nil && errors.Is(err, weft.ErrFull) {
		err = c.peer.SendMessage(ctx, m, more...)
	}
	return err
}

// sendMessage sends a Message. The buffer has the prefix of its head, and is returned for reuse.
func (c *conn) sendMessage(ctx context.Context, headTag, partTag uint64, buf []byte, f flags, m *Message) (_ []byte, err error) {
	buf, rest := appendInline(buf, f, m)
	if f&(flagHeaderApart|flagPieces) == flagPieces {
		err = c.sendPieces(ctx, partTag, m.Body, weft.Outgoing{Tag: headTag, Buf: buf})
	} else if err = c.put(ctx, headTag, buf, rest); err != nil || f&flagsApart == 0 {
		return buf, err
	} else {
		err = c.sendParts(ctx, partTag, f, m)
	}
	if err != nil { // tell the reader that the rest is not coming
		k, id := splitTag(partTag)
		c.post(k, id, signalMark)
	}
	return buf, err
}

// sendParts sends what is not in the head of a Message.
func (c *conn) sendParts(ctx context.Context, tag uint64, f flags, m *Message) error {
	if f&flagHeaderApart != 0 {
		if err := c.peer.SendMessage(ctx, weft.Outgoing{Tag: tag, Buf: m.Header, Sync: true}); err != nil {
			return err
		}
	}
	switch {
	case f&flagPieces != 0:
		return c.sendPieces(ctx, tag, m.Body)
	case f&flagBodyApart != 0:
		return c.peer.SendMessage(ctx, weft.Outgoing{Tag: tag, Buf: m.Body, Sync: true, Lend: c.buffers.has(m.Body)})
	}
	return nil
}

// A batch is the memory for one call of sendPieces.
type batch struct {
	messages []weft.Outgoing
	sent     *weft.Counter
}

// sendPieces sends a body, after some other messages. As one batch they stay together, and on a socket they share a system call.
func (c *conn) sendPieces(ctx context.Context, tag uint64, body []byte, before ...weft.Outgoing) error {
	b, _ := c.host.batches.Get().(*batch)
	if b == nil {
		b = &batch{sent: c.host.domain.NewCounter()}
	}
	b.messages = append(b.messages[:0], before...)
	for piece := range slices.Chunk(body, weft.EagerSize) {
		b.messages = append(b.messages, weft.Outgoing{Tag: tag, Buf: piece})
	}
	_, refused := c.peer.PostBatch(b.messages, weft.Notify{Counter: b.sent})
	clear(b.messages)
	interrupted := b.sent.Drain(ctx)
	if interrupted != nil {
		_ = b.sent.Close() // it cancels the rest, and cannot fail
	}
	failed := b.sent.Err()
	if failed != nil {
		return cmp.Or(interrupted, failed)
	}
	if interrupted == nil {
		c.host.batches.Put(b)
	}
	return refused
}

// A writer sends what follows the request in one direction of a call.
type writer struct {
	conn   *conn
	tag    uint64
	buf    []byte
	ended  bool
	failed *Error // a Message was not sent, so the end must not tell of success
}

// send sends a Message. After an error, only end may follow.
func (w *writer) send(ctx context.Context, f flags, m *Message) *Error {
	var err error
	if w.buf, err = w.conn.sendMessage(ctx, w.tag, w.tag, appendPrefix(w.buf[:0], f, 0, "", m), f, m); err != nil {
		w.failed = w.conn.failure(ctx, err)
		return w.failed
	}
	w.ended = f&flagLast != 0
	return nil
}

// end sends the end of this direction, unless that has been sent.
func (w *writer) end(ctx context.Context, failure *Error) *Error {
	if w.ended {
		return nil
	}
	if failure == nil && w.failed != nil {
		failure = handlerError(w.failed)
	}
	w.buf = appendEnd(w.buf[:0], failure)
	if err := w.conn.put(ctx, w.tag, w.buf, nil); err != nil {
		return w.conn.failure(ctx, err)
	}
	w.ended = true
	return nil
}
