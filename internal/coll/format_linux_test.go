package coll_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// A recorder keeps the first message of a collective, and fails.
type recorder struct{ sent []byte }

func (r *recorder) Start(_ context.Context, x coll.Exchange) error {
	r.sent = slices.Clone(x.Send)
	return errors.ErrUnsupported
}

func (*recorder) Finish(context.Context) error { return nil }

// A change to any of these needs a new version of package collective's protocol.
func TestWhatRanksMustHaveInCommonStays(t *testing.T) {
	memory, network := sys.AsBytes(make([]uint64, node.MemorySize(1, 128)/8)), &recorder{}
	c := coll.New(coll.NewLayout([]int{0, 1}), 1, node.New(memory, 0, 1, 128, 0), network, coll.Defaults)
	call := &coll.Call{Kind: coll.Reduce, Type: reduce.Uint16, Op: reduce.Max, Root: 1, Dst: make([]byte, 2), Src: sys.AsBytes([]uint16{0x1234})}
	ErrorIs(t, c.Do(t.Context(), call), errors.ErrUnsupported)
	SameBytes(t, "the first message", network.sent, `03040400 01000000 0200000000000000 0000000000000000
		03040400 01000000 0200000000000000 0000000000000000
		0100000000000000 0100000000000000 3412`)
	Equal(t, "the last kind", coll.Split, 12)
	Equal(t, "the thresholds", coll.Defaults, coll.Thresholds{Short: 8192, Tree: 65536, ShortBlock: 256, Segment: 1 << 20, Share: 2 << 20})
	Equal(t, "the memory of 3 ranks", node.MemorySize(3, node.Capacity), 2753536)
}
