package msg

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

// read fills dst, which is no longer than what is left, by calls of move.
func (g *gather) read(dst []byte, move func(dst, src []byte) int) {
	g.offset += len(dst)
	for len(dst) > 0 {
		n := move(dst, g.bufs[g.index][g.within:])
		dst = dst[n:]
		if g.within += n; g.within == len(g.bufs[g.index]) {
			g.index, g.within = g.index+1, 0
		}
	}
}

func plainCopy(dst, src []byte) int { return copy(dst, src) }
