package fattree

import "slices"

// A Graph is the switches of a fabric.
type Graph []Switch

// A Switch is one of a Graph.
type Switch struct {
	GUID      uint64  // breaks ties, so that nothing depends on the order of the Graph
	Neighbors []int32 // the index of the switch at the end of each cable to another
	Hosts     int
	Root      bool // the operator has named it as one of the top tier
}

// Distances returns how far each switch is from the nearest of some, or -1, and the switches that are reached, nearest first.
func (g Graph) Distances(from ...int32) (distance []int, reached []int32) {
	distance = slices.Repeat([]int{-1}, len(g))
	reached = append(make([]int32, 0, len(g)), from...)
	for _, s := range from {
		distance[s] = 0
	}
	for i := 0; i < len(reached); i++ {
		for _, s := range g[reached[i]].Neighbors {
			if distance[s] < 0 {
				distance[s] = distance[reached[i]] + 1
				reached = append(reached, s)
			}
		}
	}
	return distance, reached
}

func (g Graph) where(holds func(s int32) bool) (switches []int32) {
	for s := range int32(len(g)) {
		if holds(s) {
			switches = append(switches, s)
		}
	}
	return switches
}

func (g Graph) hostsOn(switches []int32) (hosts int) {
	for _, s := range switches {
		hosts += g[s].Hosts
	}
	return hosts
}

func (g Graph) distinctNeighbors(s int32) []int32 {
	return slices.Compact(slices.Sorted(slices.Values(g[s].Neighbors)))
}
