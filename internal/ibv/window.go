//go:build linux && (amd64 || arm64)

package ibv

// A Window is a memory window of type 2. While it is bound, the peer of one queue pair has a key to a part of some registered
// memory. Binding and invalidating are work requests, and cost no system call.
type Window struct {
	mw  uintptr
	key uint32 // of the latest Bind that was queued
}

// NewWindow returns a window that is not bound. It costs about as much as a registration.
func (d *Domain) NewWindow() (*Window, error) {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if d.pd == 0 {
		return nil, errDestroyed
	}
	mw, errno := callErrno(d.device.verbs.allocMW, d.pd, windowType2)
	if mw == 0 {
		return nil, explain("create a memory window on "+d.device.Name, errno)
	}
	w := &Window{mw: mw, key: at[cMW](mw).rkey}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.windows = append(d.windows, w)
	return w, nil
}

// NextKey returns the RemoteKey for the next Bind. Only its lowest byte is the caller's to change.
func (w *Window) NextKey() uint32 { return w.key&^0xff | (w.key+1)&0xff }

func (w *Window) bind(within *Memory, mem []byte, key uint32) cBind {
	at[cMW](w.mw).rkey, w.key = w.key, key // the provider names the window by its old key, and leaves this field to its caller
	return cBind{mw: w.mw, rkey: key, mr: within.registration.mr, addr: Address(mem), length: uint64(len(mem)), access: RemoteRead}
}

// FreeWindows frees the domain's windows, bound or not.
func (d *Domain) FreeWindows() {
	d.mu.Lock()
	windows := d.windows
	d.windows = nil
	d.mu.Unlock()
	for _, w := range windows {
		call(d.device.verbs.deallocMW, w.mw) // fails only if the device is gone
	}
}
