package framing

import (
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// More posts are expected of a sender that has posted more than lonePosts in a row, each within postGap of the last and
// without reading, that has more than lonePosts unfinished, or that has more requests to read and answer. Its frames then
// wait until there are flushAt bytes of them, or for holdGaps such gaps.
const (
	lonePosts = 2
	postGap   = 10 * time.Microsecond
	holdGaps  = 3
	flushAt   = 48 << 10
)

// A writer is the outgoing half.
type writer struct {
	buf      []byte // frames, of which the first sent bytes are written
	sent     int
	owed     bool // the pipe wants another write
	reserved int  // the length of the frame behind buf, between Reserve and Commit
	err      error
	gathers  bool

	committed, taken uint64 // frames
	ended            bool
	told             uint64 // what the end mark, or a later one, said was released

	streak            int
	postedAt, wroteAt time.Duration
	heldSince         time.Duration // the first post since the last write
}

// confirm notes how many frames the peer says that it has taken, and reports whether that can be.
func (w *writer) confirm(taken uint32) bool {
	more := uint64(taken - uint32(w.taken))
	if more > w.committed-w.taken {
		return false
	}
	w.taken += more
	return true
}

// Reserve implements transport.Link. Nothing is taken while the socket is full, so that a send can still be
// cancelled.
func (l *Link) Reserve(h wire.Header, n int) ([]byte, bool) {
	if !l.makeRoom(flushAt) {
		return nil, false
	}
	return l.reserve(h, n), true
}

// makeRoom flushes if that is owed or so many bytes are buffered, and reports whether a frame can be taken.
func (l *Link) makeRoom(limit int) bool {
	w := &l.out
	return w.err == nil && ((!w.owed || w.gathers) && len(w.buf) < limit || l.flush())
}

func (l *Link) reserve(h wire.Header, n int) []byte {
	w := &l.out
	w.reserved = headerSize + n
	if len(w.buf)+w.reserved > cap(w.buf) {
		Grow(&w.buf, w.reserved)
	}
	frame := w.buf[len(w.buf):][:w.reserved]
	putHeader(frame, h, n, l.in.released)
	return frame[headerSize:]
}

func (w *writer) keep() { w.buf = w.buf[:len(w.buf)+w.reserved] }

// Commit implements transport.Link.
func (l *Link) Commit() uint64 {
	l.out.keep()
	l.out.committed++
	return l.out.committed
}

// Flush implements transport.Link.
func (l *Link) Flush() (sent bool, err error) {
	sent = l.flush()
	return sent, l.err()
}

func (l *Link) flush() (sent bool) {
	w := &l.out
	if w.err == nil && (w.owed && !l.full.Load() || !w.owed && len(w.buf) > 0) {
		l.write(nil)
	}
	return w.err == nil && !w.owed
}

// write writes what is buffered and then payload, and buffers what the pipe does not take of that.
func (l *Link) write(payload []byte) {
	w := &l.out
	pending := w.buf[w.sent:]
	n, full, err := l.pipe.Write(pending, payload)
	if n < len(pending) {
		w.sent += n
	} else {
		w.buf, w.sent, payload = w.buf[:0], 0, payload[n-len(pending):]
	}
	Grow(&w.buf, len(payload))
	w.buf = append(w.buf, payload...)
	w.owed, w.err, w.wroteAt = full, err, sys.Now()
	if full {
		l.full.Store(true)
	}
	if err != nil {
		l.readable.Store(true) // what has come is still read, and then Poll tells
	}
	// Without an exchange under way, no Arm may follow. A long write is probably followed by more.
	l.used = true
	if l.in.buf == nil && n <= wire.MaxPayload {
		l.trimWriter()
	}
}

// PieceSize implements transport.Link.
func (l *Link) PieceSize(int) int { return l.pipe.PieceSize() }

// Write implements transport.Link. A long payload goes to the socket from where it is.
func (l *Link) Write(h wire.Header, payload []byte) (position uint64, sent bool) {
	w, inline, limit := &l.out, len(payload), flushAt
	if inline >= minPlaced {
		inline = 0
		if !w.owed { // what is buffered leaves in the same call
			limit += wire.MaxPayload
		}
	}
	if len(payload) > wire.MaxPayload && !l.pipe.Writable() { // most of it would have to be copied
		l.full.Store(true)
		return 0, false
	}
	if !l.makeRoom(limit) {
		return 0, false
	}
	copy(l.reserve(h, inline), payload)
	l.Commit()
	if inline < len(payload) {
		putHeader(w.buf[len(w.buf)-headerSize:], h, len(payload), l.in.released)
		l.write(payload)
	}
	return w.committed, false
}

// Hold implements transport.Socket.
func (l *Link) Hold(unfinished int, now time.Duration) bool {
	return l.HoldWithGap(unfinished, now, postGap)
}

// HoldWithGap is Hold for a pipe whose writes may cost more than a socket's, and are worth a longer wait.
func (l *Link) HoldWithGap(unfinished int, now, gap time.Duration) bool {
	w := &l.out
	if gap = max(gap, postGap); now-max(w.postedAt, w.wroteAt) > gap {
		w.streak = 0
	}
	if w.heldSince <= w.wroteAt {
		w.heldSince = now
	}
	w.streak, w.postedAt = w.streak+1, now
	expectsMore := max(w.streak, unfinished) > lonePosts || l.in.buffered() > 0
	return expectsMore && now-w.heldSince < holdGaps*gap && len(w.buf) > 0 && !w.owed && w.err == nil
}

// err returns why no frame can be sent. An end shuts down its half of the socket only in closing, so the end of the stream
// also ends the sending.
func (l *Link) err() error {
	if l.out.err != nil {
		return lost(l.out.err)
	}
	return l.in.err
}

// Settle implements transport.Socket.
func (l *Link) Settle() (done bool) {
	l.full.Store(false)
	return l.flush() && l.pipe.Settle(l.out.taken == l.out.committed) || l.err() != nil
}

// Shutdown implements transport.Link.
func (l *Link) Shutdown(step transport.Shutdown) {
	if step == transport.Leave {
		l.mark(wire.Header{Kind: tookMark, A: 1})
		return
	}
	l.out.ended = true
	l.mark(wire.Header{Kind: endMark})
}

// tellTaken confirms the frames that have crossed this end's goodbye.
func (l *Link) tellTaken() {
	if l.out.ended && l.out.told != l.in.released {
		l.mark(wire.Header{Kind: tookMark})
	}
}

func (l *Link) mark(h wire.Header) {
	l.reserve(h, 0)
	l.out.keep()
	l.out.told = l.in.released
	l.full.Store(false) // even a full socket often has room for so little
	l.flush()
}
