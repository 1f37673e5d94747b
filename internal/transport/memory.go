package transport

import (
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A Filler is a Link that has a faster way than copy to fill the place that Reserve has returned.
type Filler interface{ Fill(place, payload []byte) }

// minFlushed is the shortest piece that is worth a flush of its own.
const minFlushed = 8 << 10

// WriteFrom is link.WritePiece for the program's memory, which may fault. After an error nothing was written. A frame cannot
// be taken back once a socket has its header, so such memory is copied before any of the frame leaves.
func WriteFrom(link Sender, h wire.Header, mem []byte) (ok bool, err error) {
	if sys.OnHeap(mem) {
		return link.WritePiece(h, mem), nil
	}
	place, ok := link.Reserve(h, len(mem))
	if !ok {
		return false, nil
	}
	if filler, fills := link.(Filler); fills {
		err = sys.Read(mem, func() { filler.Fill(place, mem) })
	} else {
		err = sys.CopyFrom(place, mem)
	}
	if err != nil {
		return false, err
	}
	if link.Commit(); len(mem) >= minFlushed {
		link.Flush()
	}
	return true, nil
}

// Guarded is a Link whose Write and Read take memory that may fault. They then do nothing, as if the link were not ready.
type Guarded struct{ Link }

// Write implements Sender.
func (g *Guarded) Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	if ok, _ := WriteFrom(g.Link, wire.Header{Kind: kind, A: a}, payload); !ok {
		return 0, false
	}
	return g.Position(), g.Flush()
}

// Read implements Receiver. A link copies a frame before it passes it, so a fault leaves the frame where it is.
func (g *Guarded) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA uint64, n int) {
	if sys.Write(buf, func() { gotA, n = g.Link.Read(kind, a, ignore, buf) }) != nil {
		return 0, -1
	}
	return gotA, n
}
