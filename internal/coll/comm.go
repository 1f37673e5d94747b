// Package coll has the algorithms of package collective. It moves bytes through a Network and the shared memory of a host, and
// knows nothing of connections, so that it also runs in a simulation.
//
// Every collective starts with the same exchange, whatever its arguments, in which the ranks compare their calls. Ranks that
// disagree therefore find that out before they choose different algorithms. Short vectors travel with that exchange.
package coll

import (
	"context"

	"github.com/weft/weft/internal/node"
)

// Thresholds are the sizes in bytes at which the algorithms between hosts change. All ranks must have the same.
type Thresholds struct {
	Short      int // the longest vector that travels with the comparison of the calls
	Tree       int // the longest broadcast that goes down a tree whole
	ShortBlock int // the longest block for or from one rank that is passed on by others
	Segment    int // how much of a long reduction is sent at a time
	Share      int // how much of it each host reduces in one pass
}

// Defaults are the thresholds of real groups.
var Defaults = Thresholds{Short: 8 << 10, Tree: 64 << 10, ShortBlock: 256, Segment: 1 << 20, Share: 2 << 20}

// A Comm runs one rank's collectives, one at a time.
type Comm struct {
	*Layout
	Thresholds
	rank int
	node *node.Node
	link

	signature node.Signature // of the call in progress

	// Scratch memory stays for later calls. Each buffer has a use of its own, so that one algorithm can call another.
	padded, outgoing, incoming, whole, reordered, input, counts buffer
	dstOffsets, srcOffsets, reorderedOffsets, hostOffsets       []int
}

// New returns a rank's Comm. The slots of n must hold a short vector and its header.
func New(layout *Layout, rank int, n *node.Node, network Network, t Thresholds) *Comm {
	return &Comm{Layout: layout, Thresholds: t, rank: rank, node: n, link: link{network: network}}
}

// Do runs a collective. After an error that is Recoverable, no buffer has changed and all ranks have an error,
// and the Comm can go on. After any other it cannot.
func (c *Comm) Do(ctx context.Context, call *Call) error {
	c.ctx = ctx
	err := c.check(call)
	if err != nil {
		return c.refuse(node.Signature{Call: callWord(call.Kind, 0, 0, invalidArguments, 0)}, err)
	}
	c.begin(call.signature(c.Size()))
	return c.explain(c.dispatch(call))
}

func (c *Comm) begin(s node.Signature) {
	c.signature = s
	c.node.Begin(c.ctx, s)
}

func (c *Comm) dispatch(call *Call) error {
	switch call.Kind {
	case Broadcast:
		return c.broadcast(call.Root, call.Dst)
	case Reduce, AllReduce:
		return c.reduce(call)
	case ReduceScatter:
		return c.reduceScatter(call)
	case Gather:
		return c.gather(call.Root, call.Dst, call.Src)
	case Scatter:
		return c.scatter(call.Root, call.Dst, call.Src)
	case AllGather, Split:
		return c.allGather(even(call.Dst, len(call.Src)), call.Src)
	case AllGatherV:
		return c.allGather(uneven(call.Dst, call.DstCounts, call.Type, &c.dstOffsets), call.Src)
	case AllToAll:
		return c.allToAll(call.Dst, call.Src)
	case AllToAllV:
		return c.allToAllV(call)
	default:
		return c.agree()
	}
}

// refuse takes part in the comparison of calls with one that cannot run, so that the other ranks do not wait for it.
func (c *Comm) refuse(s node.Signature, reason error) error {
	c.begin(s)
	if err := c.explain(c.agree()); err != nil && !Recoverable(err) {
		return err
	}
	return reason
}

func (c *Comm) oneHost() bool { return len(c.Hosts) == 1 }

// leads reports whether this rank is the one that speaks for its host.
func (c *Comm) leads() bool { return c.node.Rank() == 0 }

// hostRanks returns the ranks of this host.
func (c *Comm) hostRanks() []int { return c.Hosts[c.HostOf[c.rank]] }
