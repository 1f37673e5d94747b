package node

const (
	// A vector goes in at least minChunks chunks, so that one rank reads a chunk while another writes the next, unless
	// they would be so short that the steps cost more than that saves.
	minChunks = 4
	minChunk  = 16 << 10
)

// chunkSize returns how many of so many bytes go in one step, through buffers that hold most.
func chunkSize(length, most int) int {
	return min(roundUp(max(length/minChunks, minChunk)), most, length)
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
