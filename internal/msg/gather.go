package msg

import "github.com/weft/weft/internal/sys"

// A gather reads a message out of the caller's buffers.
type gather struct {
	bufs   [][]byte // a copy of the caller's list
	length int
	offset int // how much has been read
	index  int // of the buffer that offset lies in
	within int // and where in it
}

func totalLength(bufs [][]byte) (n int) {
	for _, b := range bufs {
		n += len(b)
	}
	return n
}

func (g *gather) set(bufs [][]byte) {
	clear(g.bufs)
	*g = gather{bufs: append(g.bufs[:0], bufs...), length: totalLength(bufs)}
}

func (g *gather) rewind() { g.offset, g.index, g.within = 0, 0, 0 }

func (g *gather) left() int { return g.length - g.offset }

// next returns what is left of the buffer that offset lies in. Something is left.
func (g *gather) next() []byte {
	for g.within == len(g.bufs[g.index]) {
		g.index, g.within = g.index+1, 0
	}
	return g.bufs[g.index][g.within:]
}

// skip passes n bytes of next.
func (g *gather) skip(n int) { g.offset, g.within = g.offset+n, g.within+n }

// read fills dst, which is no longer than what is left, unless a buffer faults.
func (g *gather) read(dst []byte) error {
	for len(dst) > 0 {
		next := g.next()
		if err := sys.CopyFrom(dst, next); err != nil {
			return err
		}
		n := min(len(dst), len(next))
		g.skip(n)
		dst = dst[n:]
	}
	return nil
}
