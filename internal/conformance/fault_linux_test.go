package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// mappedFile returns a shared mapping of a file that holds Pattern(1, n).
func (w *world) mappedFile(n int) (mem []byte, file *os.File) {
	file = os.NewFile(uintptr(Must(unix.MemfdCreate("test", unix.MFD_CLOEXEC))), "test")
	Must(file.Write(Pattern(1, n)))
	mem = Must(unix.Mmap(int(file.Fd()), 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	w.Cleanup(func() { NoError(w, errors.Join(unix.Munmap(mem), file.Close())) })
	return mem, file
}

// A flaw makes memory of n bytes that faults, in all or in part.
type flaw struct {
	name     string
	readable bool
	make     func(w *world, n int) []byte
}

var flaws = []flaw{
	{"read-only", true, func(w *world, n int) []byte {
		mem, _ := w.mappedFile(n)
		NoError(w, unix.Mprotect(mem, unix.PROT_READ))
		return mem
	}},
	{"cut short", false, func(w *world, n int) []byte {
		page := os.Getpagesize()
		mem, file := w.mappedFile(page + n)
		good := n / 2 / 8 * 8 // the fault comes half-way, at the start of a page
		start := -good & (page - 1)
		NoError(w, file.Truncate(int64(start+good)))
		return mem[start:][:n]
	}},
	{"first page unmapped", false, func(w *world, n int) []byte {
		mem, _ := w.mappedFile(n)
		NoError(w, unix.Mprotect(mem[:1], unix.PROT_NONE))
		return mem
	}},
	{"closed region", false, func(w *world, n int) []byte {
		d := Must(weft.Open(nil))
		defer func() { NoError(w, d.Close()) }()
		return Must(d.Alloc(n, 0)).Bytes()
	}},
}

var faultSizes = []int{96, 8 << 10, 3 << 20}

func onEveryFlaw(t *testing.T, test func(w *world, f flaw, bad []byte)) {
	onEveryTransport(t, func(w *world) {
		for _, f := range flaws {
			w.Run(f.name, func(t *testing.T) {
				w := newWorld(t, w.way)
				for _, n := range faultSizes {
					test(w, f, f.make(w, n))
				}
			})
		}
	})
}

func (w *world) faulted(what string, err error) {
	w.Helper()
	if !errors.Is(err, syscall.EFAULT) {
		w.Fatalf("%s: got %v, want an EFAULT", what, err)
	}
}

func words(mem []byte) []uint64 { return unsafe.Slice(sys.View[uint64](mem), len(mem)/8) }

// lives checks that a message crosses in each direction.
func lives(c, s *end) {
	c.w.Helper()
	c.send(7, small)
	s.expect(weft.Any(), 7, small)
	sent := s.post(8, 64<<10)
	c.expect(weft.Any(), 8, 64<<10)
	NoError(c.w, sent.Counter.Wait(c.w.ctx, 1))
}

func TestARegionThatFaultsFailsOnlyItsOperations(t *testing.T) {
	onEveryFlaw(t, func(w *world, f flaw, bad []byte) {
		c, s := w.pair(nil)
		n := len(bad)
		whole, split := Must(s.domain.Register(bad, readWrite)), Must(s.domain.RegisterBuffers([][]byte{bad[:8], bad[8:]}, readWrite))
		for _, region := range []*weft.Region{whole, Must(split.Window(0, int64(n), readWrite))} {
			reads, writes := s.domain.NewCounter(), s.domain.NewCounter()
			NoError(w, region.SetCounters(reads, writes))
			r, buf := c.attach(region), make([]byte, n)
			if err := r.Get(w.ctx, 0, buf); f.readable {
				NoError(w, err)
				w.same("the Get", buf, Pattern(1, n))
			} else {
				w.faulted("Get", err)
				w.faulted("the owner's count of reads", reads.Wait(w.ctx, 1))
			}
			w.faulted("Put", r.Put(w.ctx, 0, buf))
			w.faulted("PutWithNotice", r.PutWithNotice(w.ctx, 0, buf, 1))
			w.faulted("PostPutWithNotice", c.posted(func(to weft.Notify) error { return r.PostPutWithNotice(0, buf, 1, to) }))
			w.faulted("Flush", c.peer.Flush(w.ctx))
			if !sys.Race { // the detector does atomics in C, where a fault is fatal
				w.faulted("Atomic", weft.Atomic(w.ctx, r, 0, weft.OpSum, words(Pattern(2, n)), nil, words(buf)))
			}
			NoError(w, c.peer.Flush(w.ctx))
			w.faulted("the owner's count of writes", writes.Wait(w.ctx, 1))
		}
		good := c.attach(Must(s.domain.Register(make([]byte, 8), readWrite)))
		NoError(w, good.PutWithNotice(w.ctx, 0, []byte{1}, 2))
		Equal(w, "the only notice", Must(s.RecvNotice(w.ctx)).Value, 2)
		lives(c, s)
	})
}

// The Puts of several goroutines take turns by the frame, so a fault is followed by frames of others.
func TestAFaultSparesThePutsBesideIt(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const n, rounds = 3 << 20, 4
		c, s := w.pair(&weft.EndpointConfig{NoMapping: true})
		bad := c.attach(Must(s.domain.Register(flaws[2].make(w, n), readWrite)))
		good, buf := c.attach(Must(s.domain.Alloc(n, readWrite))), make([]byte, n)
		failing := Go(func() error {
			for range 4 * rounds {
				if err := bad.PutWithNotice(w.ctx, 0, buf, 0); !errors.Is(err, syscall.EFAULT) {
					return fmt.Errorf("got %w, want an EFAULT", err)
				}
			}
			return nil
		})
		for range rounds {
			NoError(w, good.PutWithNotice(w.ctx, 0, buf, 1))
		}
		NoError(w, Await(w, failing))
		NoError(w, good.PutWithNotice(w.ctx, 0, nil, 2))
		for _, want := range append(slices.Repeat([]uint64{1}, rounds), 2) {
			Equal(w, "the next notice", Must(s.RecvNotice(w.ctx)).Value, want)
		}
	})
}

// A target cannot tell which operation an earlier request was of, so only the initiator can keep the notice of a Put that
// has faulted from being delivered.
func TestPutsThatTakeTurnsEndOnlyOnceTheirPiecesAreAnswered(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		r := s.raw()
		if !s.sharesMemory() { // a socket could take all of the first Put before the second starts
			return
		}
		const pieces, size = 32, 32 * wire.MaxPayload
		var remote *weft.Remote
		attaching := Go(func() (err error) {
			remote, err = s.peer.Attach(w.ctx, wire.Secret{}.Key())
			return err
		})
		r.await(wire.Attach)
		r.write(wire.Attached, uint64(readWrite), size, nil)
		NoError(w, Await(w, attaching))
		put := func(ctx context.Context) error { return remote.PutWithNotice(ctx, 0, make([]byte, size), 1) }
		_, first := Asleep(w, put)
		_, second := Asleep(w, put)
		for range 2*pieces - 2 {
			Equal(w, "an operation ends", wire.UnpackRequest(r.await(wire.Put).A).Last, false)
		}
		r.write(wire.Ack, 2*pieces-2, 0, nil)
		for range 2 {
			r.await(wire.Notice)
		}
		r.write(wire.Ack, 4, 0, nil)
		NoError(w, errors.Join(Await(w, first), Await(w, second)))
	})
}

func TestAFileThatIsCutDuringGetsGivesItsBytesOrAnError(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const n = 2 << 20
		c, s := w.pair(&weft.EndpointConfig{NoMapping: true})
		want, buf := Pattern(1, n), make([]byte, n)
		for range Rounds(8) {
			mem, file := w.mappedFile(n)
			region := Must(s.domain.Register(mem, weft.RemoteRead))
			r := c.attach(region)
			cut := Go(func() error { return file.Truncate(0) })
			err := r.Get(w.ctx, 0, buf)
			for ; err == nil; err = r.Get(w.ctx, 0, buf) {
				w.same("the Get", buf, want)
			}
			w.faulted("Get", err)
			NoError(w, errors.Join(Await(w, cut), region.Close()))
		}
		lives(c, s)
	})
}

func TestAnOperationOnMemoryFailsIfItsOwnBufferFaults(t *testing.T) {
	onEveryFlaw(t, func(w *world, f flaw, bad []byte) {
		for _, l := range layouts[:2] {
			x := w.expose(l, len(bad), readWrite)
			calls := map[string]func() error{
				"Get":     func() error { return x.Get(w.ctx, 0, bad) },
				"PostGet": func() error { return x.client.posted(func(n weft.Notify) error { return x.PostGet(0, bad, n) }) },
				"fetch":   func() error { return weft.Atomic(w.ctx, x.Remote, 0, weft.OpRead, nil, nil, words(bad)) },
			}
			if !f.readable {
				calls["PutWithNotice"] = func() error { return x.PutWithNotice(w.ctx, 0, bad, 1) }
				calls["PostPut"] = func() error { return x.client.posted(func(n weft.Notify) error { return x.PostPut(0, bad, n) }) }
				calls["update"] = func() error { return weft.Atomic(w.ctx, x.Remote, 0, weft.OpSum, words(bad), nil, nil) }
			}
			for name, call := range calls {
				w.faulted(name, call())
			}
			NoError(w, x.PutWithNotice(w.ctx, 0, Pattern(3, len(bad)), 2))
			Equal(w, "the only notice", Must(x.owner.RecvNotice(w.ctx)).Value, 2)
			x.holds(Pattern(3, len(bad)))
		}
	})
}

func TestASendFailsIfItsBufferFaults(t *testing.T) {
	onEveryFlaw(t, func(w *world, f flaw, bad []byte) {
		if f.readable {
			return
		}
		c, s := w.pair(nil)
		waiting := s.receives()
		n := waiting.post(weft.Any(), len(bad))
		w.faulted("Send", c.peer.Send(w.ctx, 1, bad))
		w.faulted("SendBuffers", c.peer.SendBuffers(w.ctx, 1, [][]byte{make([]byte, 8), bad[:len(bad)-8]}))
		w.faulted("PostSend", c.posted(func(n weft.Notify) error { return c.peer.PostSend(1, bad, n) }))
		c.send(2, small)
		waiting.expect(n, 2, small)
		if len(bad) > weft.EagerSize {
			buf := make([]byte, len(bad))
			for _, receive := range []func() error{
				func() error { return Must(s.Claim(w.ctx, tag(1))).Recv(w.ctx, buf) },
				func() error { return errorOf(s.Recv(w.ctx, weft.AnyFrom(s.peer), buf)) },
			} {
				sending := Go(func() error { return c.peer.Send(w.ctx, 1, bad) })
				err := receive()
				ErrorIs(w, err, weft.ErrWithdrawn)
				w.faulted("the receive", err)
				w.faulted("its send", Await(w, sending))
			}
		}
		lives(c, s)
	})
}

func TestAPushedSendFailsIfItsBufferFaultsBehindAPut(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		bad, file := w.mappedFile(64 << 10)
		NoError(w, file.Truncate(0))
		remote := Must(c.peer.Attach(w.ctx, Must(s.domain.Alloc(large, readWrite)).Key()))
		s.receives().post(weft.Any(), len(bad))
		NoError(w, remote.PostPut(0, make([]byte, large), weft.Notify{Counter: c.domain.NewCounter()}))
		w.faulted("Send", c.peer.Send(w.ctx, 1, bad))
	})
}

func TestAReceiveFailsIfItsBufferFaults(t *testing.T) {
	onEveryFlaw(t, func(w *world, _ flaw, bad []byte) {
		c, s := w.pair(nil)
		for _, receive := range []func(send func()) error{
			func(send func()) error { send(); return errorOf(s.Recv(w.ctx, weft.Any(), bad)) },
			func(send func()) error {
				return s.posted(func(n weft.Notify) error { defer send(); return s.PostRecv(weft.Any(), bad, n) })
			},
			func(send func()) error {
				send()
				return s.posted(func(n weft.Notify) error { return s.PostRecv(weft.Any(), bad, n) })
			},
		} {
			lives(c, s) // which also leaves the link hot
			var sent weft.Notify
			w.faulted("the receive", receive(func() { sent = c.post(1, len(bad)) }))
			if err := sent.Counter.Wait(w.ctx, 1); len(bad) > weft.EagerSize {
				w.faulted("the send", err)
			} else { // that send has succeeded, so its message must not be lost
				NoError(w, err)
				s.expect(weft.Any(), 1, len(bad))
			}
		}
		lives(c, s)
	})
}

// A raw peer announces no feature, like the first release, which would take any Done for a success.
func TestALargeMessageStaysIfItsSenderCannotBeToldOfAFault(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		r, bad := s.raw(), flaws[0].make(w, twoPieces)
		failing := Go(func() error { return errorOf(s.Recv(w.ctx, tag(1), bad)) })
		r.offer()
		r.await(wire.Pull)
		r.piece(0)
		w.faulted("the receive", Await(w, failing))
		r.await(wire.Pause)
		again := s.receives()
		n := again.post(tag(1), twoPieces)
		r.await(wire.Pull)
		r.piece(0)
		r.piece(1)
		again.expect(n, 1, twoPieces)
	})
}

func TestMappedFilesCarryMessagesAndRegions(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range faultSizes {
			from, _ := w.mappedFile(n)
			to, _ := w.mappedFile(n)
			clear(to)
			sending := Go(func() error { return c.peer.Send(w.ctx, 1, from) })
			w.check(Must(s.Recv(w.ctx, weft.Any(), to)), to, 1, n)
			NoError(w, Await(w, sending))

			clear(to)
			region := Must(s.domain.Register(to, readWrite))
			r := c.attach(region)
			NoError(w, r.Put(w.ctx, 0, from))
			clear(from)
			NoError(w, errors.Join(r.Get(w.ctx, 0, from), region.Close()))
			w.same("the Get", from, Pattern(1, n))
		}
	})
}
