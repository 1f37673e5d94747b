//go:build linux

package provider

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// peers is an endpoint's links, by each thing that names one.
type peers struct {
	links    map[netip.AddrPort]*link
	byIndex  []*link       // of the AV; nil until it is used
	byDial   map[int]*link // of the Weft vector
	dialling map[*link]struct{}
	sweepAt  int // the number of links

	// The sender of the last message, since the next often has the same.
	lastPeer *weft.Peer
	lastName netip.AddrPort
}

const minSweep = 64

func newPeers() peers {
	return peers{links: map[netip.AddrPort]*link{}, byDial: map[int]*link{}, dialling: map[*link]struct{}{}, sweepAt: minSweep}
}

// linkAt returns the link for an index of the AV.
func (e *Endpoint) linkAt(index uint64) (*link, error) {
	if index < uint64(len(e.byIndex)) && e.byIndex[index] != nil {
		return e.byIndex[index], nil
	}
	addr, err := e.av.at(index)
	if err != nil {
		return nil, err
	}
	if missing := int(index) + 1 - len(e.byIndex); missing > 0 {
		e.byIndex = append(e.byIndex, make([]*link, missing)...)
	}
	e.byIndex[index] = e.linkTo(addr)
	return e.byIndex[index], nil
}

func (e *Endpoint) linkTo(addr netip.AddrPort) *link {
	l := e.links[addr]
	if l == nil {
		e.sweep()
		l = &link{endpoint: e, addr: addr, dialIndex: -1}
		e.links[addr] = l
	}
	return l
}

// sweep forgets the peers that have left nothing behind, each time that the number of links has doubled.
func (e *Endpoint) sweep() {
	if len(e.links) < e.sweepAt {
		return
	}
	used := map[*link]bool{}
	e.domain.ops.each(e, func(o *op) { used[o.link] = true })
	for addr, l := range e.links {
		if _, dialling := e.dialling[l]; used[l] || dialling || l.keys.lookingUp || e.av != nil && e.av.indexOf(addr) != fi.AddrNotAvail {
			continue
		}
		if l.current() == nil && len(l.withMessages()) == 0 {
			delete(e.links, addr)
			delete(e.byDial, l.dialIndex)
			l.forget()
		}
	}
	e.sweepAt = max(minSweep, 2*len(e.links))
}

// accept sees each peer that dials inner, before any message of it.
func (e *Endpoint) accept(inner *weft.Endpoint, p *weft.Peer) error {
	d := e.domain
	if err := d.screen(p); err != nil {
		return err
	}
	d.lock()
	defer d.unlock()
	if e.life.Err() != nil || inner != e.weft {
		return net.ErrClosed
	}
	if addr := nameOf(p).addr; addr.IsValid() {
		e.linkTo(addr).connected(p)
	}
	return nil
}

// screen keeps other users of the host out where no secret does. Shared memory admits only the same user, so a peer has to come
// that way, unless it is not to be had.
func (d *Domain) screen(p *weft.Peer) error {
	if d.cfg.Secret != nil || p.Info().Transport == "shm" {
		return nil
	}
	if !slices.ContainsFunc(d.weft.Info().Transports, func(t weft.TransportInfo) bool { return t.Name == "shm" && t.Err == nil }) {
		return nil
	}
	return errors.New("without a secret in FI_WEFT_SECRET, only shared memory is admitted")
}

// sourceOf returns the index in the AV of a message's sender, if the program has asked for that.
func (e *Endpoint) sourceOf(p *weft.Peer) uint64 {
	if e.caps&fi.Source == 0 || p == nil {
		return fi.AddrNotAvail
	}
	if p != e.lastPeer {
		e.lastPeer, e.lastName = p, nameOf(p).addr
	}
	index := e.av.indexOf(e.lastName)
	if index != fi.AddrNotAvail {
		return index
	}
	if dialled, ok := e.vector.Index(p); ok && e.byDial[dialled] != nil { // the AV has it under another of its addresses
		return e.av.indexOf(e.byDial[dialled].addr)
	}
	return fi.AddrNotAvail
}

// withSecretHint names the missing secret in the error of a dial, where that may be the cause.
func (d *Domain) withSecretHint(addr netip.AddrPort, err error) error {
	if d.cfg.Secret == nil && addr.Addr().IsLoopback() {
		return fmt.Errorf("%w; if the peer is on another host, set FI_WEFT_SECRET on both", err)
	}
	return err
}
