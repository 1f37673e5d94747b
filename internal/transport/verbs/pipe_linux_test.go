//go:build amd64 || arm64

package verbs

import (
	"testing"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
)

// inboxOn returns one whose receiver has so many buffers, and no device.
func inboxOn(t *testing.T, r *receiver, slots int) *inbox {
	NoError(t, r.add(make([]byte, slots*packetSize), 0))
	return &inbox{receiver: r}
}

// A write with an immediate value uses up a receive, which completes with the length of the write.
func TestAPacketLongerThanItsBufferIsRefused(t *testing.T) {
	in := inboxOn(t, new(receiver), recvSlots)
	NoError(t, in.note(&ibv.Completion{ID: receiveBit, Length: packetSize}))
	for _, length := range []uint32{packetSize + 1, 1 << 20} {
		ErrorIs(t, in.note(&ibv.Completion{ID: receiveBit | 1, Length: length}), errs.ErrProtocol)
	}
}

func TestUnreadPacketsHoldAtMostHalfOfTheSharedBuffers(t *testing.T) {
	r := &receiver{shared: true}
	in := inboxOn(t, r, 8)
	for i := range dataSlots {
		slot := min(i, 4) // the first four stay in use
		r.slots[slot].buffer[0] = byte(i)
		NoError(t, in.note(&ibv.Completion{ID: receiveBit | sharedBit | uint64(slot), Length: 1}))
	}
	Equal(t, "the buffers held", r.held, 4)
	ErrorSays(t, in.note(&ibv.Completion{ID: receiveBit | sharedBit | 5, Length: 1}), "more packets than it has credit for")
	for i := range dataSlots {
		p := in.pop()
		Equal(t, "the packet", p.rest[0], byte(i))
		r.release(p)
	}
	Equal(t, "the buffers held afterwards", r.held, 0)
}

func TestPollingDoesNotWaitForABusyPair(t *testing.T) {
	l := newLink(&pair{})
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	NoError(t, Await(t, Go(func() error { l.Collect(); return nil })))
	Equal(t, "what was last known", l.Ready(transport.Writable), true)
}
