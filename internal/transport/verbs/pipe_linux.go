//go:build amd64 || arm64

package verbs

import (
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A pair is a framing.Pipe. The immediate value of every packet says how many of the other end's have been read and their
// buffers posted again, which is that end's credit. So no packet ever finds a receiver that is not ready.

const (
	// repostEvery is how many buffers are posted again in one call. It leaves some of those for empty packets posted.
	repostEvery = 4
	// creditEvery is how much credit is worth a packet of its own. So at most two of those are ever on their way.
	creditEvery = dataSlots / 2
	// costEvery is how seldom a post is timed, and maxCost keeps one that was interrupted from counting for much.
	costEvery, maxCost = 8, 200 * time.Microsecond
)

// outgoing counts packets with data.
type outgoing struct {
	buffers  []byte
	sent     uint32
	freed    uint32 // whose buffer this end's device is done with
	credited uint32 // whose buffer at the other end is posted again

	// cost is how long posting one packet takes, lately: well under a microsecond for hardware, and far more for a device in
	// software, which sends it there and then.
	cost time.Duration
}

func (o *outgoing) room() int { return dataSlots - int(max(o.sent-o.freed, o.sent-o.credited)) }

type incoming struct {
	buffers []byte
	packets list.Queue[packet]

	unposted           int    // buffers in the chain of receives
	read, posted, told uint32 // packets with data
}

type packet struct {
	slot int
	rest []byte
}

func (p *pair) onPacket(slot, length int, credited uint32) error {
	if length > packetSize { // a write with an immediate value completes a receive too, with its own length
		return errs.Protocolf("a packet of %d bytes is longer than its buffer", length)
	}
	if credited-p.out.credited > p.out.sent-p.out.credited {
		return errs.Protocolf("the peer gives credit for packets that were never sent")
	}
	if p.out.credited = credited; length == 0 {
		p.repost(slot)
	} else {
		*p.in.packets.Push() = packet{slot, p.in.buffers[slot*packetSize:][:length]}
	}
	return nil
}

func (p *pair) repost(slot int) {
	if p.err == nil {
		p.qp.QueueRecv(receiveBit|uint64(slot), p.in.buffers[slot*packetSize:][:packetSize], p.region.LocalKey)
		p.in.unposted++
	}
}

func (p *pair) postReceives() error {
	p.in.unposted, p.in.posted = 0, p.in.read
	return p.qp.PostRecvs()
}

// replenish posts buffers and sends credit, if enough of either has gathered.
func (p *pair) replenish() (err error) {
	if p.in.unposted >= repostEvery {
		err = p.postReceives()
	}
	if err == nil && p.in.posted-p.in.told >= creditEvery {
		p.sendEmpty()
		p.post()
	}
	return err
}

// sendEmpty does nothing if it could take the place of other work. A completion is then due, after which it is tried again.
func (p *pair) sendEmpty() {
	q, others := &p.work, int(p.out.sent-p.out.freed)+p.moves.queue.Len()-p.moves.ended
	if int(q.queued-q.retired)-others < sendDepth-dataSlots-maxMoves {
		p.send(nil, forNothing)
	}
}

func (p *pair) send(data []byte, why purpose) {
	p.in.told = p.in.posted
	p.work.add(ibv.Work{Op: ibv.SendImmediate, Local: data, LocalKey: p.region.LocalKey, Immediate: p.in.told}, why)
}

// Write implements framing.Pipe.
func (p *pair) Write(first, second []byte) (n int, full bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := len(first) + len(second)
	if p.out.room()*packetSize < total {
		p.harvest()
	}
	for ; n < total && p.out.room() > 0 && p.err == nil; p.out.sent++ {
		buf := p.out.buffers[p.out.sent%dataSlots*packetSize:][:packetSize]
		a := copy(buf, first)
		b := copy(buf[a:], second)
		first, second, n = first[a:], second[b:], n+a+b
		p.send(buf[:a+b], forPacket)
	}
	if len(p.work.chain) == 1 && p.out.sent%costEvery == 1 {
		start := time.Now()
		p.post()
		p.out.cost = min((p.out.cost+time.Since(start))/2, maxCost)
	}
	p.post()
	return n, n < total && p.err == nil, p.err
}

// Read implements framing.Pipe.
func (p *pair) Read(first, second []byte) (n int, more bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in := &p.in
	if in.packets.Len() == 0 {
		p.harvest()
	}
	for _, buf := range [...][]byte{first, second} {
		for len(buf) > 0 && in.packets.Len() > 0 {
			next := in.packets.At(0)
			copied := copy(buf, next.rest)
			if buf, next.rest, n = buf[copied:], next.rest[copied:], n+copied; len(next.rest) == 0 {
				p.repost(next.slot)
				in.packets.Pop()
				in.read++
			}
		}
	}
	if p.err == nil {
		p.fail(p.replenish())
	}
	if n == 0 && in.packets.Len() == 0 {
		return 0, false, p.err
	}
	return n, in.packets.Len() > 0 || p.err != nil, nil
}

// Settle implements framing.Pipe.
func (p *pair) Settle(bool) (done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.arrived() || p.err != nil
}

// Writable implements framing.Pipe.
func (p *pair) Writable() bool { return true }

// Configure implements framing.Pipe. The buffers have one size.
func (p *pair) Configure(transport.Options) {}

// PieceSize implements framing.Pipe.
func (p *pair) PieceSize() int { return wire.MaxPayload }

// Trim implements framing.Pipe.
func (p *pair) Trim() {}

// Descriptor implements framing.Pipe.
func (p *pair) Descriptor() int { return p.doorbell }

// Close implements framing.Pipe. The rest waits for the device.
func (p *pair) Close() error {
	p.closed.Store(true)
	go func() {
		p.linger()
		p.free()
	}()
	return nil
}
