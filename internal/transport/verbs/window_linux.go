//go:build amd64 || arm64

package verbs

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// windows is the memory that is registered with a pair, beside its buffers.
type windows struct {
	mu     sync.Mutex
	spares list.Spares[window]
	open   sync.WaitGroup
	closed bool
}

type window struct {
	ibv.Memory
	pair     *pair
	address  uint64
	length   int
	readOnly bool
	users    atomic.Int32 // whoever has exposed it, and its read keys
}

// maxPinned keeps a sparse region, all of whose pages would be touched, from running the machine out of memory.
var maxPinned = sync.OnceValue(func() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	return info.Totalram * uint64(info.Unit) / 8 * 7
})

// Expose implements transport.NIC.
func (l *Link) Expose(mem []byte, a transport.Exposure) (transport.Window, error) {
	p := l.pair
	if limit := min(p.device.MaxRegion, maxPinned()); uint64(len(mem)) > limit {
		return nil, fmt.Errorf("%d bytes are more than the %d that can be registered", len(mem), limit)
	}
	w := p.windows.take(p)
	if w == nil {
		return nil, net.ErrClosed
	}
	access := p.accessFor(a)
	err := p.domain.Register(&w.Memory, mem, access)
	w.readOnly = a == transport.OwnUse && errors.Is(err, unix.EFAULT)
	if w.readOnly { // such as a file's mapping, which is still good for Puts; the kernel counts binding as writing
		err = p.domain.Register(&w.Memory, mem, access&^(ibv.LocalWrite|ibv.Bindable))
	}
	if err != nil {
		p.windows.give(w)
		return nil, err
	}
	w.address, w.length = ibv.Address(mem), len(mem)
	w.users.Store(1)
	return w, nil
}

// accessFor relaxes the order of the device's writes, except for the peer's, which must take effect in the order of their posting.
func (p *pair) accessFor(e transport.Exposure) (a ibv.Access) {
	if e&transport.PeerReads != 0 {
		a |= ibv.RemoteRead
	}
	if e&transport.OwnUse != 0 {
		a |= ibv.LocalWrite
	}
	if e&transport.OwnUse != 0 && p.device.HasWindows {
		a |= ibv.Bindable
	}
	if e&transport.PeerWrites != 0 {
		return a | ibv.RemoteWrite
	}
	return a | ibv.Relaxed
}

// Key implements transport.Window.
func (w *window) Key() wire.MemoryKey { return wire.MemoryKey{Address: w.address, Key: w.RemoteKey} }

// Close implements transport.Window.
func (w *window) Close() {
	if w.users.Add(-1) == 0 {
		w.pair.domain.Deregister(&w.Memory)
		w.pair.windows.give(w)
	}
}

// dropUnlessLast is Close for a caller that cannot wait for a deregistration. It reports false if it has done nothing.
func (w *window) dropUnlessLast() bool {
	for n := w.users.Load(); n > 1; n = w.users.Load() {
		if w.users.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// take returns nil once the pair is being freed.
func (s *windows) take(p *pair) *window {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.open.Add(1)
	if w := s.spares.Get(); w != nil {
		return w
	}
	return &window{pair: p}
}

func (s *windows) give(w *window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares.Put(w)
	s.open.Done()
}

func (s *windows) awaitClosed() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.open.Wait()
}
