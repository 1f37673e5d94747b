package msg

import (
	"cmp"
	"math"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A transfer is the receiving side of a large message. The connection's lock guards it. The endpoint pairs a message with a
// receive by itself, and the connection then starts the pull. Parting the two takes both locks.
//
// A message's bytes never change while it is on offer. So when a pull starts again, pieces of the earlier one that
// are still on their way need no telling apart: any piece that continues what is there is good.
type transfer[P any] struct {
	id      uint64
	byID    list.Node[arrival[P]]
	pulling *receive[P] // the paired receive, once the pull has started
	got     int
	told    ticket         // the latest control frame about it
	quiet   int32          // sweeps for which it has kept a wildcard receive waiting
	pieces  uint32         // the connection's count during those
	key     wire.MemoryKey // from its Offer, until the first pull; its Address is 0 if there is none
}

func (c *Conn[P]) onOffer(tag, length uint64, payload []byte) error {
	options, extents, ok := wire.ReadOptions(payload)
	var key wire.MemoryKey
	if ok && options.Flags&wire.Keyed != 0 && c.conn.NIC != nil {
		key, ok = wire.ReadMemoryKey(extents)
		extents = nil
	}
	limit, cost := cmp.Or(c.ep.cfg.MaxMessage, math.MaxInt), wire.OfferCost(len(extents))
	if !ok || len(payload) == 0 && length <= wire.EagerSize || length > uint64(limit) || cost > c.granted {
		return errUnwelcome(length)
	}
	c.ep.mu.Lock()
	a := c.newArrival(tag, options.Data, int(length), len(extents), cost)
	copy(a.data, extents)
	a.offered, a.lent = true, options.Flags&wire.Lent != 0
	a.transfer = transfer[P]{id: c.announces, key: key}
	a.pushed, a.byID.Value = options.Flags&wire.Pushed != 0, a
	c.announces++
	c.announced.Push(a.id, &a.byID)
	a.wait()
	c.startPulls()
	if a.pushed && a.pulling == nil { // the program may be about to receive it, and its pieces are next
		c.conn.EndTurn()
	}
	c.unlockEndpoint()
	c.granted -= cost
	if c.granted < c.topUpAt {
		c.conn.MarkBacklog()
	}
	return nil
}

// offer returns the large message that a frame is about, or nil if this end is done with it.
func (c *Conn[P]) offer(id uint64) (*arrival[P], error) {
	if id >= c.announces {
		return nil, errs.Protocolf("a frame about message %d, which was never offered", id)
	}
	return c.announced.Get(id), nil
}

func (a *arrival[P]) tell(kind wire.Kind, b uint64) {
	if c := a.conn; c.conn.Writable() {
		a.told = c.control.supersede(a.told, wire.Header{Kind: kind, A: a.id, B: b})
		c.conn.MarkBacklog()
	}
}

// Update implements conn.Messages.
func (c *Conn[P]) Update() {
	for c.updates.pending.Load() { // a message that is given back may be paired again at once
		moving := c.conn.Moving()
		c.ep.mu.Lock()
		c.updates.pending.Store(false)
		if c.starving.In() != nil && (!c.conn.Writable() || c.conn.Blocked()) { // it must not hold up those behind it
			c.queueForBudget(false)
		}
		c.startPulls()
		cancelled, later := c.takeCancelled(moving)
		c.unlockEndpoint()
		if later {
			c.conn.AfterMoves(c.updateAgain)
		} else if cancelled != nil {
			c.cancelPulls(cancelled)
		}
	}
}

// takeCancelled follows startPulls. The messages go back together, so it leaves them all for later if a NIC is reading one.
func (c *Conn[P]) takeCancelled(moving bool) (messages []*arrival[P], later bool) {
	queue := &c.updates.receives
	for r := range queue.All() {
		if moving && r.message.hasReads() {
			return nil, true
		}
	}
	for r := queue.Front(); r != nil; r = queue.Front() {
		queue.Remove(&r.update)
		messages = append(messages, r.message)
	}
	return messages, false
}

func (c *Conn[P]) updateAgain() {
	c.updates.pending.Store(true)
	c.Update()
}

// startPulls applies the updates, except those that cancel a receive. It needs both locks.
func (c *Conn[P]) startPulls() {
	queue := &c.updates.receives
	var cancelled list.List[receive[P]]
	for r := queue.Front(); r != nil; r = queue.Front() {
		queue.Remove(&r.update)
		if r.cancelled != nil {
			cancelled.Push(&r.update)
			continue
		}
		r.message.startPull(r)
	}
	*queue = cancelled
}

func (a *arrival[P]) startPull(r *receive[P]) {
	c := a.conn
	a.pulling, a.got = r, 0
	c.pulls.Push(&r.pull)
	key := a.key
	a.key = wire.MemoryKey{}
	switch {
	case a.wanted() == 0:
		a.advance(a.length, nil)
	case key.Address != 0:
		r.fetch.token = c.newToken(0)
		a.startStretch(key)
	case a.pushed:
	case len(a.data) > 0 && c.conn.Ring != nil:
		c.fetchers.Push(&r.fetch.turn)
		c.conn.MarkBacklog()
	default:
		a.ask()
	}
}

// wanted returns how many bytes the pull is for.
func (a *arrival[P]) wanted() int { return min(a.length, a.pulling.into.length) }

// cancelPulls ends the receives of these messages, which go back to their places.
func (c *Conn[P]) cancelPulls(messages []*arrival[P]) {
	for _, a := range messages {
		a.pause()
	}
	c.ep.mu.Lock()
	defer c.unlockEndpoint()
	var returned []*match.Message[arrival[P]]
	for _, a := range messages {
		r := a.unpair()
		r.finish(notify.Message[P]{}, r.cancelled)
		if !a.claimed {
			returned = append(returned, &a.entry)
		}
	}
	c.ep.restoreMessages(returned)
}

// stopPull has nothing more copied to the receive's buffer. No NIC may still be reading for it.
func (a *arrival[P]) stopPull() {
	if r := a.pulling; r != nil {
		r.stopFetching(a.conn)
		a.conn.pulls.Remove(&r.pull)
		if a.whole {
			a.conn.whole--
		}
		if a.conn.whole > 0 { // they may have waited for this one
			a.conn.conn.MarkBacklog()
		}
		a.pulling, a.whole, a.pushed = nil, false, false
	}
}

func (a *arrival[P]) pause() {
	if a.pulling != nil {
		a.stopPull()
		a.tell(wire.Pause, 0)
	}
}

// unpair follows stopPull, and returns the receive. It needs both locks.
func (a *arrival[P]) unpair() *receive[P] {
	r := a.receive
	a.conn.updates.receives.Remove(&r.update)
	a.receive, r.message = nil, nil
	return r
}

// place returns where n bytes from offset belong, if they continue a pull.
func (a *arrival[P]) place(offset uint64, n int) []byte {
	if a == nil || !a.awaitsPiece() || offset != uint64(a.got) || n > a.length-a.got {
		return nil
	}
	if buf := a.pulling.into.from(a.got); sys.OnHeap(buf) {
		return buf[:min(n, len(buf))]
	}
	return nil
}

func (a *arrival[P]) awaitsPiece() bool {
	return a.pulling != nil && a.pulling.fetch.end == 0 && !a.whole
}

func (c *Conn[P]) onData(id, offset uint64, piece []byte) error {
	a, err := c.offer(id)
	if a == nil {
		return err
	}
	if offset > uint64(a.length) || len(piece) > a.length-int(offset) {
		return errs.Protocolf("%d bytes at offset %d of a message of %d", len(piece), offset, a.length)
	}
	end := int(offset) + len(piece)
	switch {
	case a.pulling == nil:
		a.pushed = false
	case a.awaitsPiece() && int(offset) <= a.got && end > a.got && c.conn.Writable(): // after goodbye the sender could not be told
		a.copyPiece(int(offset), piece)
	}
	return nil
}

// copyPiece takes a piece that continues what has come, and reports whether the pull needs no more.
func (a *arrival[P]) copyPiece(offset int, piece []byte) (last bool) {
	return a.advance(offset+len(piece), a.pulling.into.write(offset, piece))
}

// advance is the rest of copyPiece, after a copy up to an offset.
func (a *arrival[P]) advance(offset int, fault error) (last bool) {
	c := a.conn
	if fault != nil {
		a.afterReads(func() { a.finishPull(fault) })
		return true
	}
	c.pieces++
	a.got = offset
	if a.got < a.wanted() {
		return false
	}
	c.fetchers.Remove(&a.pulling.fetch.turn)
	a.whole, a.pulling.withdrawals = true, 0
	if c.conn.Ring != nil {
		a.pulling.withdrawals = c.conn.Ring.Withdrawals()
	}
	c.whole++
	c.conn.MarkBacklog()
	return true
}
