package node

import "github.com/weft/weft/internal/reduce"

// maxWhole bounds the bytes that a rank reads if each reduces the whole vector, which takes one step. Beyond it, they share the work.
const maxWhole = 4 << 10

// Reduce combines the src of all ranks in the order of the ranks, and gives the result to those whose dst is not nil. dst may be src.
func (n *Node) Reduce(dst, src []byte, f reduce.Func) error {
	switch {
	case n.size == 1:
		copy(dst, src)
		return nil
	case len(src)*(n.size-1) > min(maxWhole, n.capacity) && len(src) > inlineSize:
		return n.reduceInParts(dst, src, f)
	}
	copy(n.Out(len(src)), src)
	if err := n.Step(); err != nil {
		return err
	}
	if dst != nil {
		n.Combine(dst, src, len(src), 0, f)
	}
	return nil
}

// reduceInParts gives each rank a share of the vector to reduce. In a step, a rank distributes a chunk of each other rank's
// share, and publishes in its own part of the slot the chunk that it reduced after the step before.
func (n *Node) reduceInParts(dst, src []byte, f reduce.Func) error {
	share := roundUp((len(src) + n.size - 1) / n.size)
	shares := func(rank int) []byte { return cut(src, rank*share, share) }
	chunk := n.chunkSize(share, n.size)
	size, part := n.size*chunk, n.rank*chunk
	for at := 0; at < share+chunk; at += chunk {
		n.distribute(shares, at, chunk)
		if err := n.Step(); err != nil {
			return err
		}
		if own := cut(shares(n.rank), at, chunk); len(own) > 0 {
			result := n.Out(size)[part:][:len(own)]
			n.Combine(result, own, size, part, f)
			copy(cut(dst, n.rank*share+at, chunk), result)
		}
		for i := 1; i < n.size && at > 0; i++ {
			from := n.after(i)
			copy(cut(cut(dst, from*share, share), at-chunk, chunk), n.In(from, size)[from*chunk:])
		}
	}
	return nil
}

// ReduceScatter combines block i of every rank's src into rank i's dst, in the order of the ranks. dst may be one of the blocks.
func (n *Node) ReduceScatter(dst []byte, src Blocks, f reduce.Func) error {
	chunk := n.chunkSize(len(dst), n.size)
	for at := 0; ; {
		n.distribute(src, at, chunk)
		if err := n.Step(); err != nil {
			return err
		}
		n.Combine(cut(dst, at, chunk), cut(src(n.rank), at, chunk), n.size*chunk, n.rank*chunk, f)
		if at += chunk; at >= len(dst) {
			return nil
		}
	}
}

// Combine reduces into dst, in the order of the ranks, own and what each other rank has published at an offset of its size
// bytes. dst may be own.
func (n *Node) Combine(dst, own []byte, size, offset int, f reduce.Func) {
	operand := func(rank int) []byte {
		if rank == n.rank {
			return own
		}
		return n.In(rank, size)[offset:][:len(own)]
	}
	if n.size == 1 {
		copy(dst, own)
		return
	}
	sum, last := operand(0), n.size-1
	for rank := 1; rank < last; rank++ {
		if len(n.temporary) < len(own) {
			n.temporary = make([]byte, len(own))
		}
		f(n.temporary[:len(own)], sum, operand(rank))
		sum = n.temporary[:len(own)]
	}
	f(dst, sum, operand(last))
}
