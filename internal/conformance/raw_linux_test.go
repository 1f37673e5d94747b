package conformance

import (
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/sys"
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

	lastOffer []byte // the payload of the latest Offer that was read
}

// raw connects a raw peer of the first release, and makes it the peer of e.
func (e *end) raw() *raw { return e.rawWith(0) }

func (e *end) rawWith(features wire.Features) *raw { return e.rawOn(nil, features) }

func (e *end) rawOn(cfg *weft.Config, features wire.Features) *raw {
	cfg = secured(cfg)
	conn := Must(connect.Dial(e.w.ctx, &connect.Config{Secret: cfg.Secret, TLS: cfg.TLS, RDMA: cfg.RDMA, PeerTimeout: Patience}, e.addr, wire.Hello{Features: features}))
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
	h, payload, err := r.link.Poll()
	NoError(r.w, err)
	if h.Kind == wire.Offer {
		r.lastOffer = slices.Clone(payload)
	}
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

// settle is sync for a connection that may end, of which p is the other end. It drops the frames that come.
func (r *raw) settle(p *weft.Peer) {
	var position uint64
	Eventually(r.w, "the frames are taken", func() bool {
		r.look()
		for h, _, _ := r.link.Poll(); h.Kind != 0; h, _, _ = r.link.Poll() {
			r.link.Release()
		}
		if position == 0 {
			position, _ = r.link.Write(wire.Header{Kind: wire.Ping}, nil)
			_, _ = r.link.Flush()
		}
		return position != 0 && r.link.State().Taken >= position || p.Err() != nil
	})
}

// A rawPool is a raw peer's pool. It holds the bytes of that peer's large message.
type rawPool struct {
	secret wire.Secret
	closed []byte // the word that says that its region is closed
}

// openPool has the other end map a pool, if the two share memory.
func (r *raw) openPool() rawPool {
	const closedGap = 128
	file, fd, err := sys.NewShared(twoPieces+closedGap, false)
	NoError(r.w, err)
	defer sys.CloseFD(fd)
	r.w.Cleanup(file.Release)
	copy(file.Bytes, Pattern(1, twoPieces))
	p := rawPool{wire.Secret{1, 15: 2}, file.Bytes[twoPieces:][:8]}
	r.send(frame{Header: p.secret.Header(wire.PoolOpen)})
	if ring, ok := r.link.(transport.Ring); ok {
		r.await(wire.Attach)
		Equal(r.w, "the file is sent", ring.SendFile(fd), true)
		r.write(wire.Attached, uint64(weft.RemoteRead)|wire.WithFile, twoPieces, nil)
	}
	r.await(wire.PoolOpened)
	return p
}

// extent returns an extent of n bytes from an offset of the pool.
func (p rawPool) extent(offset uint64, n int) []byte {
	return wire.AppendPlace(nil, wire.Place{Region: p.secret, Offset: offset}, n)
}

// offerPayload returns the payload of an Offer.
func offerPayload(flags uint64, extents ...[]byte) []byte {
	payload := make([]byte, wire.OptionsSize)
	wire.Options{Flags: flags}.Put(payload)
	return append(payload, slices.Concat(extents...)...)
}

func (r *raw) ring() transport.Ring { return r.link.(transport.Ring) } //nolint:forcetypeassert // for tests on shared memory

// leave says goodbye.
func (r *raw) leave() { r.link.Shutdown(transport.EndFrames) }

func (r *raw) die() {
	if r.link != nil {
		NoError(r.w, r.link.Close())
		r.link = nil
	}
}
