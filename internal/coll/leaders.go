package coll

import (
	"math/bits"

	"github.com/weft/weft/internal/reduce"
)

// A leaderSet is the hosts' leaders, numbered round a circle from one of them. In all its algorithms a leader talks to those that
// are a power of two away, so they share their connections.
type leaderSet struct {
	comm           *Comm
	size, zero, me int
}

// leaders returns the leaderSet in which a host has the number 0.
func (c *Comm) leaders(zero int) leaderSet {
	size := len(c.Hosts)
	return leaderSet{c, size, zero, (c.HostOf[c.rank] - zero + size) % size}
}

// rank returns the rank of a leader, whose number may be up to once round the circle too high or too low.
func (t leaderSet) rank(i int) int { return t.comm.Hosts[(t.zero+i+t.size)%t.size][0] }

// An arc is consecutive blocks round the circle: those up to the end of the vector, and those from its start.
type arc struct{ head, tail []byte }

func (t leaderSet) arc(b blocks, first, count int) arc {
	first %= t.size
	wrapped := max(first+count-t.size, 0)
	return arc{b.run(first, count-wrapped), b.run(0, wrapped)}
}

func (a *arc) empty() bool { return len(a.head)+len(a.tail) == 0 }

// next removes up to n bytes from the front, and returns them.
func (a *arc) next(n int) (front []byte) {
	if len(a.head) == 0 {
		a.head, a.tail = a.tail, nil
	}
	n = min(n, len(a.head))
	front, a.head = a.head[:n], a.head[n:]
	return front
}

// reduceScatter leaves in each leader's own block of work the combination of that block of every src. It is the reverse of
// allGather, and sends each of the other blocks once, in ⌈log₂ size⌉ rounds for any size. work may be src.
func (t leaderSet) reduceScatter(work, src blocks, f reduce.Func) {
	for held := t.size; held > 1; {
		kept := 1 << (bits.Len(uint(held-1)) - 1)
		count := held - kept
		t.exchangeAndReduce(kept, t.arc(src, t.me+kept, count), t.arc(work, t.me, count), t.arc(src, t.me, count), f)
		to, from := t.arc(work, t.me+count, kept-count), t.arc(src, t.me+count, kept-count)
		copy(to.head, from.head)
		copy(to.tail, from.tail)
		held, src = kept, work
	}
}

// exchangeAndReduce sends out to the leader that is a distance ahead, and combines own with what the one as far behind sends,
// into dst. It reduces one segment while the next ones arrive.
func (t leaderSet) exchangeAndReduce(distance int, out, dst, own arc, f reduce.Func) {
	c := t.comm
	size := min(c.Segment, len(dst.head)+len(dst.tail))
	segments := even(c.incoming.get(Window*size), size)
	expected := dst
	for started, finished := 0, 0; c.err == nil; finished++ {
		for ; started < finished+Window && (!out.empty() || !expected.empty()); started++ {
			in := segments.block(started % Window)[:len(expected.next(c.Segment))]
			c.start(t.rank(t.me+distance), out.next(c.Segment), t.rank(t.me-distance), in)
		}
		if finished == started {
			return
		}
		c.finish()
		sum := dst.next(c.Segment)
		f(sum, own.next(c.Segment), segments.block(finished % Window)[:len(sum)])
	}
}

// allGather gives every leader the own block of each, by Bruck's algorithm. If zeroHasAll, nothing is sent to leader 0.
func (t leaderSet) allGather(b blocks, zeroHasAll bool) {
	for held := 1; held < t.size; held *= 2 {
		count := min(held, t.size-held)
		out, in := t.arc(b, t.me, count), t.arc(b, t.me+held, count)
		if zeroHasAll && t.me == held {
			out = arc{}
		}
		if zeroHasAll && t.me == 0 {
			in = arc{}
		}
		to, from := t.rank(t.me-held), t.rank(t.me+held)
		t.comm.start(to, out.head, from, in.head)
		t.comm.exchange(to, out.tail, from, in.tail)
	}
}

// reach returns how many leaders this one's subtree of the binomial tree has room for. Its parent is as far behind.
func (t leaderSet) reach() int {
	if t.me == 0 {
		return 1 << bits.Len(uint(t.size-1))
	}
	return t.me & -t.me
}

// subtree returns the blocks of the leaders under one, with its own.
func (t leaderSet) subtree(b blocks) func(top, reach int) []byte {
	return func(top, reach int) []byte { return b.run(top, min(reach, t.size-top)) }
}

// down passes to each subtree its part of what leader 0 has.
func (t leaderSet) down(part func(top, reach int) []byte) {
	reach := t.reach()
	if t.me != 0 {
		t.comm.exchange(0, nil, t.rank(t.me-reach), part(t.me, reach))
	}
	for reach /= 2; reach > 0; reach /= 2 {
		if child := t.me + reach; child < t.size {
			t.comm.send(t.rank(child), part(child, reach))
		}
	}
	_ = t.comm.flush()
}

// up is the reverse of down.
func (t leaderSet) up(part func(top, reach int) []byte) {
	for reach := 1; reach < t.reach() && t.me+reach < t.size; reach *= 2 {
		t.comm.recv(t.rank(t.me+reach), part(t.me+reach, reach))
	}
	if t.comm.flush() == nil && t.me != 0 {
		t.comm.exchange(t.rank(t.me-t.reach()), part(t.me, t.reach()), 0, nil)
	}
}

// broadcast gives every leader the buf of leader 0. A long one is scattered and then gathered, so that no leader sends it
// more than twice. Between two leaders, that would only send it in halves.
func (t leaderSet) broadcast(buf []byte) {
	if len(buf) <= t.comm.Tree || t.size == 2 {
		t.down(func(int, int) []byte { return buf })
		return
	}
	b := shares(buf, t.size)
	t.down(t.subtree(b))
	t.allGather(b, true)
}
