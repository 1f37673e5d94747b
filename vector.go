package weft

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sort"
	"sync"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/pairing"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/wire"
)

// An AddressVector names peers by small numbers, such as the ranks of a job, and connects to each when it is first
// needed.
//
// The vectors of two endpoints share one connection, whoever dials and even if both do at once, so a receive that is
// directed at a vector's peer gets what the other's sends. Connections count as the same if they lead to the same
// endpoint with the same credentials, seen from both ends: under TLS, that takes a Secret, or client certificates with
// the names of the servers' own. Connections made by [Endpoint.Dial] take no part.
type AddressVector struct {
	endpoint *Endpoint
	owner    notify.Owner   // of the posts
	dials    sync.WaitGroup // the goroutines that dial for posts

	mu      progress.Mutex
	entries []*entry // nil where one was removed
	holes   holes
	indices map[connect.Identity][]int // at which each endpoint was found, in ascending order
	closed  bool
}

// holes is a heap.Interface of the indices that were removed.
type holes struct{ sort.IntSlice }

func (h *holes) Push(index any) { h.IntSlice = append(h.IntSlice, index.(int)) }

func (h *holes) Pop() (index any) {
	index, h.IntSlice = h.IntSlice[h.Len()-1], h.IntSlice[:h.Len()-1]
	return index
}

type entry struct {
	index    int
	addr     string
	dialling chan struct{} // holds a token while a call connects

	// Guarded by the vector's lock.
	peer    *Peer
	dial    *postedDial        // nil unless posts wait
	found   []connect.Identity // the endpoints that have answered at addr, the most recent last
	removed bool
}

// NewAddressVector returns an empty vector.
func (e *Endpoint) NewAddressVector() *AddressVector {
	v := &AddressVector{endpoint: e, indices: map[connect.Identity][]int{}}
	v.owner = notify.Owner{Scope: &e.scope, Mutex: &v.mu, Locker: &v.mu}
	return v
}

var errVectorClosed = fmt.Errorf("weft: the AddressVector is closed: %w", net.ErrClosed)

// Insert adds addresses, and returns their indices: the lowest that are free, so those of a new vector count from 0.
// It connects to none. If one is malformed, none is added.
func (v *AddressVector) Insert(addrs ...string) ([]int, error) {
	for _, addr := range addrs {
		if err := connect.CheckDialable(addr); err != nil {
			return nil, fmt.Errorf("weft: insert %q: %w", addr, err)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, errVectorClosed
	}
	indices := make([]int, len(addrs))
	for i, addr := range addrs {
		if v.holes.Len() > 0 {
			indices[i] = heap.Pop(&v.holes).(int)
		} else {
			indices[i], v.entries = len(v.entries), append(v.entries, nil)
		}
		v.entries[indices[i]] = &entry{index: indices[i], addr: addr, dialling: make(chan struct{}, 1)}
	}
	return indices, nil
}

// at needs the lock.
func (v *AddressVector) at(index int) (*entry, error) {
	switch {
	case v.closed:
		return nil, errVectorClosed
	case index < 0 || index >= len(v.entries) || v.entries[index] == nil:
		return nil, fmt.Errorf("%w: the AddressVector has no index %d", ErrOutOfRange, index)
	}
	return v.entries[index], nil
}

func (v *AddressVector) lookup(index int) (*entry, *Peer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, err := v.at(index)
	if err != nil {
		return nil, nil, err
	}
	return e, e.peer, nil
}

// Lookup returns the address at an index, or [ErrOutOfRange] if there is none.
func (v *AddressVector) Lookup(index int) (addr string, err error) {
	e, _, err := v.lookup(index)
	if err != nil {
		return "", err
	}
	return e.addr, nil
}

// Peer returns the peer at an index. If there is no connection yet, or the last has ended, it makes one as
// [Endpoint.Dial] does; after an error, a later call tries again. What the old peer had received can still be had from
// that one; a message whose sender has left before this call, only with a wildcard receive.
func (v *AddressVector) Peer(ctx context.Context, index int) (*Peer, error) {
	e, p, err := v.lookup(index)
	if err != nil || p.current() {
		return p, err
	}
	return v.dial(ctx, e)
}

// dial returns the peer of e. Calls take turns, and each connects only if those before it have failed.
func (v *AddressVector) dial(ctx context.Context, e *entry) (*Peer, error) {
	ctx, cancel := v.endpoint.dialContext(ctx)
	defer cancel()
	select {
	case e.dialling <- struct{}{}:
		defer func() { <-e.dialling }()
		return v.connect(ctx, e)
	case <-ctx.Done():
		return v.endpoint.dialled(e.addr, nil, ctx.Err())
	}
}

func (v *AddressVector) connect(ctx context.Context, e *entry) (*Peer, error) {
	v.mu.Lock()
	p, removed := e.peer, e.removed
	v.mu.Unlock()
	if !removed && !p.current() {
		dialled, err := v.dialShared(ctx, e)
		if p, err = v.endpoint.dialled(e.addr, dialled, err); err != nil {
			return nil, err
		}
		removed = !v.bind(e, p)
	}
	if removed {
		return nil, e.errRemoved()
	}
	return p, nil
}

func (e *entry) errRemoved() error {
	return fmt.Errorf("weft: %q was removed from the AddressVector: %w", e.addr, net.ErrClosed)
}

func (p *Peer) current() bool { return p != nil && p.member.Current() }

// dialShared returns the one connection to the endpoint at e's address.
func (v *AddressVector) dialShared(ctx context.Context, e *entry) (*Peer, error) {
	hello := v.endpoint.hello
	hello.Flags |= wire.Shared
	m, err := v.endpoint.shared.Dial(ctx, func() (*pairing.Member[*Peer], error) {
		p, err := v.endpoint.handshake(ctx, e.addr, hello)
		if err != nil {
			return nil, err
		}
		v.remember(e, p.member.Identity) // before the peer is admitted, so that Index is ready for its first message
		return &p.member, nil
	})
	if err != nil {
		return nil, err
	}
	return m.Peer, nil
}

// bind has e lead to p, and reports whether e is still there.
func (v *AddressVector) bind(e *entry, p *Peer) bool {
	v.endpoint.shared.Use(&p.member, 1)
	v.mu.Lock()
	old, removed := e.peer, e.removed
	if !removed {
		e.peer = p
		e.dial.finish(p, nil)
	}
	v.mu.Unlock()
	if removed {
		_ = v.release(p) // nothing was sent on it
	} else if old != nil {
		v.endpoint.shared.Use(&old.member, -1) // it has ended, and is left for the program to drain
	}
	return !removed
}

func (v *AddressVector) release(p *Peer) error {
	if p != nil && v.endpoint.shared.Use(&p.member, -1) {
		return p.Close()
	}
	return nil
}

// retire marks e as removed, and ends its posts. It needs the lock.
func (v *AddressVector) retire(e *entry) {
	e.removed = true
	if e.dial != nil {
		e.dial.finish(nil, e.errRemoved())
	}
	for len(e.found) > 0 {
		v.forget(e, 0)
	}
}

// Remove frees an index, and ends the posts that wait for it with [net.ErrClosed]. Unless another index of this
// endpoint's vectors leads to the same peer, it closes that, as [Peer.Close] does.
func (v *AddressVector) Remove(index int) error {
	v.mu.Lock()
	e, err := v.at(index)
	if err != nil {
		v.mu.Unlock()
		return err
	}
	v.retire(e)
	v.entries[index] = nil
	heap.Push(&v.holes, index)
	v.mu.Unlock()
	return v.release(e.peer)
}

// Close removes every index, all within one [Config.Linger].
func (v *AddressVector) Close() error {
	v.mu.Lock()
	entries := slices.DeleteFunc(v.entries, func(e *entry) bool { return e == nil })
	for _, e := range entries {
		v.retire(e)
	}
	v.entries, v.holes, v.indices, v.closed = nil, holes{}, nil, true
	v.mu.Unlock()

	failures := make([]error, len(entries))
	var closing sync.WaitGroup
	for i, e := range entries {
		if e.peer != nil {
			closing.Go(func() { failures[i] = v.release(e.peer) })
		}
	}
	closing.Wait()
	v.dials.Wait()
	return errors.Join(failures...)
}
