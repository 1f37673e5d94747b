// Package rma is remote memory: the regions that a domain exposes, and Get, Put and atomics on those of its
// peers, through a mapping or by frames. P is the handle by which the caller knows a peer.
//
// All state is guarded by the engine's lock, which the exported methods take themselves, except those that a
// Link has for its carrier. The mapped path takes no lock.
package rma

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"time"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// Access is the rights that a key gives. The values are those on the wire.
type Access uint8

// The rights.
const (
	Read Access = 1 << iota
	Write
)

// allows returns what the rights let a peer do.
func (a Access) allows() (m caps.Mask) {
	if a&Read != 0 {
		m |= caps.Get | caps.Fetch
	}
	if a&Write != 0 {
		m |= caps.Put | caps.Update
	}
	return m
}

// A Table is the open regions of one domain.
type Table[P any] struct {
	hub     *notify.Hub[P]
	regions map[wire.Secret]*Region[P] // nil once closed
	linger  time.Duration              // how long a peer has to give back the key of a region

	indexed   bool
	byAddress []*Region[P]
}

// NewTable returns an empty table, for a domain that can have NICs or cannot.
func NewTable[P any](hub *notify.Hub[P], linger time.Duration, withNICs bool) *Table[P] {
	return &Table[P]{hub: hub, regions: map[wire.Secret]*Region[P]{}, linger: linger, indexed: withNICs}
}

// A Region is memory that peers with its key can reach.
type Region[P any] struct {
	table  *Table[P]
	secret wire.Secret
	access Access
	size   int

	memory
	open    bool
	faulted bool // the owner has been told so

	// Of an allocated region, while it is open.
	mapping *mapping // its windows have it too
	file    int      // the descriptor for peers, or -1

	shared bool                 // a peer has had the file, or a key for its NIC
	pins   map[*pin[P]]struct{} // its windows' too

	parent  *Region[P]
	windows list.List[Region[P]]
	sibling list.Link[Region[P]]

	reads, writes *notify.Counter[P]
}

var errRegionClosed = fmt.Errorf("weft: the region is closed: %w", net.ErrClosed)

// Alloc makes r a region of size new bytes.
func (t *Table[P]) Alloc(r *Region[P], size int, a Access) error {
	if uint64(size) > maxSize {
		return fmt.Errorf("%w: a region cannot have %d bytes", errs.ErrOutOfRange, size)
	}
	file, fd, err := sys.NewShared(fileSize(size), a&Write != 0)
	if err != nil {
		return err
	}
	r.mapping, r.file = newMapping(file, size), fd
	if a&Read == 0 { // no mapping can be only for writing
		r.closeFile()
	}
	r.add(r.mapping.bytes)
	t.hub.Engine.Lock()
	err = t.enter(r, a)
	t.hub.Engine.Unlock()
	if err != nil {
		r.closeFile()
		r.mapping.release()
	}
	return err
}

// Register makes r a region of the caller's buffers.
func (t *Table[P]) Register(r *Region[P], bufs [][]byte, a Access) error {
	r.memory, r.file = newMemory(bufs), -1
	if !slices.IsSorted(r.ends) { // with 32 bits, buffers that overlap can overflow the sum
		return fmt.Errorf("%w: a region cannot have more than %d bytes", errs.ErrOutOfRange, math.MaxInt)
	}
	t.hub.Engine.Lock()
	defer t.hub.Engine.Unlock()
	return t.enter(r, a)
}

// Window makes w a region of size bytes of r, from off.
func (r *Region[P]) Window(w *Region[P], off, size int64, a Access) error {
	r.table.hub.Engine.Lock()
	defer r.table.hub.Engine.Unlock()
	switch {
	case !r.open:
		return errRegionClosed
	case !within(uint64(off), uint64(size), uint64(r.size)):
		return errBeyond(off, size, int64(r.size))
	}
	_ = r.each(int(off), int(size), func(span []byte, _ int) error {
		w.add(span)
		return nil
	})
	w.mapping, w.file, w.parent, w.sibling.Value = r.mapping, -1, r, w
	if err := r.table.enter(w, a); err != nil {
		return err
	}
	r.windows.Push(&w.sibling)
	return nil
}

func (t *Table[P]) enter(r *Region[P], a Access) error {
	switch {
	case a&^(Read|Write) != 0:
		return fmt.Errorf("%w: the access %#x has more than RemoteRead and RemoteWrite", errs.ErrOutOfRange, uint8(a))
	case t.regions == nil:
		return net.ErrClosed
	}
	_, _ = rand.Read(r.secret[:]) // it never fails
	r.table, r.access, r.size, r.open = t, a, r.memory.size(), true
	t.regions[r.secret] = r
	t.index(r)
	return nil
}

// Size returns the number of bytes.
func (r *Region[P]) Size() int { return r.size }

// Key returns a new copy of the key.
func (r *Region[P]) Key() []byte { return r.secret.Key() }

// Bytes returns the memory of a region that is open and in one piece, or nil.
func (r *Region[P]) Bytes() []byte {
	r.table.hub.Engine.Lock()
	defer r.table.hub.Engine.Unlock()
	if len(r.bufs) != 1 {
		return nil
	}
	return r.bufs[0]
}

// Retain is Bytes, and keeps allocated memory as it is until release.
func (r *Region[P]) Retain() (bytes []byte, release func()) {
	r.table.hub.Engine.Lock()
	defer r.table.hub.Engine.Unlock()
	if len(r.bufs) == 1 {
		bytes = r.bufs[0]
	}
	return bytes, r.mapping.retain()
}

// cannotFault reports whether a span of r can be handed to a link.
func (r *Region[P]) cannotFault(span []byte) bool { return r.mapping != nil || sys.OnHeap(span) }

var errUncountable = errors.New("weft: a peer reaches the region by itself already; set its counters before handing out its key")

// SetCounters has the operations that peers do on r counted, by those of the counters that are not nil.
func (r *Region[P]) SetCounters(reads, writes *notify.Counter[P]) error {
	hub := r.table.hub
	hub.Engine.Lock()
	defer hub.Engine.Unlock()
	for _, c := range [...]*notify.Counter[P]{reads, writes} {
		if t := (notify.Target[P]{Counter: c}); c != nil && !t.Admits(hub) {
			return t.Refusal(hub)
		}
	}
	switch {
	case !r.open:
		return errRegionClosed
	case r.shared:
		return errUncountable
	}
	r.reads, r.writes = reads, writes
	return nil
}

// count counts an operation that did these things to r, and so to the regions around it.
func (r *Region[P]) count(did caps.Mask, err error) {
	for ; r != nil; r = r.parent {
		if r.reads != nil && did&Read.allows() != 0 {
			r.reads.Count(err)
		}
		if r.writes != nil && did&Write.allows() != 0 {
			r.writes.Count(err)
		}
	}
}

// mappable reports whether the file would give a peer that may do these things no more than that.
func (r *Region[P]) mappable(allowed caps.Mask) bool {
	return r.file >= 0 && r.reads == nil && r.writes == nil && r.access.allows()&(caps.Get|caps.Put)&^allowed == 0
}

// Close revokes the keys of r and of its windows. Frames are served under the lock, so none touches them afterwards.
// For a NIC it has to wait.
func (r *Region[P]) Close() {
	r.table.hub.Engine.Lock()
	var own *mapping
	if r.parent == nil {
		own = r.mapping
	}
	r.revoke()
	pins := r.recallPins()
	r.table.hub.Engine.Unlock()
	if r.table.awaitPins(pins); own != nil {
		r.closeFile()
		own.release()
	}
}

func (r *Region[P]) revoke() {
	if !r.open {
		return
	}
	for w := r.windows.Front(); w != nil; w = r.windows.Front() {
		w.revoke()
	}
	if r.parent != nil {
		r.parent.windows.Remove(&r.sibling)
	} else if r.mapping != nil {
		r.mapping.closed.Store(1)
	}
	delete(r.table.regions, r.secret)
	r.table.unindex(r)
	r.open, r.memory, r.mapping, r.parent, r.reads, r.writes = false, memory{}, nil, nil, nil, nil
}

func (r *Region[P]) closeFile() {
	if r.file >= 0 {
		sys.CloseFD(r.file)
		r.file = -1
	}
}

// Close closes every region, and admits no more.
func (t *Table[P]) Close() {
	t.hub.Engine.Lock()
	regions := slices.Collect(maps.Values(t.regions))
	t.regions = nil
	t.hub.Engine.Unlock()
	for _, r := range regions {
		r.Close()
	}
}
