//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Access says what a device may do with memory, beyond reading it for this end.
type Access uint32

// The rights. RemoteWrite implies LocalWrite.
const (
	LocalWrite  Access = 1
	RemoteWrite Access = 2
	RemoteRead  Access = 4
	Bindable    Access = 16 // a Window can be bound to it
	// Relaxed lets the device's writes reach the memory in any order. A completion still follows all that came before it.
	Relaxed Access = 1 << 20
)

// Memory is memory that is registered in a domain.
type Memory struct {
	LocalKey, RemoteKey uint32

	registration *registration
}

type registration struct {
	mr     uintptr
	pin    runtime.Pinner
	caller caller
}

// A Domain is a protection domain, with its registrations and windows. Its methods may be called from any goroutine.
type Domain struct {
	device *Device
	inUse  sync.RWMutex // shared by calls, so that a long registration holds up no other
	pd     uintptr

	mu         sync.Mutex
	all, spare []*registration
	windows    []*Window
}

// NewDomain returns an empty protection domain.
func (d *Device) NewDomain() (*Domain, error) {
	domain := &Domain{device: d}
	if err := d.adopt(domain); err != nil {
		return nil, err
	}
	pd, errno := callErrno(lib.allocPD, d.context)
	if pd == 0 {
		d.forget(domain)
		return nil, explain("create a protection domain on "+d.Name, errno)
	}
	domain.pd = pd
	return domain, nil
}

// Register registers mem, which must hold no pointers, and fills m. Go memory is pinned until Deregister.
// Empty memory needs no keys, and gets none.
func (d *Domain) Register(m *Memory, mem []byte, a Access) error {
	*m = Memory{}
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
	errno := r.begin(d.pd, mem, a)
	if r.mr == 0 {
		d.release(r)
		return explain(fmt.Sprintf("register %d bytes with %s", len(mem), d.device.Name), errno)
	}
	*m = Memory{LocalKey: at[cMR](r.mr).lkey, RemoteKey: at[cMR](r.mr).rkey, registration: r}
	return nil
}

// begin leaves out Relaxed for a library that does not know it. One that does leaves it out for an old kernel.
func (r *registration) begin(pd uintptr, mem []byte, a Access) (errno unix.Errno) {
	r.pin.Pin(&mem[0])
	start, length := addressOf(&mem[0]), uintptr(len(mem))
	if lib.regMRWithOptions != 0 {
		r.mr, errno = r.caller.callErrno(lib.regMRWithOptions, pd, start, length, start, uintptr(a))
	} else {
		r.mr, errno = r.caller.callErrno(lib.regMR, pd, start, length, uintptr(a&^Relaxed))
	}
	return errno
}

// Deregister undoes Register, and clears m. No window may be bound to it. It does nothing to memory that is not registered.
func (d *Domain) Deregister(m *Memory) {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if m.registration != nil {
		d.release(m.registration)
	}
	*m = Memory{}
}

func (d *Domain) take() (r *registration) {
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

func (d *Domain) release(r *registration) {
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

// Close frees the domain with all its memory and windows, after its queues. A second call does nothing.
func (d *Domain) Close() {
	d.inUse.Lock()
	defer d.inUse.Unlock()
	d.FreeWindows()
	for _, r := range d.all {
		r.end()
	}
	if d.pd != 0 {
		call(lib.deallocPD, d.pd)
		d.pd = 0
	}
	d.device.forget(d)
}
