package node

// Among several ranks, each collective here takes at least one step, even with no data, so that the signatures are compared. It writes to the
// caller's buffers only after that step.

// Broadcast copies the root's buf, of so many bytes, to that of each other rank. One that does not want it gives nil.
func (n *Node) Broadcast(root int, buf []byte, length int) error {
	if n.size == 1 {
		return nil
	}
	chunk := n.pipelinedChunk(length, n.capacity)
	for at := 0; ; {
		if n.rank == root {
			copy(n.Out(chunk), buf[at:])
		}
		if err := n.Step(); err != nil {
			return err
		}
		if n.rank != root {
			deliver(cut(buf, at, chunk), n.In(root, chunk), 1, length)
		}
		if at += chunk; at >= length {
			return nil
		}
	}
}

// Gather copies each rank's src to its block in dst, at all ranks that give a dst. None is longer than longest. A rank's src may
// be its own block.
func (n *Node) Gather(dst Blocks, src []byte, longest int) error {
	chunk := min(longest, n.capacity)
	for at := 0; ; {
		own := cut(src, at, chunk)
		if n.size > 1 {
			copy(n.Out(chunk), own)
		}
		if err := n.Step(); err != nil {
			return err
		}
		if dst != nil {
			deliver(cut(dst(n.rank), at, chunk), own, n.size, longest)
			for i := 1; i < n.size; i++ {
				from := n.after(i)
				deliver(cut(dst(from), at, chunk), n.In(from, chunk), n.size, longest)
			}
		}
		if at += chunk; at >= longest {
			return nil
		}
	}
}

// Scatter copies the blocks of the root's src to each rank's dst. The root's dst may be its own block.
func (n *Node) Scatter(root int, dst []byte, src Blocks) error {
	chunk := n.pipelinedChunk(len(dst), n.pairSize)
	for at := 0; ; {
		if n.rank == root {
			n.distribute(src, at, chunk)
		}
		if err := n.Step(); err != nil {
			return err
		}
		if n.rank == root {
			copy(cut(dst, at, chunk), src(root)[at:])
		} else {
			copy(dst[at:], n.received(root, chunk))
		}
		if at += chunk; at >= len(dst) {
			return nil
		}
	}
}

// AllToAll copies block j of rank i's src to block i of rank j's dst. None is longer than longest. dst may be src.
func (n *Node) AllToAll(dst, src Blocks, longest int) error {
	chunk := min(longest, n.pairSize)
	for at := 0; ; {
		n.distribute(src, at, chunk)
		if err := n.Step(); err != nil {
			return err
		}
		deliver(cut(dst(n.rank), at, chunk), cut(src(n.rank), at, chunk), n.size, longest)
		for i := 1; i < n.size; i++ {
			from := n.after(i)
			deliver(cut(dst(from), at, chunk), n.received(from, chunk), n.size, longest)
		}
		if at += chunk; at >= longest {
			return nil
		}
	}
}

// distribute writes a chunk of each other rank's block for it to read after the next step.
func (n *Node) distribute(src Blocks, at, chunk int) {
	for i := 1; i < n.size; i++ {
		to := n.after(i)
		copy(n.between(n.steps+1, n.rank, to, chunk), cut(src(to), at, chunk))
	}
}

// received returns this rank's chunk of what another has distributed.
func (n *Node) received(from, chunk int) []byte { return n.between(n.steps, from, n.rank, chunk) }

// between returns the buffer for a chunk that one rank passes to another in a step.
func (n *Node) between(step uint64, from, to, chunk int) []byte {
	switch {
	case n.size == 2:
		return n.slots[step%2][from].bytes(chunk)
	case n.size*chunk <= inlineSize:
		return n.slots[step%2][from].inline[to*chunk:][:chunk]
	case step%2 == 1:
		from, to = to, from
	}
	return n.pairs[(from*n.size+to)*n.pairSize:][:chunk]
}
