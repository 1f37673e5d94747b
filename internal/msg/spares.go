package msg

import (
	"math/bits"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/wire"
)

// maxSpareBytes bounds the memory kept for later arrivals, which no budget covers.
const maxSpareBytes = 4 << 20

// spares is what an endpoint reuses, so that a message allocates nothing.
type spares[P any] struct {
	receives list.Spares[receive[P]]
	arrivals [16]list.Spares[arrival[P]] // by arrivalClass
	bytes    int                         // their cost
	used     bool                        // since the last sweep
}

// A cost pays for a buffer of no bytes, or of a power of two.
func arrivalClass(cost int) int { return bits.Len(uint(cost - wire.Overhead)) }

func (s *spares[P]) getArrival(cost int) *arrival[P] {
	a := s.arrivals[arrivalClass(cost)].Get()
	if a != nil {
		s.bytes -= cost
	} else {
		a = &arrival[P]{data: make([]byte, cost-wire.Overhead)}
		a.entry.Value = a
	}
	return a
}

func (s *spares[P]) putArrival(a *arrival[P]) {
	if cost := a.cost(); s.bytes+cost <= maxSpareBytes {
		s.bytes += cost
		s.arrivals[arrivalClass(cost)].Put(a)
	}
}
