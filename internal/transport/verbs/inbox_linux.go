//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
)

// An inbox has what the device has reported of one pair. It has a lock of its own, so that polling for a group never waits for
// a pair that is copying.
type inbox struct {
	receiver *receiver
	waiting  atomic.Int32 // the number of packets
	fresh    atomic.Bool  // news has changed

	mu      sync.Mutex
	packets list.Queue[packet]
	news
	bufferRefused bool // the device would not use a receive buffer

	onBusy func() // unless nil, it is started once there is more than occasional traffic
	seen   int    // packets with data, until then

	armed, rung bool
	eventfd     int           // -1 until the handshake has ended
	wake        chan struct{} // for the waits before and after that is a link's doorbell
}

type news struct {
	retired   uint64 // the latest work request that is known to have ended
	credited  uint32
	hasCredit bool
	failure   error
}

// deliver reports whether the doorbell has to be rung.
func (in *inbox) deliver(c *ibv.Completion) (ring bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	err := in.note(c)
	in.failure = cmp.Or(in.failure, err)
	in.fresh.Store(true)
	ring, in.armed = in.armed, false
	return ring
}

func (in *inbox) note(c *ibv.Completion) (err error) {
	if c.Status != 0 {
		err = c.Status
	}
	if c.ID&receiveBit == 0 {
		if err == nil {
			in.retired = c.ID
		}
		return err
	}
	slot, length := int(c.ID&^(receiveBit|sharedBit)), int(c.Length)
	in.bufferRefused = in.bufferRefused || c.Status == ibv.LocalOperation || c.Status == ibv.LocalProtection
	switch {
	case err != nil || in.failure != nil:
	case length > packetSize: // a write with an immediate value completes a receive too, with its own length
		err = errs.Protocolf("a packet of %d bytes is longer than its buffer", length)
	case length > 0 && in.packets.Len() >= dataSlots:
		err = errs.Protocolf("the peer has sent more packets than it has credit for")
	case length > 0:
		in.credited, in.hasCredit = c.Immediate, true
		in.push(in.receiver.take(slot, length))
		return nil
	default:
		in.credited, in.hasCredit = c.Immediate, true
	}
	in.receiver.repost(slot)
	return err
}

func (in *inbox) push(p packet) {
	*in.packets.Push() = p
	in.waiting.Add(1)
	if in.onBusy == nil {
		return
	}
	in.seen++
	if in.seen > 1 && len(p.rest) == packetSize || in.packets.Len() > firstDataSlots/2 { // the first is the probe
		go in.onBusy()
		in.onBusy = nil
	}
}

// pop returns the oldest packet, of which there is one.
func (in *inbox) pop() (p packet) {
	in.mu.Lock()
	defer in.mu.Unlock()
	p, *in.packets.At(0) = *in.packets.At(0), packet{}
	in.packets.Pop()
	in.waiting.Add(-1)
	return p
}

func (in *inbox) takeNews() (n news, changed bool) {
	if !in.fresh.Load() {
		return n, false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fresh.Store(false)
	return in.news, true
}

func (in *inbox) fail(err error) {
	in.mu.Lock()
	first := in.failure == nil
	in.failure = cmp.Or(in.failure, err)
	in.fresh.Store(true)
	in.mu.Unlock()
	if first {
		in.ring()
	}
}

// setArmed says whether the next completion rings the doorbell.
func (in *inbox) setArmed(armed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.armed = armed
}

// ringIfArmed is for news that does not come from the device.
func (in *inbox) ringIfArmed() {
	in.mu.Lock()
	armed := in.armed
	in.armed = false
	in.mu.Unlock()
	if armed {
		in.ring()
	}
}

func (in *inbox) ring() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.eventfd >= 0 {
		in.rung = true
		sys.SignalEventfd(in.eventfd)
	}
}

// clearDoorbell undoes ring.
func (in *inbox) clearDoorbell() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.rung {
		var count [8]byte
		_, _ = unix.Read(in.eventfd, count[:])
		in.rung = false
	}
}

// setEventfd closes the one before.
func (in *inbox) setEventfd(fd int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.eventfd >= 0 {
		sys.CloseFD(in.eventfd)
	}
	in.eventfd, in.rung = fd, false
}
