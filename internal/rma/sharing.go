package rma

import (
	"slices"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// sharing is what a link knows of the regions that both ends map, so that a message can name its bytes there. A region is
// named by its secret, and only to a peer that has attached it.
type sharing[P any] struct {
	attached map[*Region[P]]int           // the allocated regions of this end, with the number of the peer's slots that hold each
	mapped   map[wire.Secret][]*Remote[P] // those of the peer

	pools     []*Pool[P]
	peerPools map[wire.Secret]*Remote[P]
}

func (l *Link[P]) startSharing() *sharing[P] {
	if l.sharing == nil {
		l.sharing = &sharing[P]{attached: map[*Region[P]]int{}, mapped: map[wire.Secret][]*Remote[P]{}, peerPools: map[wire.Secret]*Remote[P]{}}
	}
	return l.sharing
}

// endSharing lets go of the peer's pools. This end's own stay until the program has put their buffers back.
func (l *Link[P]) endSharing() {
	if s := l.sharing; s != nil {
		for _, r := range s.peerPools {
			r.closeLocked()
		}
		clear(s.peerPools)
		clear(s.attached)
	}
}

// setSlot puts r, which is in use, in one of the peer's slots.
func (l *Link[P]) setSlot(slot uint16, r *Region[P]) {
	if short := int(slot) + 1 - len(l.attached); short > 0 {
		l.attached = append(l.attached, make([]*Region[P], short)...)
	}
	if s, old := l.sharing, l.attached[slot]; s != nil && s.attached[old] > 1 {
		s.attached[old]--
	} else if s != nil {
		delete(s.attached, old)
	}
	l.attached[slot] = r
	if l.ring != nil && r.memfd >= 0 && l.mappable(r) {
		l.startSharing().attached[r]++
	}
}

// Locate implements conn.Mapped.
func (l *Link[P]) Locate(buf []byte) (wire.Place, bool) {
	if l.sharing == nil || sys.OnHeap(buf) {
		return wire.Place{}, false
	}
	t := l.ep.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.around(buf)
	if r == nil || l.sharing.attached[r] == 0 {
		return wire.Place{}, false
	}
	return wire.Place{Region: r.secret, Offset: uint64(sys.Address(buf) - sys.Address(r.bufs[0]))}, true
}

func (r *Remote[P]) share() {
	if s := r.link.startSharing(); r.mapping.contents == nil {
		s.mapped[r.secret] = append(s.mapped[r.secret], r)
	}
}

func (r *Remote[P]) unshare() {
	s := r.link.sharing
	s.mapped[r.secret] = slices.DeleteFunc(s.mapped[r.secret], func(other *Remote[P]) bool { return other == r })
	if len(s.mapped[r.secret]) == 0 {
		delete(s.mapped, r.secret)
	}
}

// Resolve implements conn.Mapped.
func (l *Link[P]) Resolve(p wire.Place, n uint64) conn.Mapping {
	if l.sharing == nil {
		return conn.Mapping{}
	}
	remotes := l.sharing.mapped[p.Region]
	if len(remotes) == 0 {
		return conn.Mapping{}
	}
	m := remotes[0].mapping
	if !within(p.Offset, n, uint64(len(m.bytes))) || m.closed.Load() != 0 {
		return conn.Mapping{}
	}
	return conn.Mapping{Bytes: m.bytes[p.Offset:][:n], File: m.file, Closed: m.closed}
}
