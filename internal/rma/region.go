// Package rma is remote memory: the regions that a domain exposes, and Get, Put and atomics on those of its
// peers, through a mapping or by frames. P is the handle by which the caller knows a peer.
//
// A connection's lock guards its operations and its requests. A link counts as a user of a region while it serves that, and
// Close waits for the users. The mapped path takes no lock.
package rma

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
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
	engine   *progress.Engine
	linger   time.Duration // how long a peer has to give back the key of a region
	withNICs bool

	mu        sync.Mutex                 // taken after a region's users
	regions   map[wire.Secret]*Region[P] // nil once closed
	byAddress []*Region[P]
}

// NewTable returns an empty table, for a domain that can have NICs or cannot.
func NewTable[P any](engine *progress.Engine, linger time.Duration, withNICs bool) *Table[P] {
	return &Table[P]{engine: engine, regions: map[wire.Secret]*Region[P]{}, linger: linger, withNICs: withNICs}
}

func (t *Table[P]) find(secret wire.Secret) *Region[P] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.regions[secret]
}

// A Region is memory, or a part of a file, that peers with its key can reach. It changes only while it has no user and the table is locked, so
// either is enough to read it.
type Region[P any] struct {
	table  *Table[P]
	secret wire.Secret
	access Access
	only   *Link[P] // of a pool: the one link that may attach it
	size   int64

	users *sync.RWMutex // each holds it for reading; a region shares it with its windows
	memory
	extent
	open    bool
	faulted atomic.Bool // the owner has been told so

	// Of an allocated region, or a file that peers may read by themselves, while it is open.
	mapping *mapping // its windows have it too
	memfd   int      // the descriptor for peers, or -1

	shared atomic.Bool          // a peer has had the file, or a key for its NIC
	pins   map[*pin[P]]struct{} // its windows' too; the table's lock guards these and the windows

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
	r.mapping, r.memfd = newMapping(file, size), fd
	if a&Read == 0 { // no mapping can be only for writing
		r.closeMemfd()
	}
	r.add(r.mapping.bytes)
	t.mu.Lock()
	err = t.enter(r, a)
	t.mu.Unlock()
	if err != nil {
		r.free(r.mapping, nil)
	}
	return err
}

// Register makes r a region of the caller's buffers.
func (t *Table[P]) Register(r *Region[P], bufs [][]byte, a Access) error {
	r.memfd = -1
	for _, b := range bufs {
		r.add(b)
	}
	if !slices.IsSorted(r.ends) { // with 32 bits, buffers that overlap can overflow the sum
		return fmt.Errorf("%w: a region cannot have more than %d bytes", errs.ErrOutOfRange, math.MaxInt)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.enter(r, a)
}

// Window makes w a region of size bytes of r, from off.
func (r *Region[P]) Window(w *Region[P], off, size int64, a Access) error {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	switch {
	case !r.open:
		return errRegionClosed
	case !within(uint64(off), uint64(size), uint64(r.size)):
		return errBeyond(off, size, r.size)
	}
	if r.file != nil {
		w.extent, w.size = extent{r.file, r.base + off}, size
	} else {
		_ = r.each(int(off), int(size), func(span []byte, _ int) error {
			w.add(span)
			return nil
		})
	}
	w.users, w.mapping, w.memfd, w.parent, w.sibling.Value = r.users, r.mapping, -1, r, w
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
	if err := r.check(a); err != nil {
		return err
	}
	if r.file == nil {
		r.size = int64(r.memory.size())
	}
	if r.users == nil {
		r.users = new(sync.RWMutex)
	}
	_, _ = rand.Read(r.secret[:]) // it never fails
	r.table, r.access, r.open = t, a, true
	t.regions[r.secret] = r
	t.index(r)
	return nil
}

// Size returns the number of bytes.
func (r *Region[P]) Size() int64 { return r.size }

// Key returns a new copy of the key.
func (r *Region[P]) Key() []byte { return r.secret.Key() }

// Bytes returns the memory of a region that is open and in one piece, or nil.
func (r *Region[P]) Bytes() []byte {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	if len(r.bufs) != 1 {
		return nil
	}
	return r.bufs[0]
}

// Retain is Bytes, and keeps allocated memory as it is until release.
func (r *Region[P]) Retain() (bytes []byte, release func()) {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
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
	for _, c := range [...]*notify.Counter[P]{reads, writes} {
		if c == nil {
			continue
		}
		t := notify.Target[P]{Counter: c}
		if err := t.Reserve(r.table.engine); err != nil {
			return err
		}
		t.Release()
	}
	r.lock()
	defer r.unlock()
	switch {
	case !r.open:
		return errRegionClosed
	case r.shared.Load():
		return errUncountable
	}
	r.reads, r.writes = reads, writes
	return nil
}

// lock waits until r has no user, and lets the caller change it.
func (r *Region[P]) lock() {
	r.users.Lock()
	r.table.mu.Lock()
}

func (r *Region[P]) unlock() {
	r.table.mu.Unlock()
	r.users.Unlock()
}

// count counts an operation that did these things to r, and so to the regions around it.
func (l *Link[P]) count(r *Region[P], did caps.Mask, err error) {
	for ; r != nil; r = r.parent {
		if r.reads != nil && did&Read.allows() != 0 {
			r.reads.Add(&l.conn.Mutex, err)
		}
		if r.writes != nil && did&Write.allows() != 0 {
			r.writes.Add(&l.conn.Mutex, err)
		}
	}
}

// mappable reports whether the descriptors of r would give the peer no more than it may have.
func (l *Link[P]) mappable(r *Region[P]) bool {
	return r.memfd >= 0 && r.reads == nil && r.writes == nil && (r.only == l || r.access.allows()&(caps.Get|caps.Put)&^l.inbound == 0)
}

// Close revokes the keys of r and of its windows. No frame touches them afterwards. For a NIC it has to wait.
func (r *Region[P]) Close() {
	r.lock()
	m, file, owns := r.mapping, r.file, r.open && r.parent == nil
	r.revoke()
	pins := slices.Collect(maps.Keys(r.pins))
	r.unlock()
	for _, p := range pins {
		p.recall()
	}
	r.table.awaitPins(pins)
	if owns {
		r.free(m, file)
	}
}

// free gives back what a region that is no window has owned, any of which may be nil. It can take long, and needs no lock.
func (r *Region[P]) free(m *mapping, file *sys.File) {
	r.closeMemfd()
	m.release()
	file.Close()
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
	r.extent = extent{}
}

func (r *Region[P]) closeMemfd() {
	if r.memfd >= 0 {
		sys.CloseFD(r.memfd)
		r.memfd = -1
	}
}

// Close closes every region, and admits no more.
func (t *Table[P]) Close() {
	t.mu.Lock()
	regions := slices.Collect(maps.Values(t.regions))
	t.regions = nil
	t.mu.Unlock()
	for _, r := range regions {
		r.Close()
	}
}
