package host

import (
	"testing"

	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// holdMany returns the holds on n items of a new queue.
func (c *client) holdMany(n int) (handle uint64, holds []uint64) {
	handle = c.create("q", codec.Settings{MaxItems: n})
	for range n {
		holds = append(holds, c.hold(handle))
	}
	return handle, holds
}

func TestAClientThatHoldsNothingKeepsFewSlotsAndNoOldIDComesBack(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, holds := c.holdMany(keptSlots + 1)
	testenv.NoError(t, c.release(codec.Acknowledged, holds...))
	testenv.Equal(t, "slots", cap(c.holds.slots), 0)
	fresh := c.hold(q)
	testenv.ErrorIs(t, c.release(codec.Acknowledged, holds[0]), codec.ErrNotHeld)
	testenv.NoError(t, c.release(codec.Acknowledged, fresh))
}

func TestABurstOfCallsLeavesFewLongReplies(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q := c.create("q", codec.Settings{})
	for range 4 * codec.KeptReplies {
		c.park(requestOf(codec.OpGet, q, codec.Flagged(true, 1)))
	}
	for range 4 * codec.KeptReplies {
		c.put(q, string(make([]byte, codec.InlineSize)))
	}
	long := 0
	for _, r := range c.requests {
		if cap(r.reply) > codec.InlineSize {
			long++
		}
	}
	testenv.Equal(t, "the long replies that the host keeps", long, codec.KeptReplies-1) // the puts have the first tag
}

func TestADestroyedQueueLeavesNoSpareItems(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, holds := c.holdMany(10)
	testenv.NoError(t, c.release(codec.Acknowledged, holds[:3]...))
	testenv.NoError(t, c.release(codec.Returned, holds[3]))
	c.command(codec.OpDestroy, q)
	testenv.ErrorIs(t, c.release(codec.Acknowledged, holds[4:]...), codec.ErrDestroyed)
	testenv.Equal(t, "spare items", c.host.spares.len, 0)
}

func TestAnEndedHandleIsKeptOnlyWhileItHoldsItems(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, holds := c.holdMany(2)
	c.command(codec.OpDestroy, q)
	testenv.Equal(t, "the ended handles that the host keeps", len(c.orphans), 1)
	testenv.ErrorIs(t, c.release(codec.Acknowledged, holds...), codec.ErrDestroyed)
	testenv.Equal(t, "the ended handles that the host keeps", len(c.orphans), 0)
}

// The host's receiver and a local client both refer to a session after its end.
func TestASessionThatHasEndedKeepsNothing(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, _ := c.holdMany(10)
	c.command(codec.OpKey, 0, c.take(q, 64))
	c.Close()
	testenv.Equal(t, "requests, slots, pools and handles", [4]int{len(c.requests), len(c.holds.slots), len(c.pools), len(c.orphans)}, [4]int{})
}
