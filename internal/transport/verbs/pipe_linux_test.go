//go:build amd64 || arm64

package verbs

import (
	"testing"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	. "github.com/weft/weft/internal/testenv"
)

// A write with an immediate value uses up a receive, which completes with the length of the write.
func TestAPacketLongerThanItsBufferIsRefused(t *testing.T) {
	p := &pair{in: incoming{buffers: make([]byte, recvSlots*packetSize)}}
	NoError(t, p.complete(&ibv.Completion{ID: receiveBit, Length: packetSize}))
	for _, length := range []uint32{packetSize + 1, 1 << 20} {
		ErrorIs(t, p.complete(&ibv.Completion{ID: receiveBit | 1, Length: length}), errs.ErrProtocol)
	}
}
