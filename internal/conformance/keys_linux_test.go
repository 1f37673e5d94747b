package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// The tests here are about the keys by which an RDMA device reads a large message.

// awaitKey returns the key of the next Offer, or reports that it has none.
func (r *raw) awaitKey() (key wire.MemoryKey, ok bool) {
	r.await(wire.Offer)
	options, rest, _ := wire.ReadOptions(r.lastOffer)
	key, ok = wire.ReadMemoryKey(rest)
	return key, ok && options.Flags == wire.Keyed
}

// readBy has the device read eight bytes. It returns nil if that has broken the link.
func (r *raw) readBy(key wire.MemoryKey, offset int) (got []byte) {
	key.Address += uint64(offset)
	Must(r.link.(transport.NIC).Move(&transport.Move{Remote: key, Local: make([]byte, 8), Echo: wire.Header{Kind: wire.Data}}))
	Eventually(r.w, "the read has ended", func() bool {
		r.look()
		h, payload, err := r.link.Poll()
		if h.Own {
			got = bytes.Clone(payload)
		}
		if h.Kind != 0 {
			r.link.Release()
		}
		return h.Own || err != nil
	})
	return got
}

func TestAKeyReachesOnlyItsMessageAndEndsWithIt(t *testing.T) {
	onRDMA(t, func(w *world) {
		if HasStandIn() {
			w.Skip("the stand-in passes Soft-RoCE off as a device that checks the bounds of a memory window")
		}
		const size = 1 << 20
		s := w.server(nil, nil)
		for name, buf := range map[string][]byte{
			"the heap":         make([]byte, size+200)[100:][:size],
			"part of a region": Must(s.domain.Alloc(size+200, 0)).Bytes()[100:][:size],
			"a whole region":   Must(s.domain.Alloc(size, 0)).Bytes(),
		} {
			copy(buf, Pattern(1, size))
			for _, offset := range []int{-1, size - 7, 0} {
				reader, sent := s.rawWith(wire.AllFeatures), weft.Notify{Counter: s.domain.NewCounter()}
				var key wire.MemoryKey
				for id := range uint64(4) { // the region is registered meanwhile
					NoError(w, s.peer.PostSend(1, buf, sent))
					key, _ = reader.awaitKey()
					w.same("the end of "+name, reader.readBy(key, size-8), buf[size-8:])
					if id < 3 || offset == 0 {
						reader.write(wire.Done, id, 0, nil)
						NoError(w, sent.Counter.Drain(w.ctx))
					}
				}
				Equal(w, fmt.Sprintf("what is read at %d of %s", offset, name), len(reader.readBy(key, offset)), 0)
				reader.die()
			}
		}
	})
}

func TestUnreceivedMessagesLeaveKeysForOneThatIsReceived(t *testing.T) {
	onRDMA(t, func(w *world) {
		const size, count = 600 << 10, transport.MaxReadKeys + 8
		c, s := w.pair(nil)
		buf, sent := Pattern(1, size), weft.Notify{Counter: c.domain.NewCounter()}
		for range count {
			NoError(w, c.peer.PostSend(1, buf, sent))
		}
		c.post(2, size)
		s.expect(tag(2), 2, size)

		receives := s.receives() // more at once than there are keys
		var all []weft.Notify
		for range count {
			all = append(all, receives.post(tag(1), size))
		}
		for _, n := range all {
			receives.expect(n, 1, size)
		}
		NoError(w, sent.Counter.Drain(w.ctx))
	})
}

func TestAStoppedReceiverOutlivesTheKeyOfACancelledSend(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(&weft.Config{Linger: time.Second / 4}, nil)
		p := s.spawn("echo")
		p.Stop()
		sent := s.post(1, 1<<20)
		s.send(2, small) // behind the Offer
		Equal(w, "the cancelled sends", s.Cancel(sent), 1)
		p.Continue()
		s.expect(weft.Any(), 2, small)
		s.send(3, small)
		s.expect(weft.Any(), 3, small)
	})
}

func TestBreakingTheProtocolEndsASendThatHasAKey(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(nil, nil)
		reader := s.rawWith(wire.AllFeatures)
		sent := s.post(1, 1<<20)
		reader.awaitKey()
		reader.write(wire.PullAhead, 0, 1, nil)
		ErrorSays(w, sent.Counter.Wait(w.ctx, 1), "pulled ahead")
		ErrorIs(w, s.peer.Err(), weft.ErrProtocol)
	})
}

func TestAMessageWithoutAKeyLeavesWithItsOffer(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(nil, nil)
		reader := s.rawWith(wire.AllFeatures)
		s.post(1, 512<<10)
		_, keyed := reader.awaitKey()
		Equal(w, "it has a key", keyed, false)
		reader.await(wire.Data)
		reader.leave()
	})
}

func TestMessagesFromAReadOnlyRegion(t *testing.T) {
	onRDMA(t, func(w *world) {
		const size = 1 << 20
		logger, warnings := logged()
		s := w.server(nil, nil)
		c := s.join(&weft.Config{Logger: logger})
		mem := Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
		copy(mem, Pattern(1, size))
		NoError(w, unix.Mprotect(mem, unix.PROT_READ))
		region := Must(c.domain.Register(mem, weft.RemoteRead))
		for range 4 {
			sent := Go(func() error { return c.peer.Send(w.ctx, 1, mem) })
			s.expect(tag(1), 1, size)
			NoError(w, Await(w, sent))
		}
		far := Must(s.domain.Alloc(size, readWrite))
		remote := c.attach(far)
		NoError(w, errors.Join(remote.Put(w.ctx, 0, mem), c.peer.Flush(w.ctx)))
		w.same("the Put", far.Bytes(), mem)
		Equal(w, "the warnings", len(warnings), 0)

		s.post(2, size)
		ErrorIs(w, errorOf(c.Recv(w.ctx, tag(2), mem)), unix.EFAULT)
		NoError(w, unix.Mprotect(mem, unix.PROT_NONE))
		ErrorIs(w, remote.Put(w.ctx, 0, mem[:8]), unix.EFAULT) // the library would copy so few itself
		c.exchange(s)
		NoError(w, region.Close())
		NoError(w, unix.Munmap(mem))
	})
}
