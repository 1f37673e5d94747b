//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"runtime"
	"sync"
)

// Access says what a device may do with memory, beyond reading it for this end.
type Access uint32

// The rights. RemoteWrite implies LocalWrite.
const (
	LocalWrite  Access = 1
	RemoteWrite Access = 2
	RemoteRead  Access = 4
)

// Memory is memory that is registered with a queue pair.
type Memory struct {
	LocalKey, RemoteKey uint32

	registration *registration
}

type registration struct {
	mr     uintptr
	pin    runtime.Pinner
	caller caller
}

// A domain is a protection domain and its registrations.
type domain struct {
	inUse sync.RWMutex // shared by calls, so that a long registration holds up no other
	pd    uintptr

	mu         sync.Mutex
	all, spare []*registration
}

// Register registers mem, which must hold no pointers, and fills m. Go memory is pinned until Deregister.
// Empty memory needs no keys, and gets none.
func (q *QueuePair) Register(m *Memory, mem []byte, a Access) error {
	*m = Memory{}
	d := &q.domain
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if d.pd == 0 {
		return errDestroyed
	} else if len(mem) == 0 {
		return nil
	}
	if a&RemoteWrite != 0 {
		a |= LocalWrite
	}
	r := d.take()
	r.pin.Pin(&mem[0])
	mr, errno := r.caller.callErrno(lib.regMR, d.pd, addressOf(&mem[0]), uintptr(len(mem)), uintptr(a))
	if mr == 0 {
		d.release(r)
		return explain(fmt.Sprintf("register %d bytes with %s", len(mem), q.device.Name), errno)
	}
	r.mr = mr
	*m = Memory{LocalKey: at[cMR](mr).lkey, RemoteKey: at[cMR](mr).rkey, registration: r}
	return nil
}

// Deregister undoes Register, and clears m. It does nothing to memory that is not registered.
func (q *QueuePair) Deregister(m *Memory) {
	d := &q.domain
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if m.registration != nil {
		d.release(m.registration)
	}
	*m = Memory{}
}

func (d *domain) take() (r *registration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.spare) - 1; last >= 0 {
		r, d.spare = d.spare[last], d.spare[:last]
		return r
	}
	r = &registration{caller: newCaller()}
	d.all = append(d.all, r)
	return r
}

func (d *domain) release(r *registration) {
	r.end()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spare = append(d.spare, r)
}

func (r *registration) end() {
	if r.mr != 0 {
		r.caller.call(lib.deregMR, r.mr) // fails only if the device is gone
		r.mr = 0
	}
	r.pin.Unpin()
}

func (d *domain) close() {
	d.inUse.Lock()
	defer d.inUse.Unlock()
	for _, r := range d.all {
		r.end()
	}
	if d.pd != 0 {
		call(lib.deallocPD, d.pd)
		d.pd = 0
	}
}
