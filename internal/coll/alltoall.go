package coll

import (
	"fmt"

	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/sys"
)

func (c *Comm) allToAll(dst, src []byte) error {
	each := len(src) / c.Size()
	if c.oneHost() || each > c.ShortBlock {
		src = c.apart(dst, src, c.oneHost() && sameStart(dst, src))
		return c.allToAllDirectly(even(dst, each), even(src, each), each)
	}
	if err := c.agree(); err != nil {
		return err
	}
	return c.allToAllByBruck(even(dst, each), even(src, each))
}

// allToAllDirectly moves each block once. No block of any rank is longer than longest.
func (c *Comm) allToAllDirectly(dst, src blocks, longest int) error {
	if c.oneHost() {
		return c.node.AllToAll(dst.block, src.block, longest)
	}
	if err := c.agree(); err != nil {
		return err
	}
	for i := 1; i < c.Size(); i++ {
		to, from := c.ahead(i), c.ahead(-i)
		c.start(to, src.block(to), from, dst.block(from))
	}
	copy(dst.block(c.rank), src.block(c.rank))
	return c.flush()
}

// allToAllByBruck takes ⌈log₂ size⌉ rounds. A block that must go i ranks ahead moves in the rounds of the bits that are set in i.
func (c *Comm) allToAllByBruck(dst, src blocks) error {
	size, each := c.Size(), src.each
	work := src.in(c.whole.get(len(src.all)))
	for i := range size {
		copy(work.block(i), src.block(c.ahead(i)))
	}
	for bit := 1; bit < size; bit *= 2 {
		out := c.outgoing.get(len(src.all))[:0]
		for i := bit; i < size; i = (i + 1) | bit {
			out = append(out, work.block(i)...)
		}
		in := c.incoming.get(len(out))
		c.exchange(c.ahead(bit), out, c.ahead(-bit), in)
		for i := bit; i < size; i, in = (i+1)|bit, in[each:] {
			copy(work.block(i), in)
		}
	}
	for i := range size {
		copy(dst.block(c.ahead(-i)), work.block(i))
	}
	return c.flush()
}

// An announcement tells a rank of an AllToAllV what another sends.
type announcement struct {
	count   uint64 // of values, to this rank
	longest uint64 // in bytes, to any rank
}

// allToAllV first has the ranks announce their counts, since only the two ends of a block can compare theirs.
func (c *Comm) allToAllV(call *Call) error {
	dst := uneven(call.Dst, call.DstCounts, call.Type, &c.dstOffsets)
	src := uneven(c.apart(call.Dst, call.Src, false), call.SrcCounts, call.Type, &c.srcOffsets)
	buf := c.counts.get(c.Size() * sys.SizeOf[announcement]())
	announcements, longest := sys.FromBytes[announcement](buf), uint64(src.longest())
	for rank, count := range call.SrcCounts {
		announcements[rank] = announcement{uint64(count), longest}
	}
	if err := c.allToAll(buf, buf); err != nil {
		return err
	}
	for rank, a := range announcements {
		if want := uint64(call.DstCounts[rank]); a.count != want {
			s := node.Signature{Call: callWord(call.Kind, 0, 0, wrongCount, rank), Length: want, Counts: a.count}
			return c.refuse(s, fmt.Errorf("%w: rank %d called %s", ErrMismatch, c.rank, describe(s)))
		}
		longest = max(longest, a.longest)
	}
	return c.allToAllDirectly(dst, src, int(longest))
}
