package tcp

import (
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A sender is ahead once it has posted more than lonePosts in a row, each within postGap of the last, without
// reading, or has more than that unfinished. Its frames then wait until there are flushAt bytes of them, or for
// holdGaps such gaps.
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

// Reserve implements transport.Sender. Nothing is taken while the socket is full, so that a send can still be
// cancelled.
func (l *Link) Reserve(h wire.Header, n int) ([]byte, bool) {
	w := &l.out
	if w.err != nil || (w.owed && !w.gathers || len(w.buf) >= flushAt) && !l.Flush() {
		return nil, false
	}
	return l.reserve(h, n), true
}

// Gather has frames taken, up to flushAt bytes, even while the pipe is full.
func (l *Link) Gather() { l.out.gathers = true }

func (l *Link) reserve(h wire.Header, n int) []byte {
	w := &l.out
	w.reserved = headerSize + n
	if len(w.buf)+w.reserved > cap(w.buf) {
		grow(&w.buf, w.reserved)
	}
	frame := w.buf[len(w.buf):][:w.reserved]
	putHeader(frame, h, n, l.in.released)
	return frame[headerSize:]
}

func (w *writer) keep() { w.buf = w.buf[:len(w.buf)+w.reserved] }

// Commit implements transport.Sender.
func (l *Link) Commit() uint64 {
	l.out.keep()
	l.out.committed++
	return l.out.committed
}

// Flush implements transport.Sender.
func (l *Link) Flush() bool {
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
	grow(&w.buf, len(payload))
	w.buf = append(w.buf, payload...)
	if w.owed, w.err, w.wroteAt = full, err, sys.Now(); full {
		l.full.Store(true)
	}
	if err != nil {
		l.readable.Store(true) // what has come is still read, and then Poll tells
	}
	// Without an exchange under way, no Arm may follow. A long write is probably followed by more.
	if l.used = true; l.in.buf == nil && n <= wire.MaxPayload {
		l.restWriter()
	}
}

// Write implements transport.Sender.
func (l *Link) Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	if !l.WritePiece(wire.Header{Kind: kind, A: a}, payload) {
		return 0, false
	}
	return l.out.committed, l.Flush()
}

// PieceSize implements transport.Sender.
func (l *Link) PieceSize(int) int { return l.pipe.PieceSize() }

// WritePiece implements transport.Sender. A long payload goes to the socket from where it is.
func (l *Link) WritePiece(h wire.Header, payload []byte) bool {
	w, inline := &l.out, len(payload)
	if inline >= minPlaced {
		inline = 0
	}
	if len(payload) > wire.MaxPayload && !l.pipe.Writable() { // most of it would have to be copied
		l.full.Store(true)
		return false
	}
	place, ok := l.Reserve(h, inline)
	if !ok {
		return false
	}
	copy(place, payload)
	l.Commit()
	if inline < len(payload) {
		putHeader(w.buf[len(w.buf)-headerSize:], h, len(payload), l.in.released)
		l.write(payload)
	}
	return true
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
	w.streak, w.postedAt = w.streak+1, now
	return max(w.streak, unfinished) > lonePosts && now-w.wroteAt < holdGaps*gap && len(w.buf) > 0 && !w.owed && w.err == nil
}

// Expect implements transport.Sender.
func (l *Link) Expect() {}

// ExpectPiece implements transport.Sender.
func (l *Link) ExpectPiece() {}

// Err implements transport.Sender. An end shuts down its half of the socket only in closing, so the end of the stream
// also ends the sending.
func (l *Link) Err() error {
	if l.out.err != nil {
		return lost(l.out.err)
	}
	return l.in.err
}

// minLimit is two of the longest segments, those of loopback. With smaller buffers the kernel drops segments for which it
// has already offered a window, and the rest wait for delayed acknowledgements.
const minLimit = 128 << 10

// Limit implements transport.Sender.
func (l *Link) Limit(bytes int) { l.pipe.Limit(max(bytes, minLimit)) }

// Settle implements transport.Socket.
func (l *Link) Settle() (done bool) {
	l.full.Store(false)
	return l.Flush() && l.pipe.Settle(l.out.taken == l.out.committed) || l.Err() != nil
}

// Position implements transport.Sender.
func (l *Link) Position() uint64 { return l.out.committed }

// Taken implements transport.Sender.
func (l *Link) Taken() uint64 { return l.out.taken }

// CloseWrite implements transport.Sender.
func (l *Link) CloseWrite() {
	l.out.ended = true
	l.mark(wire.Header{Kind: endMark})
}

// Leave implements transport.Sender.
func (l *Link) Leave() { l.mark(wire.Header{Kind: tookMark, A: 1}) }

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
	l.Flush()
}
