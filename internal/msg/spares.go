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

// bufferFor returns the size of the buffer that a message's cost pays for: 0, or a power of two.
func bufferFor(length int) int { return wire.Cost(length) - wire.Overhead }

func arrivalClass(length int) int { return bits.Len(uint(bufferFor(length))) }

func (s *spares[P]) getArrival(length int) *arrival[P] {
	class := arrivalClass(length)
	a := s.arrivals[class].Get()
	if a != nil {
		s.bytes -= wire.Cost(length)
	} else {
		a = &arrival[P]{data: make([]byte, bufferFor(length))}
		a.entry.Value = a
	}
	a.data = a.data[:min(length, cap(a.data))]
	return a
}

func (s *spares[P]) putArrival(a *arrival[P]) {
	if cost := wire.Cost(a.length); s.bytes+cost <= maxSpareBytes {
		s.bytes += cost
		s.arrivals[arrivalClass(a.length)].Put(a)
	}
}
