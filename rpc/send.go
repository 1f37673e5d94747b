package rpc

import (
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

// sendParts sends what is not in the head of a Message, or else tells the reader that the rest is not coming.
func (c *conn) sendParts(ctx context.Context, tag uint64, f flags, m *Message) (err error) {
	defer func() {
		if err != nil {
			k, id := splitTag(tag)
			c.post(k, id, signalMark)
		}
	}()
	if f&flagHeaderApart != 0 {
		if err := c.peer.SendMessage(ctx, weft.Outgoing{Tag: tag, Buf: m.Header, Sync: true}); err != nil {
			return err
		}
	}
	if f&flagPieces != 0 {
		for piece := range slices.Chunk(m.Body, weft.EagerSize) {
			if err := c.put(ctx, tag, piece, nil); err != nil {
				return err
			}
		}
	} else if f&flagBodyApart != 0 {
		return c.peer.SendMessage(ctx, weft.Outgoing{Tag: tag, Buf: m.Body, Sync: true, Lend: c.buffers.has(m.Body)})
	}
	return nil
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
	var rest []byte
	w.buf, rest = appendInline(appendPrefix(w.buf[:0], f, 0, "", m), f, m)
	err := w.conn.put(ctx, w.tag, w.buf, rest)
	if err == nil && f&flagsApart != 0 {
		err = w.conn.sendParts(ctx, w.tag, f, m)
	}
	if err != nil {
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
