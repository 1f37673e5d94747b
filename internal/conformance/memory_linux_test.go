package conformance

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

const readWrite = weft.RemoteRead | weft.RemoteWrite

// An exposed is a region, and a client that has attached it.
type exposed struct {
	*weft.Remote
	w             *world
	client, owner *end
	region        *weft.Region
	bufs          [][]byte // the owner's view
}

// A layout is one way to make a region.
type layout struct {
	name     string
	mappable bool
	endpoint weft.EndpointConfig
	make     func(d *weft.Domain, size int, a weft.Access) (*weft.Region, [][]byte)
}

func allocate(d *weft.Domain, size int, a weft.Access) (*weft.Region, [][]byte) {
	r := Must(d.Alloc(size, a))
	return r, [][]byte{r.Bytes()}
}

func register(d *weft.Domain, size int, a weft.Access) (*weft.Region, [][]byte) {
	buf := make([]byte, size, max(size, 16)) // shorter ones need not be aligned
	return Must(d.Register(buf, a)), [][]byte{buf}
}

var layouts = []layout{
	{name: "allocated", mappable: true, make: allocate},
	{name: "registered", make: register},
	{name: "mapping off", endpoint: weft.EndpointConfig{NoMapping: true}, make: allocate},
	{name: "several buffers", make: func(d *weft.Domain, size int, a weft.Access) (*weft.Region, [][]byte) {
		bufs := [][]byte{nil}
		for n := 16; size > 0; n *= 3 {
			bufs = append(bufs, make([]byte, n)[:min(n, size)], nil)
			size -= n
		}
		return Must(d.RegisterBuffers(bufs, a)), bufs
	}},
	{name: "window", make: func(d *weft.Domain, size int, a weft.Access) (*weft.Region, [][]byte) {
		arena := Must(d.Alloc(size+128, 0))
		return Must(arena.Window(64, int64(size), a)), [][]byte{arena.Bytes()[64:][:size]}
	}},
}

// onEveryPath runs a test on each layout, with a function that exposes a region of it.
func onEveryPath(t *testing.T, test func(w *world, expose func(size int, a weft.Access) *exposed)) {
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			onEveryTransport(t, func(w *world) {
				test(w, func(size int, a weft.Access) *exposed { return w.expose(l, size, a) })
			})
		})
	}
}

func (w *world) expose(l layout, size int, a weft.Access) *exposed {
	x := &exposed{w: w}
	x.client, x.owner = w.pair(&l.endpoint)
	x.region, x.bufs = l.make(x.owner.domain, size, a)
	x.Remote = x.client.attach(x.region)
	Equal(w, "the size", x.Size(), int64(size))
	Equal(w, "whether it is mapped", x.Bytes() != nil, l.mappable && a&weft.RemoteRead != 0 && x.client.sharesMemory())
	return x
}

func (e *end) sharesMemory() bool { return e.peer.Info().Transport == "shm" }

func (e *end) attach(r *weft.Region) *weft.Remote { return Must(e.peer.Attach(e.w.ctx, r.Key())) }

// sync orders what the owner's goroutine does with what its engine does, for the race detector.
func (x *exposed) sync() { x.owner.Stats() }

func (x *exposed) fill(content []byte) {
	x.sync()
	for _, b := range x.bufs {
		content = content[copy(b, content):]
	}
	x.sync()
}

func (x *exposed) holds(want []byte) {
	x.w.Helper()
	x.sync()
	x.w.same("the region", slices.Concat(x.bufs...), want)
	x.sync()
}

func (w *world) same(what string, got, want []byte) {
	w.Helper()
	if !bytes.Equal(got, want) {
		w.Fatalf("%s does not have the %d bytes that it should", what, len(want))
	}
}

// posted posts an operation and waits for it. The error is that of either.
func (e *end) posted(post func(weft.Notify) error) error {
	done := e.domain.NewCounter()
	if err := post(weft.Notify{Counter: done}); err != nil {
		return err
	}
	return done.Wait(e.w.ctx, 1)
}

func TestGetAndPutOfEverySize(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x, want := expose(large+10, readWrite), make([]byte, large+10)
		cq := Must(x.client.domain.NewCQ(2))
		for i, n := range sizes {
			data, got := Pattern(uint64(i), n), make([]byte, n)
			NoError(w, x.Put(w.ctx, 3, data))
			copy(want[3:], data)
			x.holds(want)
			NoError(w, x.Get(w.ctx, 7, got))
			w.same("the Get", got, want[7:][:n])

			off := len(want) - n
			NoError(w, x.PostPut(int64(off), data, weft.Notify{CQ: cq, ID: 0}))
			NoError(w, x.PostGet(int64(off), got, weft.Notify{CQ: cq, ID: 1}))
			for id := range uint64(2) {
				var out [1]weft.Completion
				Must(cq.Wait(w.ctx, out[:]))
				Equal(w, "the completion", out[0], weft.Completion{ID: id, Message: weft.Message{From: x.client.peer, Len: n}})
			}
			copy(want[off:], data)
			w.same("the posted Get", got, data)
			x.holds(want)
		}
	})
}

func TestARemoteIsAReaderAtAndAWriterAt(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x, data := expose(300, readWrite), Pattern(1, 300)
		Equal(w, "the bytes copied", Must(io.Copy(io.NewOffsetWriter(x, 0), bytes.NewReader(data))), 300)
		NoError(w, iotest.TestReader(io.NewSectionReader(x, 0, x.Size()), data))
		for off, want := range map[int64]int{290: 10, 300: 0, 301: 0, math.MaxInt64: 0} {
			n, err := x.ReadAt(make([]byte, 20), off)
			Equal(w, "the bytes read", n, want)
			Equal(w, "the error", err, io.EOF)
		}
		_, err := x.ReadAt(make([]byte, 1), -1)
		ErrorIs(w, err, weft.ErrOutOfRange)
		n, err := x.WriteAt(make([]byte, 20), 290)
		ErrorIs(w, err, weft.ErrOutOfRange)
		Equal(w, "the bytes written", n, 0)
		x.holds(data)
	})
}

func TestOffsetsBeyondFourGiB(t *testing.T) {
	if InGuest() {
		t.Skip("the guest has too little memory")
	}
	need64Bits(t)
	onEveryTransport(t, func(w *world) {
		off := int64(4<<30 + 8)
		c, s := w.pair(nil)
		arena := Must(s.domain.Alloc(int(off)+large, readWrite))
		for i, region := range []*weft.Region{arena, Must(arena.Window(0, arena.Size(), readWrite))} {
			r, data, got := c.attach(region), Pattern(uint64(i), large), make([]byte, large)
			NoError(w, r.Put(w.ctx, off, data))
			w.same("the region", arena.Bytes()[off:], data)
			NoError(w, r.Get(w.ctx, off, got))
			w.same("the Get", got, data)
			Equal(w, "the old value", Must(weft.FetchAdd[uint8](w.ctx, r, off, 1)), data[0])
		}
		w.same("the start of the region", arena.Bytes()[:64], make([]byte, 64))
	})
}

func TestOneOperationBeyondFourGiB(t *testing.T) {
	beyondFourGiB(t)
	onEveryTransport(t, func(w *world) {
		lap, laps := 8<<20, 513
		c, s := w.pair(nil)
		// Both sides are the same few pages over and over, and then some of their own.
		buf := Repeating(w, lap, laps)
		region := Must(s.domain.Register(Repeating(w, lap, laps), readWrite))
		r, tail := c.attach(region), lap*(laps-1)
		copy(buf[tail:], Pattern(1, lap))
		NoError(w, r.Put(w.ctx, 0, buf))
		w.same("the region's end", region.Bytes()[tail:], Pattern(1, lap))
		copy(region.Bytes()[tail:], Pattern(2, lap))
		NoError(w, r.Get(w.ctx, 0, buf))
		w.same("the buffer's end", buf[tail:], Pattern(2, lap))
	})
}

// attempts is every kind of operation on 8 bytes, with the rights that it needs.
func (x *exposed) attempts(off int64) map[string]attempt {
	ctx, r, posted := x.w.ctx, x.Remote, x.client.posted
	buf, one, old := Pattern(9, 8), []uint64{1}, make([]uint64, 1)
	return map[string]attempt{
		"Get":           {weft.RemoteRead, func() error { return r.Get(ctx, off, make([]byte, 8)) }},
		"PostGet":       {weft.RemoteRead, func() error { return posted(func(n weft.Notify) error { return r.PostGet(off, make([]byte, 8), n) }) }},
		"Put":           {weft.RemoteWrite, func() error { return r.Put(ctx, off, buf) }},
		"PostPut":       {weft.RemoteWrite, func() error { return posted(func(n weft.Notify) error { return r.PostPut(off, buf, n) }) }},
		"PutWithNotice": {weft.RemoteWrite, func() error { return r.PutWithNotice(ctx, off, buf, 1) }},
		"atomic read":   {weft.RemoteRead, func() error { return weft.Atomic(ctx, r, off, weft.OpRead, nil, nil, old) }},
		"atomic sum":    {weft.RemoteWrite, func() error { return weft.Atomic(ctx, r, off, weft.OpSum, one, nil, nil) }},
		"atomic PostAtomic": {readWrite, func() error {
			return posted(func(n weft.Notify) error { return weft.PostAtomic(r, off, weft.OpSwap, one, nil, old, n) })
		}},
		"atomic FetchAdd":       {readWrite, func() error { return errorOf(weft.FetchAdd[uint64](ctx, r, off, 1)) }},
		"atomic CompareAndSwap": {readWrite, func() error { return errorOf(weft.CompareAndSwap[uint64](ctx, r, off, 0, 1)) }},
	}
}

type attempt struct {
	needs weft.Access
	do    func() error
}

func errorOf[T any](_ T, err error) error { return err }

func (a attempt) fails(w *world, name string, want error) {
	w.Helper()
	if err := a.do(); !errors.Is(err, want) {
		w.Fatalf("%s: got %v, want %v", name, err, want)
	}
}

// unharmed checks that nothing has changed, no notice has come, and the connection lives.
func (x *exposed) unharmed(want []byte) {
	x.w.Helper()
	x.client.send(1, small)
	x.owner.expect(tag(1), 1, small)
	if want != nil {
		x.holds(want)
	}
	ErrorIs(x.w, errorOf(x.owner.RecvNotice(Briefly(x.w))), context.DeadlineExceeded)
}

func TestARangeBeyondTheRegionChangesNothing(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(100, readWrite)
		for _, off := range []int64{-1, -8, 96, 104, 1 << 32, math.MaxInt64 - 7, math.MaxInt64, math.MinInt64} {
			for name, a := range x.attempts(off) {
				a.fails(w, name, weft.ErrOutOfRange)
			}
		}
		ErrorSays(w, x.Put(w.ctx, 50, make([]byte, large)), "at offset 50 of a region of 100")
		NoError(w, x.Put(w.ctx, 100, nil))
		x.unharmed(make([]byte, 100))
	})
}

func TestAMissingRightChangesNothing(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		for _, access := range []weft.Access{0, weft.RemoteRead, weft.RemoteWrite} {
			x := expose(8, access)
			for name, a := range x.attempts(0) {
				if a.needs&^access != 0 {
					a.fails(w, name, weft.ErrDenied)
					ErrorSays(w, a.do(), "the key does not give Remote")
				}
			}
			x.unharmed(make([]byte, 8))
			for name, a := range x.attempts(0) {
				if a.needs&^access == 0 {
					a.fails(w, name, nil)
				}
			}
		}
	})
}

func TestAWrongKeyIsDenied(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		x := w.expose(layouts[0], 8, readWrite)
		key := x.region.Key()
		Equal(w, "the key fits", len(key) <= weft.MaxKeySize, true)
		wrong := [][]byte{append(slices.Clone(key), 0), make([]byte, large), Must(x.client.domain.Alloc(8, readWrite)).Key()}
		for i := range key {
			flipped := slices.Clone(key)
			flipped[i] ^= 0x10
			wrong = append(wrong, flipped, key[:i])
		}
		for _, key := range wrong {
			ErrorIs(w, errorOf(x.client.peer.Attach(w.ctx, key)), weft.ErrDenied)
		}
		ErrorSays(w, errorOf(x.client.peer.Attach(w.ctx, append([]byte{7}, key[1:]...))), "version 7, this end has version 1")
		x.unharmed(make([]byte, 8))
	})
}

func TestAClosedRegionDeniesEverything(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(8, readWrite)
		x.fill(Pattern(1, 8))
		mapping, allocated := x.Bytes(), x.Bytes() != nil
		NoError(w, errors.Join(x.region.Close(), x.region.Close()))
		for name, a := range x.attempts(0) {
			a.fails(w, name, weft.ErrNoRegion)
		}
		ErrorIs(w, x.client.peer.Flush(w.ctx), weft.ErrNoRegion)
		NoError(w, x.client.peer.Flush(w.ctx))
		ErrorIs(w, errorOf(x.client.peer.Attach(w.ctx, x.region.Key())), weft.ErrNoRegion)
		Equal(w, "the region has bytes", x.region.Bytes() != nil, false)
		x.unharmed(nil)
		if allocated {
			w.same("the mapping", mapping, Pattern(1, 8))
			next := Must(x.owner.domain.Alloc(8, readWrite))
			clear(mapping)
			mapping[0] = 1
			w.same("the owner's next region", next.Bytes(), make([]byte, 8))
		}
	})
}

func TestWindowsServeTenantsApart(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		arena := Must(s.domain.Alloc(300, 0))
		first, second := Must(arena.Window(0, 100, readWrite)), Must(arena.Window(100, 100, weft.RemoteWrite))
		inner := Must(second.Window(10, 20, weft.RemoteRead))
		a, b, within := c.attach(first), c.attach(second), c.attach(inner)
		NoError(w, errors.Join(a.Put(w.ctx, 0, Pattern(1, 100)), b.Put(w.ctx, 0, Pattern(2, 100))))
		ErrorIs(w, a.Put(w.ctx, 1, Pattern(3, 100)), weft.ErrOutOfRange)
		ErrorIs(w, b.Get(w.ctx, 0, make([]byte, 1)), weft.ErrDenied)
		w.same("the arena", arena.Bytes(), slices.Concat(Pattern(1, 100), Pattern(2, 100), make([]byte, 100)))
		got := make([]byte, 20)
		NoError(w, within.Get(w.ctx, 0, got))
		w.same("the inner window", got, inner.Bytes())
		w.same("its bytes", got, Pattern(2, 100)[10:30])

		for _, bad := range [][2]int64{{-1, 1}, {0, -1}, {1, 300}, {math.MaxInt64, 2}} {
			ErrorIs(w, errorOf(arena.Window(bad[0], bad[1], readWrite)), weft.ErrOutOfRange)
		}
		NoError(w, second.Close())
		ErrorIs(w, within.Get(w.ctx, 0, got), weft.ErrNoRegion)
		NoError(w, a.Get(w.ctx, 0, got))
		NoError(w, arena.Close())
		ErrorIs(w, a.Get(w.ctx, 0, got), weft.ErrNoRegion)
	})
}

func TestBadRegionsAreRefused(t *testing.T) {
	d := Must(weft.Open(nil))
	for _, size := range []int{-1, min(1<<50, math.MaxInt), math.MaxInt} {
		ErrorIs(t, errorOf(d.Alloc(size, readWrite)), weft.ErrOutOfRange)
	}
	ErrorIs(t, errorOf(d.Alloc(8, 4)), weft.ErrOutOfRange)
	Equal(t, "the size of an empty region", Must(d.Alloc(0, readWrite)).Size(), 0)
	r := Must(d.Register(make([]byte, 8), readWrite))
	NoError(t, d.Close())
	ErrorSays(t, errorOf(d.Alloc(8, readWrite)), "closed")
	ErrorSays(t, errorOf(r.Window(0, 1, readWrite)), "closed")
}

func TestCountersOfARegion(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		reads, writes := s.domain.NewCounter(), s.domain.NewCounter()
		arena := Must(s.domain.Alloc(large, readWrite))
		ErrorSays(w, arena.SetCounters(c.domain.NewCounter(), nil), "another Domain")
		NoError(w, arena.SetCounters(reads, writes))
		r, window := c.attach(arena), c.attach(Must(arena.Window(0, 8, weft.RemoteRead)))
		Equal(w, "a counted region is mapped", r.Bytes() != nil, false)

		NoError(w, r.PostPut(0, Pattern(1, large), weft.Notify{Counter: c.domain.NewCounter()}))
		NoError(w, writes.Wait(w.ctx, 1))
		w.same("the region", arena.Bytes(), Pattern(1, large))
		NoError(w, r.Get(w.ctx, 0, make([]byte, large)))
		NoError(w, window.Get(w.ctx, 0, make([]byte, 8)))
		NoError(w, r.PutWithNotice(w.ctx, 0, nil, 1))
		NoError(w, weft.Atomic(w.ctx, r, 0, weft.OpSum, make([]int32, 50_000), nil, nil))
		Must(weft.FetchAdd[int64](w.ctx, r, 0, 1))
		ErrorIs(w, window.Put(w.ctx, 0, make([]byte, 8)), weft.ErrDenied)
		for counter, want := range map[*weft.Counter]uint64{reads: 3, writes: 4} {
			succeeded, failed := counter.Count()
			Equal(w, "the count", [2]uint64{succeeded, failed}, [2]uint64{want, 0})
		}

		late := Must(s.domain.Alloc(8, readWrite))
		if c.attach(late).Bytes() != nil {
			ErrorSays(w, late.SetCounters(reads, nil), "before handing out its key")
		}
	})
}

func TestNoAllocationPerOperation(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		w.skipIfTLS()
		x, buf, values := expose(100<<10, readWrite), make([]byte, 100<<10), make([]float32, 4)
		n := weft.Notify{Counter: x.client.domain.NewCounter()}
		Equal(w, "allocations", allocations(func() {
			for _, size := range [...]int{8, len(buf)} {
				must(x.Put(forever, 0, buf[:size]))
				must(x.Get(forever, 0, buf[:size]))
				must(x.PostPutWithNotice(0, buf[:size], 1, n))
				must(x.PostGet(0, buf[:size], n))
				Must(x.owner.RecvNotice(forever))
				must(n.Counter.Drain(forever))
			}
			Must(weft.FetchAdd[int16](forever, x.Remote, 0, 1))
			Must(weft.CompareAndSwap[float64](forever, x.Remote, 0, 1, 2))
			must(weft.Atomic(forever, x.Remote, 0, weft.OpMax, values, nil, values))
		}), 0)
	})
}
