package rma

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A pin is a region's memory, exposed to the NIC of one link: for the peer, which has attached it, or for this end's own
// moves and messages. Exposing takes long, so it is done without the lock. Where it fails, frames and copies do the work.
type pin[P any] struct {
	link    *Link[P]
	holders []*Region[P] // the region, and those around it
	id      uint64       // by which the peer knows it; 0 for one that is this end's own
	window  transport.Window

	exposing bool
	granted  bool // the peer has the key
	revoked  bool
	dropped  bool
	gone     chan struct{} // closed when no device can reach the memory through it
}

// pins is those of one link.
type pins[P any] struct {
	lent    map[uint64]*pin[P]
	own     map[*Region[P]]*pin[P]
	lastPin uint64
}

// maxPins bounds what one peer can take of a device's table of registrations.
const maxPins = 1024

// newPin needs the table's lock.
func (l *Link[P]) newPin(r *Region[P], a transport.Exposure) *pin[P] {
	p := &pin[P]{link: l, exposing: true, gone: make(chan struct{})}
	for holder := r; holder != nil; holder = holder.parent {
		if holder.pins == nil {
			holder.pins = map[*pin[P]]struct{}{}
		}
		holder.pins[p], p.holders = struct{}{}, append(p.holders, holder)
	}
	go p.expose(l.nic, r.bufs[0], a)
	return p
}

func (p *pin[P]) expose(nic transport.NIC, mem []byte, a transport.Exposure) {
	window, err := nic.Expose(mem, a)
	l := p.link
	l.conn.Lock()
	defer l.conn.Unlock()
	p.window, p.exposing = window, false
	if p.dropped {
		go p.retire()
	} else if err != nil {
		l.ep.cfg.OnUnpinned(l.peer, err)
	}
	if l.link != nil && p.id != 0 {
		l.transmitLater() // the answer to an Attach has waited for it
	}
}

// drop needs every device to be done with the memory, or the link to be past caring.
func (p *pin[P]) drop() {
	if p.dropped {
		return
	}
	p.dropped = true
	if p.id != 0 {
		delete(p.link.lent, p.id)
	} else {
		delete(p.link.own, p.holders[0])
	}
	if !p.exposing {
		go p.retire()
	}
}

func (p *pin[P]) retire() {
	if p.window != nil {
		p.window.Close()
	}
	t := p.link.ep.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, holder := range p.holders {
		delete(holder.pins, p)
	}
	close(p.gone)
}

func (l *Link[P]) dropPins() {
	for _, p := range slices.AppendSeq(slices.Collect(maps.Values(l.lent)), maps.Values(l.own)) {
		p.drop()
	}
}

// lend starts exposing r to the peer, or returns nil if that would let it do more than frames do, or do it uncounted.
func (l *Link[P]) lend(r *Region[P]) *pin[P] {
	var a transport.Exposure
	if allowed := r.access.allows() & l.inbound; allowed&caps.Get != 0 {
		a = transport.PeerReads
	}
	if r.access.allows()&l.inbound&caps.Put != 0 {
		a |= transport.PeerWrites
	}
	if l.nic == nil || !l.ep.cfg.Mapping || a == 0 || len(r.bufs) != 1 || len(l.lent) >= maxPins {
		return nil
	}
	for holder := r; holder != nil; holder = holder.parent {
		if holder.reads != nil || holder.writes != nil {
			return nil
		}
	}
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	p := l.newPin(r, a)
	for _, holder := range p.holders {
		holder.shared.Store(true)
	}
	l.lastPin++
	p.id, l.lent[l.lastPin] = l.lastPin, p
	return p
}

// grant returns what the answer to the Attach carries, once the pin is no longer being exposed.
func (p *pin[P]) grant(payload []byte) []byte {
	if p.dropped || p.window == nil {
		p.drop()
		return payload
	}
	return wire.Grant{ID: p.id, MemoryKey: p.window.Key()}.Append(payload)
}

// WindowOf implements transport.Windows, for memory that lies in a region. The first call for a region only starts exposing it.
func (l *Link[P]) WindowOf(buf []byte) transport.Window {
	t := l.ep.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.around(buf)
	if r == nil {
		return nil
	}
	if p := l.own[r]; p != nil {
		return p.window
	}
	if len(l.own) < maxPins {
		l.own[r] = l.newPin(r, transport.OwnUse)
	}
	return nil
}

// recall follows the revoking of the pin's region. It takes the connection's lock.
func (p *pin[P]) recall() {
	l := p.link
	l.conn.Lock()
	defer l.conn.Unlock()
	switch {
	case p.dropped || p.revoked:
	case p.granted:
		p.revoked = true
		l.sendKeyFrame(wire.Header{Kind: wire.Revoke, A: p.id})
	case p.id == 0:
		l.conn.AfterMoves(p.drop)
	default:
		p.drop()
	}
}

var errKeyNotReleased = errors.New("it has not let go of a region that was closed")

// awaitPins fails the links of the peers that have not let go in time. It needs no lock.
func (t *Table[P]) awaitPins(pins []*pin[P]) {
	deadline := time.Now().Add(t.linger)
	for _, p := range pins {
		select {
		case <-p.gone:
			continue
		case <-time.After(time.Until(deadline)):
		}
		p.failLink()
		<-p.gone
	}
}

// failLink takes the connection's lock. The end of the link drops its pins.
func (p *pin[P]) failLink() {
	p.link.conn.Lock()
	defer p.link.conn.Unlock()
	if !p.dropped && p.granted { // the device's own moves have another limit
		p.link.nic.Fail(errKeyNotReleased)
	}
}
