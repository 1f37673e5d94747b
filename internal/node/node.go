// Package node runs collectives among the ranks of one host, in memory that they all map.
//
// The ranks go through numbered steps together. In a step, each writes to a slot of its own, publishes the step's number in
// that slot, waits until all the others have done so, and reads their slots. A rank has two slots, which it uses in turn. It
// can write to one again two steps later: by then it has seen the others publish the step between, which they did after reading.
//
// What has only one reader goes through buffers that two ranks exchange at every step instead, so that each writes to the one
// that it has just read. Those cache lines are in its own cache by then, which halves the traffic between the processors.
package node

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

const (
	// line keeps what different ranks write apart. Processors fetch cache lines in pairs.
	line = 128
	// inlineSize is how much data fits in the cache line of a header.
	inlineSize = 32

	// Capacity is how much the slots of real groups hold.
	Capacity = 256 << 10
)

// A Signature is what all ranks must have in common when they call a collective. This package only compares it. It is
// no array, so that it stays in registers.
type Signature struct{ Call, Length, Counts uint64 }

// A header starts a slot.
type header struct {
	step      atomic.Uint64
	signature Signature
	inline    [inlineSize]byte
}

type slot struct {
	*header
	data []byte
}

// bytes returns where the slot keeps the data of a step in which no rank writes more than n bytes.
func (s *slot) bytes(n int) []byte {
	if n <= inlineSize {
		return s.inline[:n]
	}
	return s.data[:n]
}

// A Node is one rank's view of its host. Ranks are numbered from 0 within the host. Only Abort is safe for concurrent use.
type Node struct {
	rank, size int
	capacity   int
	slots      [2][]slot // by the step's parity, and rank
	pairs      []byte    // a buffer of pairSize for each ordered pair of ranks
	pairSize   int
	steps      uint64 // completed
	temporary  []byte

	// These are of the collective in progress.
	ctx       context.Context
	signature Signature

	policy     wait.Policy
	processors processors
	sleep      sleep
	aborted    atomic.Bool
}

// MemorySize returns how much memory so many ranks share, if their slots hold capacity bytes. They touch only what they use.
func MemorySize(size, capacity int) int {
	return line + roundUp(4*size) + 2*size*(line+capacity) + size*size*pairSize(size, capacity)
}

// pairSize divides as much as a slot holds among the other ranks.
func pairSize(size, capacity int) int { return roundUp(capacity / max(size-1, 1)) }

// New returns a rank's view of mem, which starts as zeros. maxSpin is that of weft.Config.
func New(mem []byte, rank, size, capacity int, maxSpin time.Duration) *Node {
	n := &Node{rank: rank, size: size, capacity: capacity, pairSize: pairSize(size, capacity)}
	n.policy = wait.Policy{MaxSpin: maxSpin, Yielder: &wait.Yielder{Crowded: size > runtime.NumCPU()}}
	n.sleep.words, mem = sys.View[[2]atomic.Uint32](mem), mem[line:]
	n.processors, mem = sys.FromBytes[atomic.Uint32](mem[:4*size]), mem[roundUp(4*size):]
	for i := range 2 * size {
		n.slots[i%2], mem = append(n.slots[i%2], slot{sys.View[header](mem), mem[line:][:capacity]}), mem[line+capacity:]
	}
	n.pairs = mem
	if size == 2 { // the slots have only one reader too
		n.slots[1] = []slot{n.slots[0][1], n.slots[0][0]}
	}
	return n
}

// Rank returns this rank's number.
func (n *Node) Rank() int { return n.rank }

// Size returns the number of ranks.
func (n *Node) Size() int { return n.size }

// Begin starts a collective. Its steps wait no longer than ctx lasts, and fail unless all ranks have the same signature.
func (n *Node) Begin(ctx context.Context, s Signature) { n.ctx, n.signature = ctx, s }

// Abort interrupts the step in progress, unless all ranks have reached it, and every later one.
func (n *Node) Abort() {
	n.aborted.Store(true)
	n.sleep.interrupt()
}

// Close lets go of the memory. No step may be in progress.
func (n *Node) Close() { n.sleep.close() }

// Out returns the buffer that the next step publishes. All ranks must give the same size.
func (n *Node) Out(size int) []byte { return n.slots[(n.steps+1)%2][n.rank].bytes(size) }

// In returns what another rank published in the last step. It is valid until this one writes to Out, or takes the next step.
func (n *Node) In(rank, size int) []byte { return n.slots[n.steps%2][rank].bytes(size) }

// A Mismatch is the error of a step in which a rank's signature differs from that of rank 0. All ranks get the same one, and
// the step is complete.
type Mismatch struct {
	Rank         int
	First, Other Signature
}

func (m *Mismatch) Error() string { return fmt.Sprintf("ranks 0 and %d of the host disagree", m.Rank) }

// An Interruption is the error of a step that Abort or the context has ended. The node is of no further use.
type Interruption struct {
	Awaited int // a rank that had not arrived, or this one if it was not waiting
}

func (i *Interruption) Error() string {
	return fmt.Sprintf("interrupted while waiting for rank %d of the host", i.Awaited)
}

// Step publishes what has been written to Out, and waits until all ranks have done so.
func (n *Node) Step() error {
	if n.interrupted() {
		return &Interruption{n.rank}
	}
	step := n.steps + 1
	slots := n.slots[step%2]
	own := slots[n.rank].header
	own.signature = n.signature
	sys.StoreRelease(&own.step, step)
	agreed := true
	for rank := range slots {
		if rank == n.rank {
			continue
		}
		other := slots[rank].header
		if other.step.Load() != step && !n.await(&other.step, step) {
			return &Interruption{rank}
		}
		agreed = agreed && other.signature == n.signature
	}
	n.steps = step
	n.sleep.wakeAfter(step)
	if !agreed {
		return n.mismatchIn(slots)
	}
	return nil
}

func (n *Node) interrupted() bool { return n.aborted.Load() || n.ctx.Err() != nil }

func (n *Node) mismatchIn(slots []slot) *Mismatch {
	signatureOf := func(rank int) Signature {
		if rank == n.rank { // its slot may be another's already
			return n.signature
		}
		return slots[rank].signature
	}
	m := &Mismatch{First: signatureOf(0)}
	for m.Rank = range slots {
		if m.Other = signatureOf(m.Rank); m.Other != m.First {
			break
		}
	}
	return m
}
