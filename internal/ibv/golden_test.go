//go:build linux && (amd64 || arm64)

package ibv

import (
	"encoding/binary"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// Two ends of one build would agree on any order. A device sends these bytes as they lie.
func TestAnImmediateValueIsSentBigEndian(t *testing.T) {
	q := &QueuePair{poster: poster[cSendWR]{links: make([]link[cSendWR], 1)}}
	q.Queue(&Work{Op: SendImmediate, Immediate: 0x01020304})
	SameBytes(t, "the immediate value", binary.NativeEndian.AppendUint32(nil, q.links[0].wr.immediate), "01020304")
}
