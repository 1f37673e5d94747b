// Package fattree tells leaves from spines, so that a fabric is drawn as it is routed.
package fattree

import "iter"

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
