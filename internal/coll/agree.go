package coll

import (
	"errors"
	"math/bits"

	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
)

// HeaderSize is the length of the verdict that comes before a short vector. It has only 64-bit words, and Weft builds only
// for little-endian systems, so it is sent as it lies in memory.
const HeaderSize = 64

// union combines vectors of which each byte is zero at all ranks but one.
var union = reduce.For(reduce.Or, reduce.Uint8)

// agree returns once all ranks have made the same call.
func (c *Comm) agree() error {
	if c.oneHost() {
		return c.node.Step()
	}
	return c.agreeAndReduce(nil, nil, 0, union)
}

// agreeAndReduce is agree between hosts that also reduces a short vector. dst gets the result from an offset on.
func (c *Comm) agreeAndReduce(dst, src []byte, offset int, f reduce.Func) error {
	size := HeaderSize + len(src)
	copy(c.node.Out(len(src)), src)
	mismatch, err := c.stepDespiteMismatch()
	if err != nil {
		return err
	}
	var message []byte
	if c.leads() {
		message = c.outgoing.get(size)
		if v := sys.View[verdict](message); mismatch != nil {
			*v = c.verdictOf(mismatch)
		} else {
			*v = verdict{c.signature, c.signature, uint64(c.rank), uint64(c.rank)}
			c.node.Combine(message[HeaderSize:], src, f)
		}
		if err := c.leaders(0).doubleRecursively(message, f); err != nil {
			return err
		}
		copy(c.node.Out(size), message)
	}
	if _, err := c.stepDespiteMismatch(); err != nil {
		return err
	}
	if !c.leads() {
		message = c.node.In(0, size)
	}
	if err := sys.View[verdict](message).err(); err != nil {
		return err
	}
	copy(dst, message[HeaderSize+offset:])
	return nil
}

// stepDespiteMismatch takes a step for which a mismatch is no error, since the other hosts have yet to hear of it.
func (c *Comm) stepDespiteMismatch() (*node.Mismatch, error) {
	err := c.node.Step()
	if mismatch, ok := errors.AsType[*node.Mismatch](err); ok {
		return mismatch, nil
	}
	return nil, err
}

// agreeAndAssemble is agree between hosts that also puts together a short vector of so many bytes, of which each rank may have
// a piece at an offset. dst gets the whole.
func (c *Comm) agreeAndAssemble(dst []byte, length int, piece []byte, offset int) error {
	padded := c.padded.get(length)
	clear(padded)
	copy(padded[offset:], piece)
	return c.agreeAndReduce(dst, padded, 0, union)
}

// doubleRecursively leaves every leader with the same combination of all their messages. The hosts beyond the highest power of two
// hand theirs to another, and get the result from it.
func (t leaderSet) doubleRecursively(message []byte, f reduce.Func) error {
	c := t.comm
	incoming := c.incoming.get(HeaderSize + c.Short) // of a host that disagrees, it may be longer than this one's
	core := 1 << (bits.Len(uint(t.size)) - 1)
	if t.me >= core {
		c.exchange(t.rank(t.me-core), message, t.rank(t.me-core), incoming)
		copy(message, incoming)
		return c.flush()
	}
	extra := t.me + core
	if extra < t.size {
		c.exchange(0, nil, t.rank(extra), incoming)
		combineMessages(message, message, incoming, f)
	}
	for distance := 1; distance < core; distance *= 2 {
		partner := t.me ^ distance
		c.exchange(t.rank(partner), message, t.rank(partner), incoming)
		if t.me < partner { // both take the operands in the same order, for the same bits
			combineMessages(message, message, incoming, f)
		} else {
			combineMessages(message, incoming, message, f)
		}
	}
	if extra < t.size {
		c.send(t.rank(extra), message)
	}
	return c.flush()
}

func combineMessages(dst, a, b []byte, f reduce.Func) {
	v := merge(sys.View[verdict](a), sys.View[verdict](b))
	*sys.View[verdict](dst) = v
	if v.agreed() {
		f(dst[HeaderSize:], a[HeaderSize:len(dst)], b[HeaderSize:len(dst)])
	}
}
