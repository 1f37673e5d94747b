package conformance

import (
	"github.com/weft/weft/internal/connect"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A raw peer is a bare link, on which the test writes each frame itself: to halt exactly half-way through a
// message, or to break the protocol.
type raw struct {
	w    *world
	link transport.Link
}

// raw connects a raw peer, and makes it the peer of e.
func (e *end) raw() *raw {
	conn := Must(connect.Dial(e.w.ctx, &connect.Config{}, e.addr, wire.Hello{}))
	r := &raw{e.w, conn.Link}
	e.w.Cleanup(r.die)
	r.await(wire.Credit)
	r.write(wire.Credit, 1<<20, 0, nil)
	e.meetNewest()
	return r
}

func (r *raw) write(kind wire.Kind, a, b uint64, payload []byte) {
	r.w.Helper()
	Eventually(r.w, "the link has room", func() bool { return r.tryWrite(wire.Header{Kind: kind, A: a, B: b}, payload) })
}

func (r *raw) tryWrite(h wire.Header, payload []byte) bool {
	place, ok := r.link.Reserve(h, len(payload))
	if ok {
		copy(place, payload)
		r.link.Commit()
		r.link.Flush()
	}
	return ok
}

// await skips to the next frame of a kind.
func (r *raw) await(kind wire.Kind) (h wire.Header) {
	r.w.Helper()
	Eventually(r.w, "the frame has come", func() bool {
		var err error
		h, _, err = r.link.Poll()
		NoError(r.w, err)
		if h.Kind != 0 {
			r.link.Release()
		}
		return h.Kind == kind
	})
	return h
}

// A raw peer has one large message, with tag 1 and two pieces.
const (
	piece     = 32 << 10
	twoPieces = 2 * piece
)

func (r *raw) offer() { r.write(wire.Offer, 1, twoPieces, nil) }

// piece sends piece 0 or 1 of that message, and waits until the other end has taken it.
func (r *raw) piece(index int) {
	r.write(wire.Data, 0, uint64(index*piece), Pattern(1, twoPieces)[index*piece:][:piece])
	r.sync()
}

// sync waits until the other end has handled every frame so far.
func (r *raw) sync() {
	position, _ := r.link.Write(wire.Credit, 0, nil)
	Eventually(r.w, "the frames are taken", func() bool { return r.link.Taken() >= position })
}

func (r *raw) die() {
	if r.link != nil {
		NoError(r.w, r.link.Close())
		r.link = nil
	}
}
