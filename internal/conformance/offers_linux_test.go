package conformance

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestAnOfferWithFalseExtentsIsPulled(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		peer := s.rawWith(wire.AllFeatures)
		pool, own := peer.openPool(), Must(s.domain.Alloc(twoPieces, weft.RemoteRead))
		id := uint64(0)
		for name, extents := range map[string][]byte{
			"none":                      nil,
			"an unknown secret":         rawPool{}.extent(0, twoPieces),
			"the receiver's own region": rawPool{secret: wire.Secret(own.Key()[1:])}.extent(0, twoPieces),
			"past the end":              pool.extent(1, twoPieces),
			"an offset that overflows":  pool.extent(math.MaxUint64-7, twoPieces),
			"an offset past 32 bits":    pool.extent(1<<32, twoPieces),
			"too few bytes":             pool.extent(8, piece),
			"a bad second one":          slices.Concat(pool.extent(8, piece), pool.extent(twoPieces, piece)),
			"only empty ones":           slices.Repeat(pool.extent(0, 0), 128),
			"cut short":                 pool.extent(0, twoPieces)[:31],
			"missing inline bytes":      wire.AppendInline(nil, twoPieces),
			"a huge inline length":      wire.AppendInline(nil, -1),
		} {
			for _, flags := range []uint64{0, wire.Lent} {
				peer.write(wire.Offer, 1, twoPieces, offerPayload(flags, extents))
				claim := Must(s.Claim(w.ctx, tag(1)))
				var got []byte
				borrowing := Go(func() (err error) {
					got, err = claim.Borrow(w.ctx)
					return err
				})
				Equal(w, "the answer to "+name, peer.answer().Kind, wire.Pull)
				for offset := 0; offset < twoPieces; offset += piece {
					peer.write(wire.Data, id, uint64(offset), Pattern(1, twoPieces)[offset:][:piece])
				}
				Equal(w, "the next answer", peer.answer(), wire.Header{Kind: wire.Done, A: id})
				NoError(w, Await(w, borrowing))
				w.same(name, got, Pattern(1, twoPieces))
				claim.Discard()
				id++
			}
		}
	})
}

func TestExtentsLongerThanTheirMessageAddNothingToIt(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		peer := s.rawWith(wire.AllFeatures)
		pool := peer.openPool()
		for _, extents := range [][]byte{pool.extent(0, math.MaxInt), append(wire.AppendInline(nil, 999), Pattern(1, 999)...)} {
			for range 2 {
				peer.write(wire.Offer, 1, 600, offerPayload(wire.Lent, extents))
			}
			s.borrowed(1, 600, false)
			buf := make([]byte, 700)
			Must(s.Recv(w.ctx, tag(1), buf))
			w.same("the buffer", buf, append(Pattern(1, 600), make([]byte, 100)...))
		}
	})
}

func TestMalformedOffersAndPoolFramesEndOnlyTheirConnection(t *testing.T) {
	offer := func(length uint64, payload []byte) frame {
		return frame{wire.Header{Kind: wire.Offer, A: 1, B: length}, payload}
	}
	var opens, opensAndCloses []frame
	for i := range 1 << 12 {
		secret := wire.Header{A: uint64(i)}.Secret()
		opens = append(opens, frame{Header: secret.Header(wire.PoolOpen)})
		opensAndCloses = append(opensAndCloses, opens[i], frame{Header: secret.Header(wire.PoolClose)})
	}
	onEveryTransport(t, func(w *world) {
		offences := map[string][]frame{
			"short options":    {offer(twoPieces, make([]byte, wire.OptionsSize-1))},
			"too many extents": {offer(twoPieces, offerPayload(0, make([]byte, wire.MaxExtents+1)))},
			"negative length":  {offer(math.MaxUint64, offerPayload(0))},
			"beyond credit":    slices.Repeat([]frame{offer(twoPieces, offerPayload(0, make([]byte, wire.MaxExtents)))}, 16),
		}
		if w.transport == "shm" { // a socket holds too many answers for a quick test
			offences["the same pool twice"] = []frame{opens[0], opens[0]}
			offences["too many pools"] = opens[:wire.MaxPools+1]
			offences["answers that are never read"] = opensAndCloses
		}
		s := w.server(nil, &weft.EndpointConfig{PeerBudget: 64 << 10})
		honest := s.join(nil)
		for name, frames := range offences {
			peer := s.rawWith(wire.AllFeatures)
			for _, f := range frames {
				Eventually(w, "the frame is written", func() bool { return peer.tryWrite(f.Header, f.payload) || s.peer.Err() != nil })
			}
			Await(w, s.peer.Done())
			if err := s.peer.Err(); !errors.Is(err, weft.ErrProtocol) {
				w.Errorf("%s: the connection ended with %v", name, err)
			}
			honest.send(2, small)
			s.expect(weft.Any(), 2, small)
		}
	})
}

func TestAFloodOfPoolsTakesBoundedMemory(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		peer := s.rawWith(wire.AllFeatures)
		heap, goroutines := liveHeap(), runtime.NumGoroutine()
		for i := range uint64(when(InGuest(), 500, Rounds(20_000))) {
			for _, kind := range []wire.Kind{wire.PoolOpened, wire.PoolOpen, wire.PoolClose, wire.PoolClose} {
				peer.write(kind, i, 0, nil)
			}
			if i%100 == 0 {
				peer.settle(s.peer)
			}
		}
		peer.settle(s.peer)
		NoError(w, s.peer.Err())
		if grown := liveHeap() - heap; grown > 512<<10 || runtime.NumGoroutine() > goroutines+10 {
			w.Errorf("the heap grew by %d bytes, and the goroutines from %d to %d", grown, goroutines, runtime.NumGoroutine())
		}
	})
}

func TestAFalseCountOfWithdrawalsHoldsUpNoWildcardReceiveForGood(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(&weft.Config{PeerTimeout: shortTimeout()}, nil)
		honest, peer := s.join(nil), s.rawWith(wire.AllFeatures)
		pool, r := peer.openPool(), s.receives()
		wildcard := r.post(tag(1), twoPieces)
		peer.ring().CountWithdrawal()
		peer.write(wire.Offer, 1, twoPieces, offerPayload(0, pool.extent(0, twoPieces)))
		peer.sync()
		honest.send(1, small)
		r.expect(wildcard, 1, small)
	})
}

func TestBorrowedBytesOutliveAPoolThatIsClosedTooEarly(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		w.givesBackRegions()
		s := w.server(nil, nil)
		peer := s.rawWith(wire.AllFeatures)
		pool := peer.openPool()
		peer.write(wire.Offer, 1, twoPieces, offerPayload(wire.Lent, pool.extent(0, twoPieces)))
		claim, got := s.borrowed(1, twoPieces, true)
		Equal(w, "the first answer", peer.answer(), wire.Header{Kind: wire.Done, B: wire.Borrowed})
		peer.send(frame{Header: pool.secret.Header(wire.PoolClose)})
		peer.write(wire.Withdraw, 0, wire.WantsDone, nil)
		peer.sync()
		w.same("the borrowed bytes", got, Pattern(1, twoPieces))
		claim.Discard()
		Equal(w, "the last answer", peer.answer(), wire.Header{Kind: wire.Done})
	})
}
