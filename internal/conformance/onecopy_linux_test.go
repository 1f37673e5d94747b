package conformance

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func init() { roles["send from regions"] = dialler(sendFromRegions) }

const (
	medium = 200 << 10 // too long to be pushed, and short enough for a slow guest
	// regionFile is how /proc names the memory of a region or a pool.
	regionFile = "memfd:weft-region"
)

func onSharedMemory(t *testing.T, test func(*world)) {
	onEveryTransport(t, func(w *world) {
		if w.transport == "shm" {
			test(w)
		}
	})
}

func regionMappings() int {
	return bytes.Count(Must(os.ReadFile("/proc/self/maps")), []byte(regionFile))
}

// givesBackRegions checks that no more regions are mapped once the domains that are opened from now on have been closed.
func (w *world) givesBackRegions() {
	before := regionMappings()
	w.Cleanup(func() {
		if !w.Failed() {
			Eventually(w, "the regions are unmapped", func() bool { return regionMappings() <= before })
		}
	})
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(forever)
	cancel()
	return ctx
}

// fillWith makes bufs the message with this tag, and returns its length.
func fillWith(tag uint64, bufs ...[]byte) (n int) {
	for _, buf := range bufs {
		n += len(buf)
	}
	rest := Pattern(tag, n)
	for _, buf := range bufs {
		rest = rest[copy(buf, rest):]
	}
	return n
}

// postFrom fills bufs, and posts them as one message.
func (e *end) postFrom(tag uint64, bufs ...[]byte) weft.Notify {
	e.w.Helper()
	fillWith(tag, bufs...)
	n := weft.Notify{Counter: e.domain.NewCounter()}
	NoError(e.w, e.peer.PostSendBuffers(tag, bufs, n))
	return n
}

// sharedRegion returns a new region of e's, and the Remote by which the other end has attached it.
func (e *end) sharedRegion(other *end, size int) (*weft.Region, *weft.Remote) {
	region := Must(e.domain.Alloc(size, weft.RemoteRead))
	return region, other.attach(region)
}

const shapesLong, shapesShort = 9<<20 + 77, medium + 3

// shapes returns ways to make a message of two regions with those lengths.
func shapes(long, short []byte) [][][]byte {
	return [][][]byte{
		{short},
		{short[13:][:weft.EagerSize+1]},
		{make([]byte, 24), long[5:][:300<<10], nil, short[1:], make([]byte, 3000), long[1<<20:][:1], make([]byte, 1)},
		slices.Collect(slices.Chunk(short, 2000)),
		{long},
	}
}

// sendFromRegions sends the keys of two regions, and then each shape that it hears of.
func sendFromRegions(d *weft.Domain, _ *weft.Endpoint, p *weft.Peer, _ []string) {
	long, short := Must(d.Alloc(shapesLong, weft.RemoteRead)), Must(d.Alloc(shapesShort, readWrite))
	must(p.Send(forever, 0, long.Key()))
	must(p.Send(forever, 0, short.Key()))
	for {
		shape := Must(strconv.Atoi(Hear()))
		bufs, n := shapes(long.Bytes(), short.Bytes())[shape], weft.Notify{Counter: d.NewCounter()}
		fillWith(1, bufs...)
		must(p.PostSendBuffers(1, bufs, n))
		Say("posted")
		must(n.Counter.Wait(forever, 1))
		Say("sent")
	}
}

func (e *end) receiveBytes(tag uint64) []byte {
	buf := make([]byte, weft.MaxKeySize)
	return buf[:Must(e.Recv(e.w.ctx, weft.Match{Tag: tag}, buf)).Len]
}

func TestAMessageInAMappedRegionNeedsNothingOfItsSender(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		sender := s.spawn("send from regions")
		longKey, shortKey := s.receiveBytes(0), s.receiveBytes(0)
		first := Must(s.peer.Attach(w.ctx, shortKey))
		Must(s.peer.Attach(w.ctx, shortKey))
		NoError(w, first.Close()) // the second Remote is enough, and the next attach takes this slot
		Must(s.peer.Attach(w.ctx, longKey))

		whileStopped := func(shape int, receive func(n int)) {
			sender.Tell(strconv.Itoa(shape))
			sender.Expect("posted")
			s.awaitUnmatched(1)
			if s.sharesMemory() {
				sender.Stop()
			}
			m, _ := s.Probe(tag(1))
			receive(m.Len)
			sender.Continue()
			sender.Expect("sent")
		}
		for shape, bufs := range shapes(make([]byte, shapesLong), make([]byte, shapesShort)) {
			whileStopped(shape, func(int) { s.expect(tag(1), 1, len(slices.Concat(bufs...))) })
		}
		whileStopped(2, func(n int) {
			bufs := [][]byte{make([]byte, 7), nil, make([]byte, 300<<10), make([]byte, 1), make([]byte, n)}
			w.check(Must(s.RecvMessage(w.ctx, tag(1), weft.Incoming{Buf: bufs[0]}, bufs[1:]...)), slices.Concat(bufs...), 1, n)
		})
		for _, kept := range []int{0, 10, 24, 400 << 10} {
			whileStopped(2, func(n int) {
				buf := make([]byte, kept+8)
				got, err := s.RecvMessage(w.ctx, tag(1), weft.Incoming{Buf: buf[:kept], Truncate: true})
				ErrorIs(w, err, weft.ErrTruncated)
				Equal(w, "the length", got.Len, n)
				w.same("the buffer and what follows it", buf, append(Pattern(1, kept), make([]byte, 8)...))
			})
		}
	})
}

func TestAMessageFromARegionArrivesWhereItIsNotMapped(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		arrives := func(c, s *end, meanwhile func(), bufs ...[]byte) {
			w.Helper()
			sent := c.postFrom(1, bufs...)
			s.awaitUnmatched(1)
			meanwhile()
			s.expect(tag(1), 1, len(slices.Concat(bufs...)))
			NoError(w, sent.Counter.Wait(w.ctx, 1))
		}
		nothing := func() {}
		unattached := Must(c.domain.Alloc(medium, weft.RemoteRead))
		arrives(c, s, nothing, unattached.Bytes())
		s.attach(Must(unattached.Window(0, medium, weft.RemoteRead)))
		arrives(c, s, nothing, unattached.Bytes())

		counted, reads := Must(c.domain.Alloc(medium, weft.RemoteRead)), c.domain.NewCounter()
		NoError(w, counted.SetCounters(reads, nil))
		s.attach(counted)
		arrives(c, s, nothing, counted.Bytes())

		region, remote := c.sharedRegion(s, medium)
		other, _ := c.sharedRegion(s, medium)
		arrives(c, s, nothing, region.Bytes(), unattached.Bytes())
		arrives(c, s, nothing, make([]byte, wire.MaxExtents), region.Bytes())
		arrives(c, s, nothing, slices.Collect(slices.Chunk(region.Bytes(), 1000))...) // too many extents
		arrives(c, s, func() { NoError(w, remote.Close()) }, other.Bytes(), region.Bytes())
		arrives(c, s, nothing, region.Bytes())
		arrives(c, s, func() { c.sharedRegion(s, medium) }, region.Bytes()) // another region has its slot
		arrives(c, s, nothing, region.Bytes())

		c, s = w.pair(&weft.EndpointConfig{NoMapping: true})
		for _, ends := range [][2]*end{{c, s}, {s, c}} {
			region, _ := ends[0].sharedRegion(ends[1], medium)
			arrives(ends[0], ends[1], nothing, region.Bytes())
		}
	})
}

func TestAnOfferNamesOnlyRegionsThatThePeerWasGiven(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		other := s.join(nil)
		othersRegion, _ := s.sharedRegion(other, medium)
		othersBuffer := Must(Must(s.peer.NewPool(medium, 1)).Get(w.ctx))
		peer := s.rawWith(wire.AllFeatures)
		given, behindWindow := Must(s.domain.Alloc(medium, weft.RemoteRead)), Must(s.domain.Alloc(medium, weft.RemoteRead))
		for slot, r := range []*weft.Region{given, Must(behindWindow.Window(0, medium, weft.RemoteRead))} {
			peer.send(request(wire.Attach, wire.Request{Slot: uint16(slot)}, wire.WantsFile, r.Key()[1:]))
			peer.await(wire.Attached)
		}
		peer.ring().AwaitFile()
		sys.CloseFD(peer.ring().TakeFile()) // that of the region which it was given
		offered := func(bufs ...[]byte) []byte {
			NoError(w, s.peer.PostSendMessage(weft.Outgoing{Buf: bufs[0], Lend: true}, weft.Notify{Counter: s.domain.NewCounter()}, bufs[1:]...))
			peer.await(wire.Offer)
			return peer.lastOffer
		}
		w.same("the Offer", offered(given.Bytes()[8:]), offerPayload(0, rawPool{secret: wire.Secret(given.Key()[1:])}.extent(8, medium-8)))
		peer.ring().AwaitFile()
		for _, buf := range [][]byte{othersRegion.Bytes(), othersBuffer, behindWindow.Bytes()} {
			Equal(w, "the Offer's payload", len(offered(buf)), 0)
			Equal(w, "that of a gathered message", len(offered(given.Bytes(), buf)), 0)
		}
		Equal(w, "the descriptor that came", peer.ring().TakeFile(), -1)
		peer.die()
	})
}

func TestASenderCountsItsWithdrawalBeforeItsBufferIsFree(t *testing.T) {
	endings := map[string]func(s *end, n weft.Notify){
		"cancel": func(s *end, n weft.Notify) { s.Cancel(n) },
		"close":  func(s *end, _ weft.Notify) { _ = s.peer.Close() },
	}
	onSharedMemory(t, func(w *world) {
		for name, end := range endings {
			s := w.server(&weft.Config{Linger: 1}, nil)
			peer, region := s.rawWith(wire.AllFeatures), Must(s.domain.Alloc(medium, weft.RemoteRead))
			peer.send(attachFrame(0, region))
			peer.await(wire.Attached)
			n := s.postFrom(1, region.Bytes())
			for s.peer.TrySend(weft.Outgoing{}) == nil { // the Withdraw frame finds no room
				continue
			}
			end(s, n)
			NoError(w, n.Counter.Drain(w.ctx))
			Equal(w, "the withdrawals after a "+name, peer.ring().Withdrawals(), 1)
		}
	})
}

func TestACopyIsNotDeliveredWhileAWithdrawalIsOnItsWay(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		for _, ending := range []string{"withdraw", "withdraw another", "leave", "die"} {
			s := w.server(nil, nil)
			honest, peer := s.join(nil), s.rawWith(wire.AllFeatures)
			pool, r := peer.openPool(), s.receives()
			older, newer := r.post(tag(1), twoPieces), r.post(tag(1), twoPieces)
			peer.write(wire.Offer, 2, twoPieces, nil)
			peer.ring().CountWithdrawal()
			peer.write(wire.Offer, 1, twoPieces, offerPayload(0, pool.extent(0, twoPieces)))
			peer.sync()
			r.expectNothing()
			switch ending {
			case "withdraw another":
				peer.write(wire.Withdraw, 0, 0, nil)
				r.expect(older, 1, twoPieces)
				continue
			case "withdraw":
				peer.write(wire.Withdraw, 1, 0, nil)
				peer.sync()
			case "leave":
				peer.leave()
				Await(w, s.peer.Done())
			default:
				peer.die()
				Await(w, s.peer.Done())
			}
			honest.send(1, 1)
			honest.send(1, 2)
			r.expect(older, 1, 1)
			r.expect(newer, 1, 2)
		}
	})
}

func TestACopyIsNotDeliveredIfItsRegionClosesBeforeItEnds(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		peer := s.rawWith(wire.AllFeatures)
		pool, n := peer.openPool(), weft.Notify{Counter: s.domain.NewCounter()}
		// The last bytes of the copy land on the word that closes the region.
		NoError(w, s.PostRecvMessage(tag(1), weft.Incoming{Buf: make([]byte, twoPieces-8)}, n, pool.closed))
		peer.write(wire.Offer, 1, twoPieces, offerPayload(0, pool.extent(0, twoPieces)))
		Equal(w, "the answer", peer.answer().Kind, wire.Pull)
		Equal(w, "the receives that were still waiting", s.Cancel(n), 1)
	})
}

// answer returns the next Pull or Done.
func (r *raw) answer() (h wire.Header) {
	r.w.Helper()
	Eventually(r.w, "an answer has come", func() bool {
		for h.Kind != wire.Pull && h.Kind != wire.Done && (len(r.came) > 0 || r.read()) {
			h, r.came = r.came[0], r.came[1:]
		}
		return h.Kind == wire.Pull || h.Kind == wire.Done
	})
	return h
}

func TestAMessageWhoseRegionIsClosedDeliversNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		region, _ := c.sharedRegion(s, medium)
		sent := c.postFrom(1, region.Bytes())
		s.awaitUnmatched(1)
		NoError(w, region.Close())
		r := s.receives()
		waiting := r.post(tag(1), medium)
		ErrorIs(w, sent.Counter.Wait(w.ctx, 1), syscall.EFAULT)
		c.send(1, small)
		r.expect(waiting, 1, small)
	})
}

// Each round disturbs a copy at about the moment when it begins. The receive gets the whole message, or else the next.
func TestADisturbedCopyIsNeverTorn(t *testing.T) {
	const size = 2 << 20
	want := Pattern(1, size)
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		bystander := s.join(nil)
		buf := make([]byte, size)
		for round := range Rounds(120) {
			c := s.join(nil)
			region, remote := c.sharedRegion(s, size)
			source, release := region.Retain()
			copy(source, want)
			ctx, cancel := context.WithCancel(w.ctx)
			sending := Go(func() error {
				defer release()
				defer clear(source)
				return c.peer.Send(ctx, 1, source)
			})
			s.awaitUnmatched(1)
			clear(buf)
			r := s.receives()
			n := weft.Notify{CQ: r.cq}
			NoError(w, s.PostRecv(tag(1), buf, n))
			for range round / 5 % 8 { // each poll copies a little more
				s.Probe(tag(2))
			}
			var mayFail error
			switch round % 5 {
			case 0:
				cancel()
				mayFail = context.Canceled
			case 1:
				_ = c.peer.Close()
				mayFail = net.ErrClosed
			case 2:
				NoError(w, region.Close()) // its bytes are retained, so they can still be pulled
			case 3:
				NoError(w, remote.Close())
			case 4:
				if s.Cancel(n) == 1 {
					r.next(n, context.Canceled)
					clear(buf)
					NoError(w, s.PostRecv(tag(1), buf, n))
				}
			}
			err := Await(w, sending)
			if err != nil && !errors.Is(err, mayFail) {
				w.Fatalf("round %d: the send failed: %v", round, err)
			}
			bystander.send(1, small)
			if got := r.next(n, nil); got.Len == size || err == nil {
				w.same("the message", buf[:got.Len], want)
				s.expect(tag(1), 1, small)
			} else {
				w.check(got.Message, buf, 1, small)
			}
			cancel()
			_ = c.domain.Close()
			NoError(w, remote.Close())
		}
	})
}

func TestMappedPulledAndShortMessagesMatchInOrder(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		region, _ := c.sharedRegion(s, 12*medium)
		lengths := slices.Repeat([]int{medium, medium, small, 20 << 10}, 3)
		for _, receivesFirst := range []bool{true, false} {
			r := s.receives()
			post := func() {
				for range lengths {
					r.post(weft.Any(), medium)
				}
			}
			if receivesFirst {
				post()
			}
			var sends []weft.Notify
			for i, n := range lengths {
				sends = append(sends, c.postFrom(uint64(i), when(i%3 == 1, make([]byte, n), region.Bytes()[i*medium:][:n])))
			}
			if !receivesFirst {
				s.awaitUnmatched(len(lengths))
				post()
			}
			for _, sent := range sends {
				var out [1]weft.Completion
				Must(r.cq.Wait(w.ctx, out[:]))
				NoError(w, errors.Join(out[0].Err, sent.Counter.Wait(w.ctx, 1)))
				w.check(out[0].Message, r.bufs[out[0].ID], out[0].ID, lengths[out[0].ID])
			}
		}
	})
}
