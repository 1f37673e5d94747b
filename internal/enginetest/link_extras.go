//go:build linux && !portable

package enginetest

import (
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// This file has the methods of transport.Link that are shortcuts for others, hints or small queries.

var _ transport.Link = (*Link)(nil)

// Write implements transport.Link.
func (l *Link) Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	return l.write(wire.Header{Kind: kind, A: a}, payload)
}

// WritePiece implements transport.Link.
func (l *Link) WritePiece(h wire.Header, payload []byte) (ok bool) {
	position, _ := l.write(h, payload)
	return position != 0
}

func (l *Link) write(h wire.Header, payload []byte) (position uint64, sent bool) {
	place, ok := l.Reserve(h, len(payload))
	if !ok {
		return 0, false
	}
	copy(place, payload)
	return l.Commit(), l.Flush()
}

// Read implements transport.Link.
func (l *Link) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA uint64, n int) {
	if l.Unread() == 0 || l.goodbyeIsNext() {
		return 0, -1
	}
	h, payload, _ := l.Poll()
	if h.Kind != kind || (h.A^a)&^ignore != 0 || len(payload) > len(buf) {
		return 0, -1
	}
	n = copy(buf, payload)
	l.Release()
	return h.A, n
}

// goodbyeIsNext lets Read leave the goodbye, which Poll returns only once.
func (l *Link) goodbyeIsNext() bool {
	defer l.lock()()
	return l.in.frames[l.in.taken].Goodbye
}

// Watch implements transport.Link.
func (l *Link) Watch(looks int, _ *atomic.Int32) (looked int) {
	if l.Ready(transport.Readable) {
		return 0
	}
	return looks
}

// Err implements transport.Link.
func (l *Link) Err() error {
	if l.Ready(0) {
		return errs.ErrHangup
	}
	return nil
}

// Position implements transport.Link.
func (l *Link) Position() uint64 {
	defer l.lock()()
	return uint64(len(l.out.frames))
}

// Disarm implements transport.Link.
func (l *Link) Disarm() {
	defer l.lock()()
	l.armed = 0
}

// PieceSize implements transport.Link.
func (*Link) PieceSize(int) int { return PieceSize }

// Trim implements transport.Link.
func (*Link) Trim(bool) (done bool) { return true }

// Left implements transport.Link.
func (*Link) Left() bool { return false }

// Rings implements transport.Link.
func (*Link) Rings() (sent, received uint64) { return 0, 0 }

// Notice implements transport.Link.
func (*Link) Notice(transport.Events) {}

// Expect implements transport.Link.
func (*Link) Expect() {}

// ExpectPiece implements transport.Link.
func (*Link) ExpectPiece() {}

// Limit implements transport.Link.
func (*Link) Limit(int) {}

// Leave implements transport.Link.
func (*Link) Leave() {}
