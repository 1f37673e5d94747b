//go:build 386 || arm

package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// These tests are about sizes that a 64-bit peer can have, and that the int of a 32-bit program cannot hold.

func TestARemoteCanBeLargerThanAnInt(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const size = 5 << 30
		s := w.server(nil, nil)
		owner := s.raw()
		var r *weft.Remote
		attaching := Go(func() (err error) {
			r, err = s.peer.Attach(w.ctx, wire.Secret{}.Key())
			return err
		})
		owner.await(wire.Attach)
		owner.write(wire.Attached, uint64(readWrite), size, nil)
		NoError(w, Await(w, attaching))
		Equal(w, "the size", r.Size(), size)
		NoError(w, r.PostGet(size-8, make([]byte, 8), weft.Notify{Counter: s.domain.NewCounter()}))
		Equal(w, "the offset of the Get", owner.await(wire.Get).B, size-8)
		ErrorIs(w, r.Get(w.ctx, size-7, make([]byte, 8)), weft.ErrOutOfRange)
	})
}

func TestPeersAreToldThatAMessageMustFitAnInt(t *testing.T) {
	s := newWorld(t, transports[0]).server(nil, nil)
	conn := Must(connect.Dial(Context(t), &connect.Config{PeerTimeout: Patience}, s.addr, wire.Hello{}))
	NoError(t, conn.Link.Close())
	Equal(t, "the longest message", conn.Hello.MaxMessage, math.MaxInt)
}

func TestBuffersWhoseSumOverflowsAreRefused(t *testing.T) {
	s := newWorld(t, transports[0]).server(nil, nil)
	c, bufs := s.join(nil), slices.Repeat([][]byte{make([]byte, 1<<20)}, 3<<10)
	_, err := s.domain.RegisterBuffers(slices.Concat(bufs, bufs[:2<<10]), readWrite)
	ErrorIs(t, err, weft.ErrOutOfRange)
	ErrorIs(t, c.peer.SendBuffers(s.w.ctx, 1, bufs), weft.ErrOutOfRange)
	c.send(1, small)
	s.w.check(Must(s.RecvMessage(s.w.ctx, tag(1), weft.Incoming{}, bufs...)), bufs[0], 1, small)
}
