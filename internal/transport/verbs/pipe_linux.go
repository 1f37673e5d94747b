//go:build amd64 || arm64

package verbs

import (
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A pair is a framing.Pipe. The immediate value of every packet says how many of the other end's have been read and their
// buffers posted again, which is that end's credit. So no packet finds a receiver that is not ready, unless that has more busy peers than shared buffers.
// A pair that starts with fewer than dataSlots buffers starts that count below 0.

const (
	// repostEvery is how many buffers are posted again in one call.
	repostEvery = 4
	// costEvery is how seldom a post is timed, and maxCost keeps one that was interrupted from counting for much.
	costEvery, maxCost = 8, 200 * time.Microsecond
)

// outgoing counts packets with data.
type outgoing struct {
	sent     uint32
	freed    uint32 // whose buffer this end's device is done with
	credited uint32 // whose buffer at the other end is posted again
	polls    uint32 // those of the group, at the last write

	// cost is how long posting one packet takes, lately: well under a microsecond for hardware, and far more for a device in
	// software, which sends it there and then.
	cost time.Duration
}

func (o *outgoing) room() int { return dataSlots - int(max(o.sent-o.freed, o.sent-o.credited)) }

func (o *outgoing) takeCredit(credited uint32) error {
	if credited-o.credited > o.sent-o.credited {
		return errs.Protocolf("the peer gives credit for packets that were never sent")
	}
	o.credited = credited
	return nil
}

type incoming struct {
	current packet // that is partly read, if its rest is not empty
	skip    bool   // the next packet is the handshake's full probe

	slots              int    // its receive buffers, or its share of them
	read, posted, told uint32 // packets with data
}

// limit returns how many packets the other end may have unread.
func (in *incoming) limit() uint32 {
	if in.slots < recvSlots {
		return firstDataSlots
	}
	return dataSlots
}

// creditEvery is how much credit is worth a packet of its own. So at most two of those are ever on their way.
func (in *incoming) creditEvery() uint32 { return in.limit() / 2 }

// replenish posts buffers and sends credit, if enough of either has gathered.
func (p *pair) replenish() {
	in := &p.in
	if p.cause != nil {
		return
	}
	if in.read-in.posted >= repostEvery {
		in.posted = in.read
		p.fail(p.inbox.receiver.flush())
	}
	if in.posted-in.told >= in.creditEvery() {
		p.sendEmpty()
		p.post()
	}
}

// sendEmpty does nothing if it could take the place of other work. A completion is then due, after which it is tried again.
func (p *pair) sendEmpty() {
	if p.work.empties < maxEmpties {
		p.work.empties++
		p.send(nil, task{purpose: forNothing})
	}
}

func (p *pair) send(data []byte, t task) {
	p.in.told = p.in.posted
	w := ibv.Work{Op: ibv.SendImmediate, Local: data, Immediate: p.in.told}
	if t.span.ring != nil {
		w.LocalKey = t.span.ring.key
	}
	p.work.add(w, t)
}

// hasRoom reports whether a packet of any length can be sent.
func (p *pair) hasRoom() bool { return !p.ringIsFull() && p.out.room() > 0 && p.cause == nil }

func (p *pair) ringIsFull() bool {
	_, fits := p.buffers.current.packets.start(packetSize)
	return !fits
}

// Write implements framing.Pipe. It polls for room only if nobody has polled since the last write.
func (p *pair) Write(first, second []byte) (n int, full bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := len(first) + len(second)
	p.collect()
	if (!p.hasRoom() || p.out.room()*packetSize < total) && p.out.polls == p.group.polls.Load() {
		p.poll()
	}
	p.out.polls, p.buffers.used = p.group.polls.Load(), true
	for ; n < total && p.hasRoom(); p.out.sent++ {
		buf, span := p.buffers.current.packets.take(min(total-n, packetSize))
		a := copy(buf, first)
		b := copy(buf[a:], second)
		first, second, n = first[a:], second[b:], n+a+b
		p.send(buf, task{purpose: forPacket, span: span})
	}
	if n > 0 && p.ringIsFull() { // only a completion frees it
		p.work.awaited = true
		p.grow()
	}
	p.postTimed()
	return n, n < total && p.err == nil, p.err
}

func (p *pair) postTimed() {
	if len(p.work.chain) == 1 && p.out.sent%costEvery == 1 {
		start := time.Now()
		p.post()
		p.out.cost = min((p.out.cost+time.Since(start))/2, maxCost)
	}
	p.post()
}

func (p *pair) hasPackets() bool { return len(p.in.current.rest) > 0 || p.inbox.waiting.Load() > 0 }

// nextPacket makes the current one not empty. It follows hasPackets.
func (p *pair) nextPacket() {
	if len(p.in.current.rest) == 0 {
		p.in.current = p.inbox.pop()
	}
}

func (p *pair) endPacket() {
	p.inbox.receiver.release(p.in.current)
	p.in.current = packet{}
	p.in.read++
}

// Read implements framing.Pipe.
func (p *pair) Read(first, second []byte) (n int, more bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.hasPackets() {
		p.poll()
	}
	n = p.copyPackets(first)
	if n == len(first) { // more can come at any moment, and must not leave a gap
		n += p.copyPackets(second)
	}
	p.replenish()
	if n == 0 && !p.hasPackets() {
		return 0, false, p.err
	}
	return n, p.hasPackets() || p.err != nil, nil
}

func (p *pair) copyPackets(buf []byte) (n int) {
	for in := &p.in; n < len(buf) && p.hasPackets(); {
		p.nextPacket()
		if in.skip {
			in.skip, in.current.rest = false, nil
		}
		copied := copy(buf[n:], in.current.rest)
		in.current.rest, n = in.current.rest[copied:], n+copied
		if len(in.current.rest) == 0 {
			p.endPacket()
		}
	}
	return n
}

// Settle implements framing.Pipe.
func (p *pair) Settle(bool) (done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.arrived() || p.cause != nil
}

// Writable implements framing.Pipe.
func (p *pair) Writable() bool { return true }

// Configure implements framing.Pipe. The buffers have their own sizes.
func (p *pair) Configure(transport.Options) {}

// PieceSize implements framing.Pipe.
func (p *pair) PieceSize() int { return wire.MaxPayload }

// Trim implements framing.Pipe. It is called too often for memory that has to be registered again, which Link.Trim sees to.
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
