package node

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// A rank that shares its processor parks after so many yields, or spins of about half a microsecond.
const maxYields, maxSpins = 4, 120

// processors has for each rank the processor on which it last waited for long, plus one. It seldom changes, so reading it is cheap.
type processors []atomic.Uint32

func (p processors) note(rank int) {
	if cpu := uint32(sys.CPU() + 1); p[rank].Load() != cpu {
		p[rank].Store(cpu)
	}
}

// pollOnSharedCPU is the polling of a rank that shares its processor with others. It yields while one of them has yet to arrive, and
// otherwise spins: they would only yield back, and each switch costs microseconds. It reports whether word holds step.
func (n *Node) pollOnSharedCPU(word *atomic.Uint64, step uint64) bool {
	for yields, spins := 0, 0; word.Load() != step; {
		if _, awaited := n.sharers(step); !awaited {
			if spins++; spins > maxSpins {
				return false
			}
			spin(word, step)
		} else if yields++; yields > maxYields || n.policy.Yielder.Yield() == 0 {
			return false
		} else if yields > 1 { // this rank may have moved
			n.processors.note(n.rank)
		}
	}
	return true
}

// sharers reports whether other ranks run on this one's processor, and whether one of them has not published a step.
func (n *Node) sharers(step uint64) (some, awaited bool) {
	own := n.processors[n.rank].Load()
	for rank := range n.processors {
		if rank != n.rank && own != 0 && n.processors[rank].Load() == own {
			some, awaited = true, awaited || n.slots[step%2][rank].step.Load() != step
		}
	}
	return some, awaited
}
