package shm

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Frames are written and read in batches and singly, over many laps, with payloads that would pass for stamps.
func TestBatchesAndSingleFramesShareARing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	a, b, _ := pair(cursor{1<<32 - 700, 0})
	var sent []wire.Outgoing
	var serial uint64
	batched := 0
	for range 3000 {
		batch, at := make([]wire.Outgoing, 1+random.IntN(1<<random.IntN(10))), a.out.at.slot
		for i := range batch {
			n := []int{0, 8, 40, 41, 48, transport.MaxMany}[random.IntN(6)]
			serial++
			batch[i], at = wire.Outgoing{Tag: serial, Data: ^serial, Buf: disguise(at, n)}, at+slotsFor(n)
		}
		if random.IntN(3) > 0 {
			n, position := a.WriteMany(batch)
			Equal(t, "the position", position, uint64(min(n, 1))*a.out.at.slot)
			sent = append(sent, batch[:n]...)
		} else {
			m := batch[0]
			m.Buf = disguise(a.out.at.slot, []int{8, 104, 300}[random.IntN(3)])
			if position, _ := a.Write(wire.Header{Kind: wire.Eager, A: m.Tag, B: m.Data}, m.Buf); position != 0 {
				sent = append(sent, m)
			}
		}
		for range random.IntN(6) {
			buf, out := make([]byte, 300+random.IntN(4000)), make([]transport.Frame, 1+random.IntN(100))
			n := b.ReadMany(0, math.MaxUint64, buf, out[:len(out)*min(random.IntN(4), 1)])
			if batched += n; n == 0 {
				out[0].A, out[0].B, out[0].Len = b.Read(wire.Eager, 0, math.MaxUint64, buf)
				Equal(t, "a frame is there", out[0].Len >= 0, len(sent) > 0)
				n = min(len(sent), 1)
			}
			Equal(t, "all that was read had been written", n <= len(sent), true)
			for i, f := range out[:n] {
				Equal(t, "the frame", f, transport.Frame{A: sent[i].Tag, B: sent[i].Data, Len: len(sent[i].Buf)})
				Equal(t, "the payload is right", bytes.Equal(buf[:f.Len], sent[i].Buf), true)
				buf = buf[f.Len:]
			}
			Equal(t, "the rest of the buffer is untouched", bytes.Count(buf, []byte{0}), len(buf))
			sent = sent[n:]
		}
	}
	Equal(t, "batches have gone round the ring many times", batched > 20*ringSlots, true)
}

func TestBatchesStopAtAFrameThatIsNotForThem(t *testing.T) {
	short := wire.Outgoing{Tag: 1, Buf: make([]byte, 8)}
	for _, odd := range []wire.Outgoing{{Sync: true}, {Buf: make([]byte, transport.MaxMany+1)}} {
		a, _, _ := pair(cursor{})
		n, _ := a.WriteMany([]wire.Outgoing{short, short, odd, short})
		Equal(t, "written", n, 2)
	}
	for what, odd := range map[string]struct {
		wire.Header
		length, room int
	}{
		"another tag":  {wire.Header{Kind: wire.Eager, A: 2}, 8, 200},
		"another kind": {wire.Header{Kind: wire.Offer, A: 1}, 8, 200},
		"too long":     {wire.Header{Kind: wire.Eager, A: 1}, transport.MaxMany + 1, 200},
		"no room":      {wire.Header{Kind: wire.Eager, A: 1}, 8, 23},
	} {
		a, b, _ := pair(cursor{})
		a.WriteMany([]wire.Outgoing{short, short})
		a.Write(odd.Header, make([]byte, odd.length))
		Equal(t, what+": read", b.ReadMany(1, 0, make([]byte, odd.room), make([]transport.Frame, 4)), 2)
		h, _, _ := b.Poll()
		Equal(t, what+": the next frame", h, odd.Header)
	}
}

func TestBatchesRingTheDoorbellOfAnEndThatSleeps(t *testing.T) {
	a, b, _ := pair(cursor{})
	Equal(t, "the reader is armed", b.Arm(frames), true)
	n, _ := a.WriteMany(make([]wire.Outgoing, 2*ringSlots))
	Must(a.Flush())
	Equal(t, "rings for the reader", rings(a), 1)
	for room := true; room; {
		position, _ := a.Write(wire.Header{Kind: wire.Eager}, nil)
		room = position != 0
	}
	Equal(t, "the writer is armed", a.Arm(transport.Writable), true)
	Equal(t, "read", b.ReadMany(0, 0, nil, make([]transport.Frame, n)), n)
	Must(b.Flush())
	Equal(t, "rings for the writer", rings(b), 1)
}
