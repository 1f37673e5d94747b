// Package fattree tells leaves from spines, so that a fabric is drawn as it is routed.
package fattree

import (
	"iter"
	"slices"
)

// IsLeaf reports whether a switch has hosts, and is no spine with a management host or two: such a spine is known by having
// several neighbors with far more.
func IsLeaf[Switch comparable](hosts int, neighbors iter.Seq[Switch], hostsOf func(Switch) int) bool {
	if hosts == 0 || hosts > 2 {
		return hosts > 0
	}
	fuller := map[Switch]bool{}
	for s := range neighbors {
		if hostsOf(s) > 2*hosts {
			fuller[s] = true
		}
	}
	return len(fuller) < 2
}

// A Graph is the switches of a fabric.
type Graph []Switch

// A Switch is one of a Graph.
type Switch struct {
	Neighbors []int32 // the index of the switch at the end of each cable to another
	Hosts     int
	Root      bool // the operator has named it as one of the top tier
}

// Tiers say how high each switch of a Graph is.
type Tiers struct {
	Of      []int // 0 for a leaf
	Layered bool
}

// Find returns the tiers of g.
func Find(g Graph) Tiers {
	t, seen := Tiers{Of: make([]int, len(g))}, make([]bool, len(g))
	var queue []int32
	for i, s := range g {
		if IsLeaf(s.Hosts, slices.Values(s.Neighbors), func(s int32) int { return g[s].Hosts }) {
			queue, seen[i] = append(queue, int32(i)), true
		}
	}
	balance := 0
	for i := 0; i < len(queue); i++ {
		for _, next := range g[queue[i]].Neighbors {
			if !seen[next] {
				queue, seen[next], t.Of[next] = append(queue, next), true, t.Of[queue[i]]+1
			}
			if balance++; t.Of[next] == t.Of[queue[i]] {
				balance -= 2
			}
		}
	}
	t.Layered = balance >= 0
	return t
}
