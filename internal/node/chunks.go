package node

import "github.com/weft/weft/internal/sys"

const (
	// What one rank writes for others that only read goes in at least minChunks chunks, so that they read one while it writes the
	// next. Below minChunk for each reader, the steps cost more than that saves.
	minChunks = 4
	minChunk  = 16 << 10

	// A result longer than this would not stay in the cache, so it is stored without reading its lines first.
	maxCached = 16 << 20
)

// pipelinedChunk returns how many of the root's bytes go in one step, through buffers that hold most.
func (n *Node) pipelinedChunk(length, most int) int {
	return min(roundUp(max(length/minChunks, minChunk*max(n.size-1, 1))), most, length)
}

// deliver copies to a part of a result, of about so many blocks of a length.
func deliver(dst, src []byte, blocks, length int) {
	if int64(blocks)*int64(length) <= maxCached {
		copy(dst, src)
	} else if sys.Address(dst) != sys.Address(src) {
		sys.CopyUncached(dst, src)
	}
}

func roundUp(n int) int { return (n + line - 1) &^ (line - 1) }

// cut returns the bytes of b that lie within size from an offset, of which there may be none.
func cut(b []byte, offset, size int) []byte {
	b = b[min(offset, len(b)):]
	return b[:min(size, len(b))]
}

// Blocks returns the block of a buffer that is for a rank, or from it.
type Blocks func(rank int) []byte

// after returns the rank that comes i places after this one. Ranks that go round in this order read different slots at a time.
func (n *Node) after(i int) int {
	if i += n.rank; i >= n.size {
		i -= n.size
	}
	return i
}
