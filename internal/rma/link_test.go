package rma

import (
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestAnAtomicOfALaterBuildIsRefusedWhateverItsOperands(t *testing.T) {
	for operands := range 3 {
		var l Link[int]
		h := wire.Header{Kind: wire.Atomic, A: wire.Request{Op: 200, Length: 8}.Pack()}
		NoError(t, l.Receive(h, make([]byte, wire.AtomicPrefix+8*operands)))
		Equal(t, "the answer", l.answers.At(0).kind, wire.Fail)
		Equal(t, "its fault", wire.Fault(l.answers.At(0).value), wire.Unsupported)
	}
}
