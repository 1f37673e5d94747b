//go:build linux

package provider

import (
	"crypto/rand"
	"encoding/binary"
	"errors"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A Region is a fid_mr. Local buffers need no registration, so one without remote access is only a handle.
type Region struct {
	domain  *Domain
	key     uint64
	random  bool   // the key is from newKey
	base    uint64 // the address by which peers name its first byte
	access  weft.Access
	weft    *weft.Region               // nil without remote access
	windows map[*Endpoint]*weft.Region // through which the endpoints that count operations of peers are reached
	counter *Counter
}

// Registration is the arguments of fi_mr_regattr.
type Registration struct {
	Buffers [][]byte
	Address uint64 // of the first
	Access  uint64
	Key     uint64
}

// Register is fi_mr_regattr.
func (d *Domain) Register(reg Registration) (*Region, error) {
	r := &Region{domain: d, key: reg.Key}
	if d.cfg.VirtualAddresses {
		r.base = reg.Address
	}
	if reg.Access&fi.RemoteRead != 0 {
		r.access |= weft.RemoteRead
	}
	if reg.Access&fi.RemoteWrite != 0 {
		r.access |= weft.RemoteWrite
	}
	d.lock()
	defer d.unlock()
	// With FI_MR_PROV_KEY any key is right, and some programs then use the one that they have asked for without looking.
	if d.cfg.ProviderKeys && (r.key == 0 || r.key == fi.AddrNotAvail || d.regions[r.key] != nil) {
		r.key, r.random = d.newKey(), true
	}
	if r.access != 0 {
		if d.regions[r.key] != nil {
			return nil, fi.ENOKEY
		}
		var err error
		if r.weft, err = d.weft.RegisterBuffers(reg.Buffers, r.access); err != nil {
			return nil, err
		}
		d.regions[r.key] = r
	}
	d.children++
	return r, nil
}

// newKey returns a random key, so that one which was closed practically never comes again.
func (d *Domain) newKey() uint64 {
	for {
		var bytes [8]byte
		_, _ = rand.Read(bytes[:]) // it never fails
		if key := binary.LittleEndian.Uint64(bytes[:]); d.regions[key] == nil && key != fi.AddrNotAvail {
			return key
		}
	}
}

// Key is fi_mr_key.
func (r *Region) Key() uint64 { return r.key }

// BindCounter is fi_mr_bind.
func (r *Region) BindCounter(c *Counter, flags uint64) error {
	r.domain.lock()
	defer r.domain.unlock()
	switch {
	case c.domain != r.domain:
		return fi.EDOMAIN
	case flags != fi.RemoteWrite:
		return fi.EBADFLAGS
	case r.weft == nil || r.counter != nil:
		return fi.EINVAL
	}
	c.use(fi.RemoteWrite)
	r.counter = c
	return r.weft.SetCounters(nil, c.forPeers())
}

// keyFor returns the Weft key by which the peers of e reach r.
func (r *Region) keyFor(e *Endpoint) ([]byte, error) {
	reads, writes := (*e.counter(fi.RemoteRead)).forPeers(), (*e.counter(fi.RemoteWrite)).forPeers()
	if reads == nil && writes == nil {
		return r.weft.Key(), nil
	}
	if r.windows[e] == nil {
		window, err := r.weft.Window(0, r.weft.Size(), r.access)
		if err != nil {
			return nil, err
		}
		if err := window.SetCounters(reads, writes); err != nil {
			return nil, errors.Join(err, window.Close())
		}
		if r.windows == nil {
			r.windows = map[*Endpoint]*weft.Region{}
		}
		r.windows[e] = window
	}
	return r.windows[e].Key(), nil
}

// closeWindow follows the end of e's connections, so it waits for no peer.
func (r *Region) closeWindow(e *Endpoint) {
	if window := r.windows[e]; window != nil {
		delete(r.windows, e)
		r.domain.logClose(window.Close())
	}
}

// Close is fi_close. Once it has returned, no peer touches the memory.
func (r *Region) Close() error {
	d := r.domain
	if r.weft != nil {
		d.lock()
		delete(d.regions, r.key)
		d.unlock()
		d.logClose(r.weft.Close()) // over RDMA it waits for peers
	}
	d.lock()
	defer d.unlock()
	if r.counter != nil {
		r.counter.users--
	}
	return d.release(0)
}
