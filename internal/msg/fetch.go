package msg

import (
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Where it can, the receiver fetches a large message itself, from the sender's buffer. Messages take turns at that, and one that
// cannot be fetched comes in pieces as on any link.
//
// On a ring, the Offer's extents say where the bytes are, and the processor copies them. The sender takes no part.
//
// On a NIC the device reads them, a stretch at a time, by keys that expose.go explains. The first may come with the Offer. Any other
// comes in a Source, in answer to a Pull. While it reads one stretch, the receiver asks for the next by a PullAhead. The B of either is
// the offset of the stretch plus a serial number, and its Source has the same. So a receiver never uses an earlier key, which would
// break the link.
const stretch = 8 << 20

// fetching is a receive's part of that.
type fetching[P any] struct {
	token      uint64 // of the stretch that is being read or awaited
	source     wire.MemoryKey
	asked, end int // of the stretch, once its key has come; or else 0
	turn       list.Link[receive[P]]
	withdrawn  bool // and its reads have yet to end

	nextToken uint64         // of its PullAhead, or 0
	nextKey   wire.MemoryKey // its Address is 0 until that is answered
}

func (c *Conn[P]) newToken(offset int) uint64 {
	c.fetches = c.fetches%(stretch-1) + 1
	return uint64(offset) + c.fetches
}

// ask sends a Pull for what follows the bytes that have come.
func (a *arrival[P]) ask() {
	c, f := a.conn, &a.pulling.fetch
	f.token, f.asked, f.end = 0, 0, 0
	if c.conn.NIC != nil && a.length > wire.EagerSize {
		f.token = c.newToken(a.got)
	}
	a.tell(wire.Pull, f.token)
}

func (c *Conn[P]) onSource(id, token uint64, payload []byte) error {
	a, err := c.offer(id)
	key, ok := wire.ReadMemoryKey(payload)
	if c.conn.NIC == nil || !ok && (len(payload) > 0 || !c.conn.Has(wire.EarlyKeys)) {
		return errs.Protocolf("a message cannot be fetched by a key of %d bytes on this link", len(payload))
	}
	if a == nil || a.pulling == nil || token == 0 || a.whole {
		return err
	}
	switch f := &a.pulling.fetch; {
	case token == f.nextToken && ok:
		f.nextKey = key
	case token == f.nextToken:
		f.nextToken = 0
	case token != f.token || f.end != 0:
	case ok:
		a.startStretch(key)
	default:
		a.ask()
	}
	return nil
}

// startStretch starts reading the one that the token names.
func (a *arrival[P]) startStretch(key wire.MemoryKey) {
	c, f := a.conn, &a.pulling.fetch
	a.got, a.quiet = int(f.token&^(stretch-1)), 0
	f.source, f.asked, f.end = key, a.got, min(a.got+stretch, a.wanted())
	c.fetchers.Push(&f.turn)
	c.conn.MarkBacklog()
	if f.end < a.wanted() && c.conn.Has(wire.EarlyKeys) {
		f.nextToken = c.newToken(f.end)
		a.tell(wire.PullAhead, f.nextToken)
	}
}

// nextStretch follows the last read of one.
func (a *arrival[P]) nextStretch() {
	f := &a.pulling.fetch
	key := f.nextKey
	f.token, f.asked, f.end, f.nextToken, f.nextKey = f.nextToken, 0, 0, 0, wire.MemoryKey{}
	if f.token == 0 {
		a.ask()
	} else if key.Address != 0 {
		a.startStretch(key)
	}
}

// fetch moves the next bytes of each message in turn, until the NIC has no room or about limit bytes are copied.
func (c *Conn[P]) fetch(limit int) (status progress.Status) {
	if limit < 0 { // it needs no room in the link
		limit = copyStep
	}
	for r := c.fetchers.Front(); r != nil; r = c.fetchers.Front() {
		switch {
		case limit <= 0: // a NIC too waits for a turn, which first reads any Withdraw that has outlived its key
			return status | progress.More
		case c.conn.NIC != nil:
			if !c.startRead(r) { // the end of a read brings the next call
				return status
			}
		default:
			limit -= r.message.copyExtent()
		}
		status |= progress.Worked
	}
	return status
}

// startRead reports whether the NIC had room.
func (c *Conn[P]) startRead(r *receive[P]) bool {
	f, m := &r.fetch, &c.move
	if f.nextToken != 0 && f.asked%stretch == 0 {
		c.conn.Flush() // or the PullAhead would leave behind the reads
	}
	local := r.into.from(f.asked)
	*m = transport.Move{Remote: f.source, Local: local[:min(len(local), f.end-f.asked)], Echo: wire.Header{Kind: wire.Data, A: r.message.id, B: f.token}}
	m.Within = c.conn.Order().WindowOf(m.Local)
	n, _ := c.conn.NIC.Move(m) // only a write touches the buffer at once
	*m = (transport.Move{})
	f.source.Address += uint64(n)
	f.asked += n
	if f.asked == f.end {
		c.fetchers.Remove(&f.turn)
	} else if n > 0 {
		c.fetchers.Rotate()
	}
	return n > 0
}

// Processors take a long copy around their caches, which pays only for a message that would not have fitted in them.
const (
	copyStep, uncachedStep = 256 << 10, 2 << 20
	largestCached          = 8 << 20
)

// copyExtent copies the next bytes of a message that is first among the fetchers, and returns their number.
func (a *arrival[P]) copyExtent() int {
	c, before, step := a.conn, a.got, copyStep
	if a.length > largestCached {
		step = uncachedStep
	}
	extent := wire.ExtentFrom(a.data, uint64(a.got))
	n := min(extent.Length, uint64(min(step, a.wanted()-a.got)))
	source := conn.Mapping{Bytes: extent.Inline}
	if extent.Inline == nil {
		source = c.conn.Mapped().Resolve(extent.Place, n)
	}
	if len(source.Bytes) == 0 {
		a.pullInstead()
		return 0
	}
	fault := a.pulling.into.write(a.got, source.Bytes[:n])
	if sys.Barrier(); source.Closed != nil && source.Closed.Load() != 0 { // the sender decides what becomes of it
		a.pullInstead()
	} else if !a.advance(a.got+int(n), fault) && a.got/quantum != before/quantum {
		c.fetchers.Rotate()
	}
	return int(n)
}

func (a *arrival[P]) pullInstead() {
	a.conn.fetchers.Remove(&a.pulling.fetch.turn)
	a.got = 0
	a.ask()
}

func (c *Conn[P]) onFetched(id, token uint64, piece []byte) {
	a := c.announced.Get(id)
	if a == nil || a.pulling == nil || a.pulling.fetch.token != token || !c.conn.Writable() {
		return
	}
	end := a.pulling.fetch.end
	if !a.copyPiece(a.got, piece) && a.got == end {
		a.nextStretch()
	}
}

// hasReads reports whether a NIC has been asked for bytes that have not come. It may then be using the receive's buffer and the
// sender's key, so the pull can be stopped only in a call of AfterMoves.
func (a *arrival[P]) hasReads() bool { return a.pulling != nil && a.pulling.fetch.asked > a.got }

// haltReads has no more begin, and the rest passed over.
func (a *arrival[P]) haltReads() {
	f := &a.pulling.fetch
	a.conn.fetchers.Remove(&f.turn)
	f.token, f.nextToken = 0, 0
}

// afterReads calls stop once the pull can be stopped, unless something else has stopped it by then.
func (a *arrival[P]) afterReads(stop func()) {
	if !a.hasReads() {
		stop()
		return
	}
	c, id := a.conn, a.id
	a.haltReads()
	c.conn.AfterMoves(func() {
		if c.announced.Get(id) == a && a.hasReads() {
			stop()
		}
	})
}

func (r *receive[P]) stopFetching(c *Conn[P]) {
	c.fetchers.Remove(&r.fetch.turn)
	r.fetch = fetching[P]{turn: r.fetch.turn}
}
