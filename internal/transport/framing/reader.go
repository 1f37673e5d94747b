package framing

import (
	"bytes"
	"cmp"
	"io"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

const (
	// minPlaced is the least of a piece that is read straight to its place.
	minPlaced = 8 << 10
	// readAhead is how much is read behind it in the same call. If another piece follows, that much is copied.
	readAhead = 2 << 10
)

// A reader is the incoming half. A long piece is handed on in parts, as it comes, so the link never holds on to a
// buffer of its user's.
type reader struct {
	buf        []byte
	saved      []byte // while there is no buf: what it held before end
	start, end int    // what is buffered

	piece  wire.Header // of the next part
	left   int         // of that piece's payload
	placer transport.Placer

	// Of what Poll has returned.
	consumes int // bytes of buf
	length   int

	released uint64
	leaving  bool // the last mark has come
	ended    bool // the end mark has come
	err      error
}

func (r *reader) buffered() int { return r.end - r.start }

// shrink gives up the buffer, and keeps only the bytes in it.
func (r *reader) shrink() {
	switch {
	case r.buffered() == 0:
		Free(&r.buf)
		r.saved = nil
	case r.buf != nil: // it cannot go to the pool, since a payload that Poll has returned may lie in it
		r.buf, r.saved = nil, bytes.Clone(r.buf[r.start:r.end])
	}
}

// restore undoes shrink.
func (r *reader) restore() {
	r.buf = small.get()[:small.size]
	copy(r.buf[r.end-len(r.saved):], r.saved)
	r.saved = nil
}

// Poll implements transport.Link.
func (l *Link) Poll() (wire.Header, []byte, error) {
	r := &l.in
	if r.saved != nil {
		r.restore()
	}
	for r.err == nil {
		switch {
		case r.left > 0 && r.buffered() > 0:
			r.consumes = min(r.left, r.buffered())
			return r.part(r.buf[r.start:][:r.consumes])
		case r.left > 0:
			place := r.place()
			if placed, came := l.fill(place); placed > 0 {
				r.consumes = 0
				return r.part(place[:placed])
			} else if came {
				continue
			}
		default:
			if h, payload, again, err := l.parse(); h.Kind != 0 || err != nil {
				return h, payload, err
			} else if again {
				continue
			}
			if _, came := l.fill(nil); came {
				continue
			}
		}
		l.setPending(false)
		break
	}
	return wire.Header{}, nil, r.err
}

func (l *Link) setPending(pending bool) {
	if l.pending.Load() != pending {
		l.pending.Store(pending)
	}
}

func (r *reader) part(payload []byte) (wire.Header, []byte, error) {
	h := r.piece
	r.length, h.More = len(payload), len(payload) < r.left
	return h, payload, nil
}

// place returns where the next bytes of the piece belong, or nil.
func (r *reader) place() []byte {
	if r.left < minPlaced || r.placer == nil {
		return nil
	}
	return r.placer.Place(r.piece, r.left)
}

// parse returns the frame at the start of the buffer if that is whole. Again says that it has consumed something
// else.
func (l *Link) parse() (h wire.Header, payload []byte, again bool, err error) {
	r := &l.in
	if r.buffered() < headerSize {
		return wire.Header{}, nil, false, nil
	}
	h, n, taken := readHeader(r.buf[r.start:])
	r.err = r.check(h.Kind, n)
	if r.err == nil && h.Kind == tookMark && h.A == 0 && taken == uint32(l.out.taken) {
		r.err = errs.Protocolf("a mark that tells nothing new") // they could come without end
	} else if r.err == nil && !l.out.confirm(taken) {
		r.err = errs.Protocolf("the peer claims to have taken frames that were never sent")
	}
	switch {
	case r.err != nil:
		return wire.Header{}, nil, false, r.err
	case h.Kind == tookMark:
		r.start, r.leaving = r.start+headerSize, h.A != 0
		return wire.Header{}, nil, true, nil
	case h.Kind == endMark:
		r.start, r.ended = r.start+headerSize, true
		l.tellTaken()
		return wire.Header{}, nil, false, io.EOF
	case r.buffered() >= headerSize+n:
		r.consumes = headerSize + n
		return h, r.buf[r.start+headerSize:][:n], false, nil
	case h.Kind.IsPiece() && n >= minPlaced:
		r.start, r.piece, r.left = r.start+headerSize, h, n
		return wire.Header{}, nil, true, nil
	}
	return wire.Header{}, nil, false, nil
}

func (r *reader) check(kind wire.Kind, n int) error {
	limit := wire.MaxPayload
	if kind.IsPiece() {
		limit = MaxPiece
	} else if kind >= tookMark {
		limit = 0
	}
	if kind == 0 || n > limit || r.ended != (kind == tookMark) || r.leaving {
		return errs.Protocolf("a frame of kind %d with %d bytes cannot come here", kind, n)
	}
	return nil
}

// fill reads to place, and what comes behind that to the buffer. It returns how much went to place, and whether
// anything came.
func (l *Link) fill(place []byte) (placed int, came bool) {
	r := &l.in
	if !l.readable.Load() {
		return 0, false
	}
	l.readable.Store(false)
	l.used = true
	if r.buf == nil {
		r.restore()
	}
	r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	behind := r.buf[r.end:]
	if len(place) >= r.left && len(place) > 0 {
		place, behind = place[:r.left], behind[:readAhead]
	} else if len(place) > 0 {
		behind = nil // the piece goes on somewhere else
	}
	n, more, err := l.pipe.Read(place, behind)
	if n == 0 && err != nil {
		r.err = lost(cmp.Or(l.out.err, err)) // the kernel tells the cause only once
	}
	if more {
		l.readable.Store(true)
	}
	placed = min(n, len(place))
	r.end += n - placed
	l.setPending(r.buffered() > 0)
	l.out.streak = 0 // whoever reads between posts is not ahead
	return placed, n > 0
}

// Drop implements transport.Socket.
func (l *Link) Drop() (n int) {
	for came := true; came && n < 4<<20; n += l.in.buffered() {
		l.in.start = l.in.end
		l.readable.Store(true)
		_, came = l.fill(nil)
	}
	return n
}

// Release implements transport.Link.
func (l *Link) Release() {
	r := &l.in
	r.start += r.consumes
	if r.left > 0 {
		r.left, r.piece.B = r.left-r.length, r.piece.B+uint64(r.length)
	}
	if r.left == 0 {
		r.released++
	}
	l.setPending(r.buffered() > 0)
}

// Read implements transport.Link.
func (l *Link) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA, b uint64, n int) {
	r := &l.in
	if r.left > 0 || r.ended || r.err != nil {
		return 0, 0, -1
	}
	if r.buffered() == 0 {
		l.fill(nil)
		if r.err != nil {
			l.readable.Store(true) // so that Poll is called, and reports the error
		}
	}
	if r.buffered() < headerSize || r.buf == nil {
		return 0, 0, -1
	}
	h, n, taken := readHeader(r.buf[r.start:])
	if h.Kind != kind || (h.A^a)&^ignore != 0 || n > min(len(buf), r.buffered()-headerSize) || !l.out.confirm(taken) {
		return 0, 0, -1
	}
	r.start += headerSize + copy(buf[:n], r.buf[r.start+headerSize:])
	r.released++
	l.setPending(r.buffered() > 0)
	return h.A, h.B, n
}
