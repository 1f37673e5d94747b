//go:build linux && !portable

package enginetest

import (
	"context"

	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// Access is the rights that a region's key gives.
type Access uint8

// The rights.
const (
	Read  = Access(rma.Read)
	Write = Access(rma.Write)
)

// A Region is memory that peers reach by frames.
type Region struct{ inner rma.Region[*Peer] }

// Register returns a region that is the concatenation of bufs.
func (d *Domain) Register(a Access, bufs ...[]byte) *Region {
	r := new(Region)
	testenv.Must(0, d.regions.Register(&r.inner, bufs, rma.Access(a)))
	return r
}

// Window returns a region of size bytes of r, from off.
func (r *Region) Window(off, size int64, a Access) *Region {
	w := new(Region)
	testenv.Must(0, r.inner.Window(&w.inner, off, size, rma.Access(a)))
	return w
}

// Key returns what a peer needs for Attach.
func (r *Region) Key() []byte { return r.inner.Key() }

// SetCounters has the operations of peers counted.
func (r *Region) SetCounters(reads, writes *Counter) error {
	return r.inner.SetCounters(reads.unwrap(), writes.unwrap())
}

// Close revokes the keys of r and its windows.
func (r *Region) Close() { r.inner.Close() }

// A Remote is a peer's region.
type Remote struct {
	Peer  *Peer
	inner rma.Remote[*Peer]
}

// Attach returns the peer's region that has this key.
func (p *Peer) Attach(ctx context.Context, key []byte) (*Remote, error) {
	r := &Remote{Peer: p}
	return r, p.memory.Attach(ctx, &r.inner, key)
}

// Work is an operation on a Remote, for Do or Post.
type Work struct{ inner rma.Work }

// Get reads into buf from off.
func Get(off int64, buf []byte) Work {
	return Work{rma.Work{Kind: wire.Get, Off: off, Arrays: amo.Arrays{Old: buf}}}
}

// Put writes buf at off.
func Put(off int64, buf []byte) Work {
	return Work{rma.Work{Kind: wire.Put, Off: off, Arrays: amo.Arrays{Operand: buf}}}
}

// PutWithNotice is a Put after which the owner gets a notice.
func PutWithNotice(off int64, buf []byte, notice uint64) Work {
	w := Put(off, buf)
	w.inner.HasNotice, w.inner.Notice = true, notice
	return w
}

// AddBytes atomically adds each byte of operand to one of the region from off. Unless old is empty, it fetches them.
func AddBytes(off int64, operand, old []byte) Work {
	arrays := amo.Arrays{Operand: operand, Old: old}
	return Work{rma.Work{Kind: wire.Atomic, Off: off, Type: amo.TypeOf[uint8](), Op: amo.Sum, Arrays: arrays}}
}

// Do does w and waits for its end.
func (r *Remote) Do(ctx context.Context, w Work) error { return r.inner.Do(ctx, &w.inner) }

// Post starts w.
func (r *Remote) Post(w Work, n Notify) error { return r.inner.Post(&w.inner, n.target()) }

// FetchAdd adds delta to the value at off.
func (r *Remote) FetchAdd(ctx context.Context, off int64, delta uint64) (old uint64, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.Sum, delta, 0)
}

// CompareAndSwap stores next at off if the value there is want.
func (r *Remote) CompareAndSwap(ctx context.Context, off int64, want, next uint64) (old uint64, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.SwapIfEqual, next, want)
}

// Size returns the number of bytes.
func (r *Remote) Size() int64 { return r.inner.Size() }

// Close ends the operations on r.
func (r *Remote) Close() { r.inner.Close() }

// RecvNotice waits for the oldest notice.
func (e *Endpoint) RecvNotice(ctx context.Context) (Message, error) {
	notice, err := e.memory.RecvNotice(ctx)
	return Message(notice), err
}

// PostRecvNotice starts a RecvNotice.
func (e *Endpoint) PostRecvNotice(n Notify) error { return e.memory.PostRecvNotice(n.target()) }
