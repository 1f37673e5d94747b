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
	came []wire.Header // and are not yet awaited
}

// raw connects a raw peer, and makes it the peer of e.
func (e *end) raw() *raw {
	cfg := secured(nil)
	conn := Must(connect.Dial(e.w.ctx, &connect.Config{Secret: cfg.Secret, TLS: cfg.TLS, RDMA: cfg.RDMA, PeerTimeout: Patience}, e.addr, wire.Hello{}))
	r := &raw{w: e.w, link: conn.Link}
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
	r.look()
	place, ok := r.link.Reserve(h, len(payload))
	if ok {
		copy(place, payload)
		r.link.Commit()
		_, _ = r.link.Flush()
	}
	return ok
}

// look stands in for the engine, which tells a socket when it is ready.
func (r *raw) look() {
	if s, ok := r.link.(transport.Socket); ok {
		s.Observe(transport.Readable | transport.Writable)
		_, _ = s.Flush()
	}
}

// read takes one frame, if one has come.
func (r *raw) read() bool {
	r.w.Helper()
	r.look()
	h, _, err := r.link.Poll()
	NoError(r.w, err)
	if h.Kind != 0 {
		r.link.Release()
		r.came = append(r.came, h)
	}
	return h.Kind != 0
}

// await skips to the next frame of a kind.
func (r *raw) await(kind wire.Kind) (h wire.Header) {
	r.w.Helper()
	Eventually(r.w, "the frame has come", func() bool {
		for h.Kind != kind && (len(r.came) > 0 || r.read()) {
			h, r.came = r.came[0], r.came[1:]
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
	var position uint64
	Eventually(r.w, "the link has room", func() bool {
		r.look()
		position, _ = r.link.Write(wire.Header{Kind: wire.Ping}, nil)
		_, _ = r.link.Flush()
		return position != 0
	})
	Eventually(r.w, "the frames are taken", func() bool {
		for r.link.State().Taken < position && r.read() {
			continue
		}
		return r.link.State().Taken >= position
	})
}

// leave says goodbye.
func (r *raw) leave() { r.link.Shutdown(transport.EndFrames) }

func (r *raw) die() {
	if r.link != nil {
		NoError(r.w, r.link.Close())
		r.link = nil
	}
}
