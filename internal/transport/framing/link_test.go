package framing

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

func TestMain(m *testing.M) {
	Seed()
	m.Run()
}

// A hose stands in for the kernel, in one direction. It moves at most so many bytes a call.
type hose struct {
	bytes.Buffer
	most, writes int
	shut         bool
}

func (h *hose) Read(first, second []byte) (n int, more bool, err error) {
	if h.Len() == 0 && h.shut {
		return 0, false, io.EOF
	}
	n = copy(first, h.Next(min(len(first), h.most)))
	n += copy(second, h.Next(min(len(second), h.most-n)))
	return n, h.Len() > 0, nil
}

func (h *hose) Write(first, second []byte) (n int, full bool, err error) {
	h.writes++
	n = Must(h.Buffer.Write(first[:min(len(first), h.most)]))
	n += Must(h.Buffer.Write(second[:min(len(second), h.most-n)]))
	return n, n < len(first)+len(second), nil
}

func (*hose) Writable() bool              { return true }
func (*hose) Settle(bool) bool            { return true }
func (*hose) Configure(transport.Options) {}
func (*hose) PieceSize() int              { return MaxPiece }
func (*hose) Trim()                       {}
func (*hose) Descriptor() int             { return -1 }
func (*hose) Close() error                { return nil }

// A bucket is where the pieces of one test go. It offers at most so many bytes at a time.
type bucket struct {
	buf    []byte
	most   int
	placed int
	trims  int // how many more parts are followed by a Trim
}

func (b *bucket) Place(h wire.Header, n int) []byte {
	if h.B > uint64(len(b.buf)) {
		return nil
	}
	return b.buf[h.B:][:min(n, b.most, len(b.buf)-int(h.B))]
}

const everything = transport.Readable | transport.Writable

// receive returns the next frame, put together from its parts, while the sender goes on flushing.
func receive(t *rapid.T, from, to *Link, b *bucket) (wire.Header, []byte) {
	for got := 0; ; {
		from.Observe(everything)
		_, _ = from.Flush()
		to.Observe(everything)
		h, payload, err := to.Poll()
		if err != nil || h.Kind != 0 && h.B != uint64(got) {
			t.Fatalf("got %+v and %v after %d bytes", h, err, got)
		}
		if h.Kind == 0 {
			to.Arm(transport.Readable)
			continue
		}
		if b.trims > 0 { // the payload and what is behind it must survive that
			b.trims--
			trim(from)
			trim(to)
		}
		if len(payload) > 0 && &payload[0] == &b.buf[got] {
			b.placed += len(payload)
		}
		got += copy(b.buf[got:], payload)
		if to.Release(); !h.More {
			return h, b.buf[:got]
		}
	}
}

func TestFramesSurviveAnyCutting(t *testing.T) {
	source, placed := Pattern(1, MaxPiece+100), 0
	rapid.Check(t, func(t *rapid.T) {
		h := &hose{most: rapid.SampledFrom([]int{23, 1000, 70_000, 1 << 30}).Draw(t, "most")}
		b := &bucket{buf: make([]byte, MaxPiece), most: rapid.SampledFrom([]int{0, 5000, MaxPiece}).Draw(t, "place")}
		from, to := NewLink(h), NewLink(h)
		to.Configure(transport.Options{Placer: b})
		b.trims = rapid.IntRange(0, 10).Draw(t, "trims")
		for i := range rapid.IntRange(1, 8).Draw(t, "frames") {
			kind, n := wire.Data, rapid.SampledFrom([]int{0, 1, minPlaced - 1, minPlaced, wire.MaxPayload, 200_000, MaxPiece}).Draw(t, "length")
			if n <= wire.MaxPayload && rapid.Bool().Draw(t, "whole") {
				kind = wire.Eager
			}
			payload := bytes.Clone(source[i:][:n])
			if position, _ := from.Write(wire.Header{Kind: kind, A: uint64(i)}, payload); position == 0 {
				t.Fatal("no room in a link that is empty")
			}
			clear(payload) // the link keeps no hold on it
			if got, content := receive(t, from, to, b); got.Kind != kind || got.A != uint64(i) || !bytes.Equal(content, source[i:][:n]) {
				t.Fatalf("frame %d came as %+v with %d bytes", i, got, len(content))
			}
		}
		placed += b.placed
	})
	Equal(t, "pieces were read straight to their place", placed > 0, true)
}

// trim does what two idle seconds would.
func trim(l *Link) (done bool) {
	l.Trim(false)
	return l.Trim(false)
}

func bufferBytes(l *Link) int { return cap(l.in.buf) + cap(l.in.saved) + cap(l.out.buf) }

func TestAnIdleLinkKeepsNoBuffer(t *testing.T) {
	h := &hose{most: 1 << 30}
	from, to := NewLink(h), NewLink(h)
	from.Write(wire.Header{Kind: wire.Eager}, []byte("one"))
	_, _ = from.Flush()
	from.Write(wire.Header{Kind: wire.Eager}, []byte("two"))
	_, _ = from.Flush()
	Equal(t, "the buffers after an unanswered send", bufferBytes(from), 0)

	for _, want := range []string{"one", "two"} {
		_, payload, _ := to.Poll()
		Equal(t, "done", trim(to), true)
		Equal(t, "little more than the unread frames is kept", bufferBytes(to) <= 64, true)
		Equal(t, "the payload", string(payload), want)
		to.Release()
	}
	to.Observe(everything)
	_, _, _ = to.Poll()
	to.Write(wire.Header{Kind: wire.Eager}, nil)
	_, _ = to.Flush()
	Equal(t, "done, busy", to.Trim(false), false)
	Equal(t, "the buffers of a busy link", bufferBytes(to), 2*small.size)
	Equal(t, "done, idle", to.Trim(false), true)
	Equal(t, "the buffers of an idle link", bufferBytes(to), 0)
}

func TestOnlyASenderThatIsAheadIsHeldBack(t *testing.T) {
	h := &hose{most: 1 << 30}
	l := NewLink(h)
	post := func() (held bool) {
		l.Write(wire.Header{Kind: wire.Eager}, make([]byte, 8))
		if held = l.Hold(1, sys.Now()); !held {
			_, _ = l.Flush()
		}
		return held
	}
	Eventually(t, "a burst leaves in few writes", func() bool {
		h.writes = 0
		for range 100 {
			post()
		}
		return h.writes <= 50
	})
	l.out.postedAt, l.out.wroteAt = sys.Now()-time.Second, sys.Now()-time.Second
	Equal(t, "the first posts after a pause are held", [2]bool{post(), post()}, [2]bool{})
}

func TestBufferedCallsLeaveThePipeAlone(t *testing.T) {
	h := &hose{most: 1000}
	from, to, buf := NewLink(h), NewLink(h), make([]byte, 8)
	for !from.out.owed {
		buffered, writes := from.Buffered(transport.Writable), h.writes
		from.Write(wire.Header{Kind: wire.Eager}, buf)
		Equal(t, "a write that was said to be buffered", buffered, h.writes == writes)
	}
	Equal(t, "buffered, with a full pipe", from.Buffered(transport.Writable), false)

	Equal(t, "buffered, before a read", to.Buffered(transport.Readable), false)
	to.Read(wire.Eager, 0, 0, buf)
	Equal(t, "buffered, after a read", to.Buffered(transport.Readable), true)
	h.WriteString("more")
	for n := 0; n >= 0 && to.Buffered(transport.Readable); {
		to.Observe(transport.Readable)
		_, _, n = to.Read(wire.Eager, 0, 0, buf)
	}
	Equal(t, "what is left in the pipe", h.String(), "more")
}

func TestMarksThatTellNothingEndTheLink(t *testing.T) {
	for _, kinds := range [][]wire.Kind{{tookMark}, {endMark, tookMark}} {
		h := &hose{most: 1000}
		from, to := NewLink(h), NewLink(h)
		var err error
		for _, kind := range kinds {
			from.mark(wire.Header{Kind: kind})
			to.Observe(everything)
			_, _, err = to.Poll()
		}
		ErrorIs(t, err, errs.ErrProtocol)
	}
}

func FuzzStream(f *testing.F) {
	header := func(kind wire.Kind, n int, taken uint64) []byte {
		b := make([]byte, headerSize)
		putHeader(b, wire.Header{Kind: kind}, n, taken)
		return b
	}
	for _, seed := range [][]byte{header(wire.Eager, 1<<24-1, 0), header(wire.Data, MaxPiece+1, 0), header(wire.Data, MaxPiece, 0),
		header(0, 0, 0), header(wire.Ping, 0, 1), header(endMark, 5, 0), append(header(endMark, 0, 0), header(wire.Ping, 0, 0)...)} {
		f.Add(append(seed, "more"...), uint8(7))
	}
	f.Fuzz(func(t *testing.T, stream []byte, most uint8) {
		h := &hose{Buffer: *bytes.NewBuffer(stream), most: int(most) + 1, shut: true}
		l := NewLink(h)
		l.Configure(transport.Options{Placer: &bucket{buf: make([]byte, 100), most: 100}})
		for total := 0; ; {
			l.Observe(everything)
			h, payload, err := l.Poll()
			if errors.Is(err, errs.ErrPeerLost) || errors.Is(err, errs.ErrProtocol) {
				return
			}
			if total += len(payload); total > len(stream) || len(l.in.buf) > small.size {
				t.Fatalf("%d bytes came of %d, in a buffer of %d", total, len(stream), len(l.in.buf))
			}
			if h.Kind != 0 {
				l.Release()
			}
		}
	})
}
