package weft

import (
	"context"
	"io"

	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/wire"
)

// A Remote is a peer's [Region], attached. Offsets start at 0.
//
// Operations on one peer's memory take effect in the order in which they were started, and before any message that
// is sent to it afterwards can be received. That holds across its Remotes, mapped or not, posted or not.
//
// An operation that is refused changes no byte: [ErrDenied] for a missing right or capability, [ErrNoRegion] for a
// closed region, [ErrOutOfRange] for a range that is not within it. One that is cancelled or cut short may have taken
// effect in any part, and may still do so until [Peer.Flush] has returned nil.
type Remote struct {
	_     [0]func() // so that being comparable is not promised
	inner rma.Remote[*Peer]
}

var (
	_ io.ReaderAt = (*Remote)(nil)
	_ io.WriterAt = (*Remote)(nil)
)

// Attach returns the peer's region that has this key. A key that is wrong or of a closed region gets
// [ErrNoRegion], and a malformed one [ErrDenied]. At most 65,536 Remotes of one peer can be open.
func (p *Peer) Attach(ctx context.Context, key []byte) (*Remote, error) {
	r := new(Remote)
	return made(r, "attach", p.memory.Attach(ctx, &r.inner, key))
}

// PostAttach starts a [Peer.Attach] and never waits. Unless it returns an error, the attach completes to n exactly once,
// with the peer, and key is free at once. No message or other operation waits for it, and neither does [Peer.Flush].
//
// The Remote can be used once the attach has succeeded. Until then, and after a failure, its operations fail and its size
// is 0. [Remote.Close] and [Peer.Close] end the attach with [net.ErrClosed]. After a failure there is nothing to close.
//
// [ErrFull] means that n's CQ has no free entry.
func (p *Peer) PostAttach(key []byte, n Notify) (*Remote, error) {
	r := new(Remote)
	return made(r, "attach", p.memory.PostAttach(&r.inner, key, n.target()))
}

// Size returns the number of bytes.
func (r *Remote) Size() int64 { return r.inner.Size() }

// Bytes returns the region's own memory if it is mapped, and nil if not. Without [RemoteWrite], a write to it
// crashes this process. What is done through it is not checked, and not ordered after posted operations.
//
// It is valid until r, its peer, endpoint or domain is closed at this end, whatever the owner does. Once the owner
// has closed the region or died, it no longer changes with the owner's memory.
func (r *Remote) Bytes() []byte { return r.inner.Bytes() }

// Retain is [Remote.Bytes] for a goroutine that may still use the bytes when another closes r, its peer, endpoint or
// domain. They stay mapped until release is called too, so the owner sees what is written to them even after the connection
// has ended. A second call of release does nothing.
func (r *Remote) Retain() (bytes []byte, release func()) { return r.inner.Retain() }

func get(off int64, buf []byte) *rma.Work {
	return &rma.Work{Kind: wire.Get, Off: off, Arrays: amo.Arrays{Old: buf}}
}

func put(off int64, buf []byte) *rma.Work {
	return &rma.Work{Kind: wire.Put, Off: off, Arrays: amo.Arrays{Operand: buf}}
}

// Get fills buf with the region's bytes from off. When it returns, buf is free; after an error it may have changed.
// It is not atomic: bytes that are written meanwhile may be old or new, each by itself.
func (r *Remote) Get(ctx context.Context, off int64, buf []byte) error {
	return r.inner.Get(ctx, off, buf)
}

// Put writes buf to the region at off. When it returns, buf is free; nil means that the data is in place.
func (r *Remote) Put(ctx context.Context, off int64, buf []byte) error {
	return r.inner.Put(ctx, off, buf)
}

// PostGet starts a [Remote.Get] and never waits. Unless it returns an error, the Get completes to n exactly once,
// with the peer and the length, and buf is Weft's until then.
//
// [ErrFull] means that n's CQ has no free entry, or that [EndpointConfig.MaxPending] is reached.
func (r *Remote) PostGet(off int64, buf []byte, n Notify) error {
	return r.inner.Post(get(off, buf), n.target())
}

// PostPut starts a [Remote.Put], as [Remote.PostGet] does a Get. Until it completes, buf must not change.
func (r *Remote) PostPut(off int64, buf []byte, n Notify) error {
	return r.inner.Post(put(off, buf), n.target())
}

// ReadAt is [Remote.Get] as an [io.ReaderAt]: it stops at the end of the region, with [io.EOF]. It has no context;
// closing r ends it.
func (r *Remote) ReadAt(buf []byte, off int64) (int, error) {
	if err := r.inner.Unattached(); err != nil { // or an attach that finishes meanwhile would change the size
		return 0, err
	}
	n := len(buf)
	if off >= 0 {
		off = min(off, r.Size())
		n = int(min(int64(n), r.Size()-off))
	}
	if err := r.Get(context.Background(), off, buf[:n]); err != nil {
		return 0, err
	}
	if n < len(buf) {
		return n, io.EOF
	}
	return n, nil
}

// WriteAt is [Remote.Put] as an [io.WriterAt]. If buf reaches beyond the region, none of it is written. It has no
// context; closing r ends it.
func (r *Remote) WriteAt(buf []byte, off int64) (int, error) {
	if err := r.Put(context.Background(), off, buf); err != nil {
		return 0, err
	}
	return len(buf), nil
}

// Close ends the operations on r that are in progress with [net.ErrClosed], and frees its mapping. Until
// then that keeps the owner's pages, even if the owner is gone.
func (r *Remote) Close() error {
	r.inner.Close()
	return nil
}
