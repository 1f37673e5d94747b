package conformance

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A script is a byte that picks the transport and the features, and then steps of four bytes. The first byte of a step is a kind
// of frame, or one of these.
const (
	stepCancel      = 0
	stepOffer       = byte(wire.PoolClose) + iota // with options, and one of the lists of extents
	stepOfferScript                               // with the rest of the script as its extents
	stepCountWithdrawal
	stepCloseRegion
	stepSettle
	stepReceive
	stepReceiveMany
	stepBorrow
	stepDiscard
	stepLend
	stepClosePool
	stepKinds
)

var fuzzNumbers = []uint64{0, 1, 2, 600, piece, twoPieces, weft.EagerSize + 1, 1 << 40, math.MaxUint64, wire.Borrowed, 16}

func fuzzNumber(b byte) uint64 { return fuzzNumbers[int(b)%len(fuzzNumbers)] }

// FuzzFrames has a peer send any frames while this end sends, lends, receives, borrows and cancels. Whatever they are, every
// operation ends, the budget is whole again, and nothing stays mapped.
func FuzzFrames(f *testing.F) {
	const whole, lent = 5, wire.Lent << 2
	for _, steps := range [][]byte{
		{byte(wire.Eager), 1, 0, 1, byte(wire.Offer), 2, whole, 0, stepReceive, 2, whole, 0, byte(wire.Data), 0, 0, 4, stepCancel, 0, 0, 0, byte(wire.Data), 0, 4, 4},
		{byte(wire.Pull), 0, 0, 0, byte(wire.Pause), 0, 0, 0, byte(wire.Done), 0, 0, 0, byte(wire.Ping), 0, 0, 0},
		{byte(wire.Offer), 0, 6, 0, byte(wire.Withdraw), 0, 0, 0, byte(wire.Starved), 3, 0, 0, byte(wire.Credit), 7, 0, 0},
		{stepReceive, 0, whole, 0, stepOffer, 0, whole, 1, stepSettle, 0, 0, 0, stepOffer, 0, whole, 2, stepReceive, 0, 3, 3},
		{stepOffer, lent, whole, 1, stepBorrow, 0, 0, 0, stepSettle, 0, 0, 0, byte(wire.PoolClose), 0, 0, 0, stepDiscard, 0, 0, 0},
		{stepOffer, 0, whole, 1, stepBorrow, 0, 0, 0, stepOffer, lent, whole, 4, stepBorrow, 0, 0, 0, byte(wire.Withdraw), 1, 1, 0},
		{stepReceiveMany, 0, 3, 1, byte(wire.Eager), 0, 1, 3, stepOffer, 0, 4, 1, stepOffer, wire.Pushed << 2, 3, 0, byte(wire.Data), 1, 0, 3},
		{stepCountWithdrawal, 0, 0, 0, stepReceive, 0, whole, 0, stepOffer, 0, whole, 1, stepSettle, 0, 0, 0, byte(wire.Withdraw), 0, 0, 0},
		{stepCloseRegion, 0, 0, 0, stepReceive, 0, whole, 0, stepOffer, 0, whole, 1, stepOfferScript, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0x80, 7},
		{stepLend, 0, 0, 0, byte(wire.Done), 1, 9, 0, stepClosePool, 0, 0, 0, byte(wire.Done), 1, 0, 0, byte(wire.PoolOpened), 1, 0, 0},
		{byte(wire.PoolOpen), 2, 0, 0, stepSettle, 0, 0, 0, byte(wire.Attached), 1, whole, 0, byte(wire.PoolClose), 2, 0, 0, byte(wire.PoolOpen), 0, 0, 0},
	} {
		for _, way := range []byte{1, 2, 0x80} {
			f.Add(append([]byte{way}, steps...))
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		if len(script) == 0 {
			return
		}
		w := newWorld(t, transports[int(script[0]&0x7f)%len(transports)])
		t.Setenv(wayVariable, w.name)
		w.givesBackRegions()
		z := newFuzzing(w, when(script[0] < 0x80, wire.AllFeatures, 0))
		for script = script[1:min(len(script), 257)]; len(script) >= 4; script = script[4:] {
			z.step(script[0]%stepKinds, script[1], script[2], script[3], script[4:])
			z.n.Counter.Count()
		}
		z.finish()
	})
}

// fuzzing is one run of FuzzFrames.
type fuzzing struct {
	*end
	raw      *raw
	n        weft.Notify
	theirs   rawPool
	ours     *weft.Pool
	lendable []byte
	secrets  []wire.Secret // of the raw peer's pool, of this end's, and of none
	claims   []weft.Claim
	borrows  sync.WaitGroup
	borrowed sync.Map // the bytes of each claim
}

func newFuzzing(w *world, features wire.Features) *fuzzing {
	z := &fuzzing{end: w.server(nil, &weft.EndpointConfig{MaxBorrowed: 4 * twoPieces})}
	z.raw = z.rawWith(features)
	z.n = weft.Notify{CQ: Must(z.domain.NewCQ(512)), Counter: z.domain.NewCounter()}
	z.theirs, z.ours = z.raw.openPool(), Must(z.peer.NewPool(twoPieces, 1))
	z.secrets = []wire.Secret{z.theirs.secret, {}, {3}}
	if features != 0 && z.sharesMemory() {
		z.secrets[1] = z.raw.attachPool()
	}
	z.lendable = Must(z.ours.Get(w.ctx))
	NoError(w, z.peer.PostSend(0, make([]byte, twoPieces), z.n))
	return z
}

// step ignores the errors of calls, since the connection may have ended.
func (z *fuzzing) step(kind, a, b, c byte, rest []byte) {
	match, size := weft.Match{From: z.peer, Tag: uint64(a % 3)}, min(fuzzNumber(b), twoPieces)
	offer := func(extents []byte) {
		z.raw.tryWrite(wire.Header{Kind: wire.Offer, A: uint64(a & 3), B: fuzzNumber(b)}, offerPayload(uint64(a>>2), extents))
	}
	switch kind {
	case stepCancel:
		z.Cancel(z.n)
	case byte(wire.PoolOpen), byte(wire.PoolOpened), byte(wire.PoolClose):
		z.raw.tryWrite(z.secrets[a%3].Header(wire.Kind(kind)), nil)
	case stepOffer:
		offer(z.extents(c))
	case stepOfferScript:
		offer(slices.Concat(z.extents(c), rest))
	case stepCountWithdrawal:
		if ring, ok := z.raw.link.(transport.Ring); ok {
			ring.CountWithdrawal()
		}
	case stepCloseRegion:
		z.theirs.closed[0] = 1
	case stepSettle:
		z.raw.settle(z.peer)
	case stepReceive:
		buf := make([]byte, size)
		cut := when(c&2 != 0, size/3, size)
		_ = z.PostRecvMessage(match, weft.Incoming{Buf: buf[:cut], Truncate: c&1 != 0}, z.n, buf[cut:])
	case stepReceiveMany:
		_ = z.PostRecvMany(match, weft.Incoming{Buf: make([]byte, 2*twoPieces), Truncate: c&1 != 0}, int(size), z.n)
	case stepBorrow:
		z.raw.settle(z.peer)
		z.borrow()
	case stepDiscard:
		z.discard()
	case stepLend:
		_ = z.peer.PostSendMessage(weft.Outgoing{Buf: z.lendable, Lend: true}, z.n)
	case stepClosePool:
		NoError(z.w, z.ours.Close())
	default:
		z.raw.tryWrite(wire.Header{Kind: wire.Kind(kind), A: fuzzNumber(a), B: fuzzNumber(b)}, make([]byte, min(fuzzNumber(c), wire.MaxPayload)))
	}
}

func (z *fuzzing) extents(which byte) []byte {
	p := z.theirs
	lists := [][]byte{
		nil,
		p.extent(0, twoPieces),
		slices.Concat(wire.AppendInline(nil, 8), Pattern(1, 8), p.extent(8, piece), p.extent(piece+8, piece-8)),
		p.extent(0, piece),
		p.extent(1, twoPieces),
		p.extent(math.MaxUint64-7, twoPieces),
		p.extent(0, math.MaxInt),
		rawPool{secret: z.secrets[1]}.extent(0, twoPieces),
		append(wire.AppendInline(nil, 600), Pattern(1, 600)...),
	}
	return lists[int(which)%len(lists)]
}

// borrow claims a message if there is one, and goes on once its Borrow has returned or sleeps.
func (z *fuzzing) borrow() {
	claim, ok := z.TryClaim(weft.AnyFrom(z.peer))
	if !ok {
		return
	}
	z.claims = append(z.claims, claim)
	ctx := &ParkCounter{Context: z.w.ctx}
	returned, done := context.WithCancel(forever)
	z.borrows.Go(func() {
		defer done()
		if got, err := claim.Borrow(ctx); err == nil && len(got) != claim.Len {
			z.w.Errorf("borrowed %d bytes of a message of %d", len(got), claim.Len)
		} else {
			z.borrowed.Store(claim, got)
		}
	})
	Eventually(z.w, "Borrow returns or sleeps", func() bool { return returned.Err() != nil || ctx.Parks() > 0 })
}

func (z *fuzzing) discard() {
	for _, claim := range z.claims {
		if got, ok := z.borrowed.Load(claim); ok { // it must still be readable
			bytes.Count(got.([]byte), []byte{0})
		}
		claim.Discard()
	}
	z.claims = nil
}

func (z *fuzzing) finish() {
	z.raw.settle(z.peer)
	z.raw.die()
	Await(z.w, z.peer.Done())
	z.borrows.Wait()
	z.discard()
	NoError(z.w, z.n.Counter.Drain(z.w.ctx))
	for claim, err := z.Claim(z.w.ctx, weft.AnyFrom(z.peer)); err == nil; claim, err = z.Claim(z.w.ctx, weft.AnyFrom(z.peer)) {
		claim.Discard()
	}
	Equal(z.w, "the budget in use", z.Stats().UnmatchedBytes, 0)
	NoError(z.w, z.ours.Put(z.lendable))
}
