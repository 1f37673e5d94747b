package admin

import (
	"cmp"
	"math"
	"slices"
)

// A scale is the codes of an MTU, a rate or a lifetime, from the least to the greatest.
type scale []uint8

// The codes that are used by name.
const (
	mtu256, mtu4096 = 1, 5
	portsOwnRate    = 0  // Linux and libibverbs take it to mean no static rate
	lifetime        = 18 // 4.096 µs times 2 to this power: about a second
)

// gbps is the rates by their codes, which are in the order of their invention.
var gbps = [...]float64{
	2: 2.5, 3: 10, 4: 30, 5: 5, 6: 20, 7: 40, 8: 60, 9: 80, 10: 120, 11: 14, 12: 56, 13: 112, 14: 168, 15: 25, 16: 100,
	17: 200, 18: 300, 19: 28, 20: 50, 21: 400, 22: 600, 23: 800, 24: 1200, 25: 1600,
}

var (
	mtus      = codes(mtu256, mtu4096)
	lifetimes = codes(0, 63)
	rates     = scale(slices.SortedFunc(slices.Values(codes(2, uint8(len(gbps)-1))), func(a, b uint8) int {
		return cmp.Compare(gbps[a], gbps[b])
	}))
)

func codes(first, last uint8) (s scale) {
	for code := first; code <= last; code++ {
		s = append(s, code)
	}
	return s
}

// The selectors: how a value is to compare with the one asked for.
const (
	greater = iota
	less
	exactly
	best
)

// A wish is a selector and its value.
type wish struct {
	scale    scale
	selector uint64
	rank     int // of the value in the scale; negative if it is not there
}

// wish reads a selector and the value in the next field. Either counts only with the other.
func (s scale) wish(q *query, l layout, selector field) wish {
	w := wish{scale: s, selector: best}
	if q.components.has(selector, selector+1) {
		w.selector, w.rank = l.get(q.record[:], selector), slices.Index(s, uint8(l.get(q.record[:], selector+1)))
	}
	return w
}

func (w wish) valid() bool { return w.selector == best || w.rank >= 0 }

func (w wish) allows(code uint8) bool {
	rank := slices.Index(w.scale, code)
	return [...]bool{greater: rank > w.rank, less: rank < w.rank, exactly: rank == w.rank, best: true}[w.selector]
}

// within returns the greatest code that w allows, up to a limit.
func (w wish) within(limit uint8) (code uint8, ok bool) {
	for _, code := range slices.Backward(w.scale[:slices.Index(w.scale, limit)+1]) {
		if w.allows(code) {
			return code, true
		}
	}
	return 0, false
}

// setExactly fills in a selector and the value in the next field.
func (l layout) setExactly(record []byte, selector field, code uint8) {
	l.set(record, selector, exactly)
	l.set(record, selector+1, uint64(code))
}

// A capacity is what all of some ports can carry.
type capacity struct {
	mtu  uint8
	gbps float64
}

var unlimited = capacity{mtu4096, math.Inf(1)}

// through returns what is left of c after a port. What the port does not say is no limit.
func (c capacity) through(p *Port) capacity {
	c.mtu = min(c.mtu, cmp.Or(p.Info[41]&15, mtu4096)) // MTUCap
	if p.Number != 0 {                                 // a switch's own port has no neighbour
		c.mtu = min(c.mtu, cmp.Or(p.Info[36]>>4, mtu4096))
	}
	if p.Gbps > 0 {
		c.gbps = min(c.gbps, p.Gbps)
	}
	return c
}

// rate returns the greatest code that is not too fast.
func (c capacity) rate() uint8 {
	for _, code := range slices.Backward(rates) {
		if gbps[code] <= c.gbps {
			return code
		}
	}
	return rates[0]
}

// rateFor returns the greatest rate that c and w allow. Hosts throttle themselves to it, and drivers refuse a code that is
// newer than they are. So no rate is guessed if no link's speed is known.
func (c capacity) rateFor(w wish) (code uint8, ok bool) {
	if c.gbps == unlimited.gbps && w.selector == best {
		return portsOwnRate, true
	}
	return w.within(c.rate())
}

// The subnet has one partition, which a P_Key names with or without the bit of a full member.
const defaultPKey = 0xffff

// inPartition reports whether a query gives that P_Key or none.
func (q *query) inPartition(l layout, pKey field) bool {
	return !q.components.has(pKey) || l.get(q.record[:], pKey)|0x8000 == defaultPKey
}
