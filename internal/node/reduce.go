package node

import "github.com/weft/weft/internal/reduce"

// maxWhole bounds the bytes that a rank reads if each reduces the whole vector, which takes one step. Beyond it, more than two
// ranks read less by sharing the work.
const maxWhole = 16 << 10

// Reduce combines the src of all ranks in the order of the ranks, and gives the result to those whose dst is not nil. dst may be src.
func (n *Node) Reduce(dst, src []byte, f reduce.Func) error {
	switch {
	case n.size == 1:
		copy(dst, src)
		return nil
	case n.size > 2 && len(src) > max(min(maxWhole, n.capacity)/n.size, inlineSize):
		return n.reduceInShares(dst, src, f)
	}
	chunk := min(len(src), n.capacity)
	for at := 0; ; {
		own := cut(src, at, chunk)
		copy(n.Out(len(own)), own)
		if err := n.Step(); err != nil {
			return err
		}
		if dst != nil {
			n.Combine(cut(dst, at, chunk), own, f)
		}
		if at += chunk; at >= len(src) {
			return nil
		}
	}
}

// reduceInShares gives each rank a share of the vector to reduce. In a step, a rank distributes a chunk of each other rank's
// share, and publishes the chunk that it reduced after the step before.
func (n *Node) reduceInShares(dst, src []byte, f reduce.Func) error {
	share := roundUp((len(src) + n.size - 1) / n.size)
	shares := func(rank int) []byte { return cut(src, rank*share, share) }
	chunk := min(share, n.pairSize)
	for at := 0; at < share+chunk; at += chunk {
		n.distribute(shares, at, chunk)
		if err := n.Step(); err != nil {
			return err
		}
		own := cut(shares(n.rank), at, chunk)
		result := n.Out(chunk)[:len(own)]
		n.fold(result, own, func(from int) []byte { return n.received(from, chunk) }, f)
		copy(cut(dst, n.rank*share+at, chunk), result)
		for i := 1; i < n.size && at > 0; i++ {
			from := n.after(i)
			copy(cut(cut(dst, from*share, share), at-chunk, chunk), n.In(from, chunk))
		}
	}
	return nil
}

// ReduceScatter combines block i of every rank's src into rank i's dst, in the order of the ranks. dst may be one of the blocks.
func (n *Node) ReduceScatter(dst []byte, src Blocks, f reduce.Func) error {
	chunk := min(len(dst), n.pairSize)
	for at := 0; ; {
		n.distribute(src, at, chunk)
		if err := n.Step(); err != nil {
			return err
		}
		n.fold(cut(dst, at, chunk), cut(src(n.rank), at, chunk), func(from int) []byte { return n.received(from, chunk) }, f)
		if at += chunk; at >= len(dst) {
			return nil
		}
	}
}

// Combine reduces into dst, in the order of the ranks, own and as much that each other rank has published. dst may be own.
func (n *Node) Combine(dst, own []byte, f reduce.Func) {
	n.fold(dst, own, func(from int) []byte { return n.In(from, len(own)) }, f)
}

func (n *Node) fold(dst, own []byte, others Blocks, f reduce.Func) {
	operand := func(rank int) []byte {
		if rank == n.rank {
			return own
		}
		return others(rank)[:len(own)]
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
