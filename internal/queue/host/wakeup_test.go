package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// A scriptedClient makes random requests.
type scriptedClient struct {
	*client
	t    *rapid.T
	sent [][]byte // by tag, from 1
}

const scriptedHandles = 6 // two for each of three queues

func newScriptedClient(t *rapid.T, h *Host) *scriptedClient {
	c := &scriptedClient{client: connect(h), t: t}
	s := codec.Settings{MaxItems: 4, MaxBytes: 6 * alignment, PoolBytes: 8 * alignment, MaxHold: time.Hour}
	for i := range scriptedHandles / 2 {
		s.WhenFull = []codec.FullPolicy{codec.Block, codec.Overwrite}[c.draw("policy", 1)]
		s.SharePoolID, s.PoolBytes = c.create(fmt.Sprint(i), s), 0
		s.MaxDeliveries = c.draw("deliveries", 2)
		s.DeadLetterID = s.SharePoolID * uint64(min(s.MaxDeliveries, 1))
		testenv.Must(c.attach(fmt.Sprint(i)))
	}
	return c
}

func (c *scriptedClient) send(request []byte) {
	c.sent = append(c.sent, request)
	c.client.send(uint64(len(c.sent)), request)
}

func (c *scriptedClient) draw(what string, most int) int {
	return rapid.IntRange(0, most).Draw(c.t, what)
}

// anyHold returns the ID of an item or of a buffer that the client holds, or 0.
func (c *scriptedClient) anyHold(item bool) uint64 {
	ids := []uint64{0}
	for i, h := range c.holds.slots {
		if item && h.owner != nil || !item && h.block != nil {
			ids = append(ids, uint64(h.serial)<<32|uint64(i+1))
		}
	}
	return ids[len(ids)-1-c.draw("hold", len(ids)-1)]
}

func (c *scriptedClient) anyPut(handle uint64, size int) []byte {
	acks := c.anyHold(true) * uint64(c.draw("replace", 1))
	if buffer := c.anyHold(false); buffer != 0 {
		return pooledPut(handle, acks, buffer, min(size, c.holds.find(buffer).block.size))
	}
	return inlinePut(handle, acks, make([]byte, size))
}

// step takes its choices from a list in which each comes as often as it should happen.
func (c *scriptedClient) step(choices string) {
	handle, size := uint64(1+c.draw("handle", scriptedHandles-1)), (1+c.draw("size", 3))*alignment
	switch choices[c.draw("step", len(choices)-1)] {
	case 'p':
		c.send(c.anyPut(handle, size))
	case 't':
		c.send(requestOf(codec.OpTake, handle, codec.Flagged(true, size), uint64(c.draw("for a put", 1))))
	case 'g':
		c.send(requestOf(codec.OpGet, handle, codec.Flagged(true, 1)))
	case 'r':
		c.send(requestOf(codec.OpRelease, uint64(1+c.draw("verdict", 1)), c.anyHold(c.draw("item", 1) == 0)))
	case 'w':
		c.send(requestOf(codec.OpAwaitItem+codec.Op(c.draw("event", 1)), handle, codec.Flagged(c.draw("buffer", 1) == 0, size)))
	case 'x':
		c.client.send(uint64(1+c.draw("tag", len(c.sent))), codec.CancelRequest)
	case 'k':
		if h := c.handles[handle]; h != nil {
			h.queue.elapse(time.Hour)
		}
	case 'v':
		c.send(evictRequest(handle, c.id))
	case 'b':
		c.send(requestOf(codec.OpBind+codec.Op(c.draw("unbind", 1)), handle, uint64(1+c.draw("end", scriptedHandles-1))))
	case 'e':
		c.send(requestOf([]codec.Op{codec.OpCloseWrite, codec.OpCloseWrite, codec.OpDetach, codec.OpDestroy}[c.draw("end", 3)], handle))
	}
}

// expectNoneCanGoOn tries every parked request, as a host that paid no heed to cost would after each change.
func (c *scriptedClient) expectNoneCanGoOn() {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	for i, request := range c.sent {
		r := c.requests[i]
		// A buffer is of no use to a put that has to wait anyway.
		if r.line == nil || codec.Op(request[0]) == codec.OpTake && r.line == &r.queue.putters && !r.mayPut(requestedSize(request), nil) {
			continue
		}
		// A script may release what its own waiting put names, and that put hears of it only in its turn.
		if r.try() && !errors.Is(codec.DecodeOutcome(uint16(r.reply[0]), nil), codec.ErrNotHeld) {
			c.t.Fatalf("the request %x was parked, though it could be answered with %x", request, r.reply)
		}
		c.host.settle()
	}
}

func requestedSize(request []byte) int {
	return int(binary.LittleEndian.Uint64(request[codec.RequestStart:]) >> 1)
}

func TestNoRequestStaysParkedThatCouldBeAnswered(t *testing.T) {
	domain := openDomain(t)
	rapid.Check(t, func(t *rapid.T) {
		host := testenv.Must(New(domain, Config{}))
		defer func() { _ = host.Close() }()
		c := newScriptedClient(t, host)
		for _, choices := range []string{"ppttgrwx", "pppttggrrwwxbk", "ggggrrrrwwwwxxeekv"} {
			for range 50 {
				c.step(choices)
				c.expectNoneCanGoOn()
			}
		}
	})
}
