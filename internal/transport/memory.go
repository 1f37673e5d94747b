package transport

import (
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// minFlushed is the shortest piece that is worth a flush of its own.
const minFlushed = 8 << 10

// WriteFrom is link.Write for the program's memory, which may fault. After an error nothing was written. A frame cannot
// be taken back once a socket has its header, so such memory is copied before any of the frame leaves.
func WriteFrom(link Link, h wire.Header, mem []byte) (position uint64, err error) {
	if sys.OnHeap(mem) {
		position, _ = link.Write(h, mem)
		return position, nil
	}
	place, ok := link.Reserve(h, len(mem))
	if !ok {
		return 0, nil
	}
	if ring, isRing := link.(Ring); isRing {
		err = sys.Read(mem, func() { ring.Fill(place, mem) })
	} else {
		err = sys.CopyFrom(place, mem)
	}
	if err != nil {
		return 0, err
	}
	if position = link.Commit(); len(mem) >= minFlushed {
		_, _ = link.Flush() // the caller flushes too
	}
	return position, nil
}

// Guarded is a Link whose Write and Read take memory that may fault. They then do nothing, as if the link were not ready.
type Guarded struct{ Link }

// Write implements Link.
func (g *Guarded) Write(h wire.Header, payload []byte) (position uint64, sent bool) {
	position, _ = WriteFrom(g.Link, h, payload)
	return position, false
}

// Read implements Link. A link copies a frame before it releases it, so a fault leaves the frame where it is.
func (g *Guarded) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA, b uint64, n int) {
	if sys.Write(buf, func() { gotA, b, n = g.Link.Read(kind, a, ignore, buf) }) != nil {
		return 0, 0, -1
	}
	return gotA, b, n
}
