package weft

import (
	"fmt"
	"os"

	"github.com/weft/weft/internal/rma"
)

// Access is what the holders of a region's key may do to it.
type Access uint8

// The rights. An atomic needs RemoteRead to fetch, and RemoteWrite to modify.
const (
	RemoteRead Access = 1 << iota
	RemoteWrite
)

// MaxKeySize is the most bytes that a region's key has, in this version or a later one.
const MaxKeySize = 64

// A Region is memory that peers can read, write and atomically update, with no call by its owner. It is reached
// through every endpoint of its domain, by any peer that has its key.
type Region struct{ inner rma.Region[*Peer] }

// Alloc returns a region of size bytes of zeros, aligned for every atomic. If a includes [RemoteRead], peers on this
// host map it, and it takes a descriptor. Its pages take memory once they are touched.
func (d *Domain) Alloc(size int, a Access) (*Region, error) {
	r := new(Region)
	return made(r, "alloc", d.regions.Alloc(&r.inner, size, rma.Access(a)))
}

// Register returns a region of memory that the caller already has. Until the region is closed, Weft reads and
// writes buf whenever a peer asks, and keeps it from the garbage collector.
func (d *Domain) Register(buf []byte, a Access) (*Region, error) {
	return d.RegisterBuffers([][]byte{buf}, a)
}

// RegisterBuffers is [Domain.Register] for a region that is the concatenation of bufs. A Get or Put may span
// several; one value of an atomic may not. The slice bufs itself is free at once.
func (d *Domain) RegisterBuffers(bufs [][]byte, a Access) (*Region, error) {
	r := new(Region)
	return made(r, "register", d.regions.Register(&r.inner, bufs, rma.Access(a)))
}

// RegisterFile returns a region of size bytes of the regular file f, from off. Peers Get and Put as with memory, and atomics get
// [errors.ErrUnsupported]. An operation on bytes that the file no longer has, or that it fails to read or write, gets
// [syscall.EIO]. A Put is in place as after [os.File.WriteAt], which does not mean that it is on the disk.
//
// The region has a descriptor of its own, so f may be closed at once, and its offset stays as it is. f must be open for
// what a allows, and for [RemoteWrite] not in append mode, or the error is [ErrDenied]. The same holds for a window's rights.
//
// If the region is the whole file and a is [RemoteRead], a peer on this host may get a read-only descriptor, and then reads without
// this process. A descriptor cannot be taken back; docs/security.md says who gets one. A window is never passed.
func (d *Domain) RegisterFile(f *os.File, off, size int64, a Access) (*Region, error) {
	r := new(Region)
	return made(r, "register file", d.regions.RegisterFile(&r.inner, f, off, size, rma.Access(a)))
}

// Window returns a region of size bytes of r, from off, whose offsets start at 0 again. It has a key of its own,
// and its rights need not be among r's. It is never mapped, so its key reaches nothing beyond it. Closing it
// leaves r open.
func (r *Region) Window(off, size int64, a Access) (*Region, error) {
	w := new(Region)
	return made(w, "window", r.inner.Window(&w.inner, off, size, rma.Access(a)))
}

// RegionInfo describes a region, and gives no access to it.
type RegionInfo struct {
	_ struct{}

	Kind   string // "allocated", "registered", "file", "window" or "pool"
	Size   int64
	Access Access
}

// Regions describes the regions that are open, including those of pools, in no particular order.
func (d *Domain) Regions() []RegionInfo {
	open := d.regions.Regions()
	regions := make([]RegionInfo, len(open))
	for i, r := range open {
		regions[i] = RegionInfo{Kind: r.Kind, Size: r.Size, Access: Access(r.Access)}
	}
	return regions
}

func made[T any](v *T, call string, err error) (*T, error) {
	if err != nil {
		return nil, fmt.Errorf("weft: %s: %w", call, err)
	}
	return v, nil
}

// Size returns the number of bytes.
func (r *Region) Size() int64 { return r.inner.Size() }

// Bytes returns the region's memory; nil if it is closed, is a file, or lies in several buffers. That of an allocated
// region is valid until Close. Peers may change it at any time: use sync/atomic, or wait for a notice, a message or a
// counter.
func (r *Region) Bytes() []byte { return r.inner.Bytes() }

// Retain is [Region.Bytes] for a goroutine that may still use the bytes when another closes the region or its domain. They
// keep their contents, and their memory, until release is called too. A second call of release does nothing.
func (r *Region) Retain() (bytes []byte, release func()) { return r.inner.Retain() }

// Key returns what a peer needs for [Peer.Attach]: at most [MaxKeySize] opaque bytes, which cannot be guessed.
// Whoever has them has the region's rights.
func (r *Region) Key() []byte { return r.inner.Key() }

// SetCounters has each operation that a peer completes on r, or on a window of it, counted as a success: by reads
// if it fetched, and by writes if it modified. Either may be nil. By then its bytes have been read, or are in place.
// An operation that is refused is not counted, and one on memory that faults is counted as a failure.
//
// A region with a counter is not mapped, so call it before handing out the key. It fails once a peer maps r.
func (r *Region) SetCounters(reads, writes *Counter) error {
	return r.inner.SetCounters(reads.unwrap(), writes.unwrap())
}

// Close revokes the key of r and those of its windows; operations with them get [ErrNoRegion]. It waits for no peer,
// except that one which has attached it over RDMA has [Config.Linger] to let go, or loses its connection. Once it has
// returned, no peer touches registered memory again. The pages of an allocated region stay in memory until every peer
// that maps it has closed its Remote, but this process never uses them again.
func (r *Region) Close() error {
	r.inner.Close()
	return nil
}
