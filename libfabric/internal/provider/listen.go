//go:build linux

package provider

import (
	"errors"
	"net/netip"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/rpc"
)

// listen makes the endpoint's Weft endpoint and its key server, in the place of any that it had.
func (e *Endpoint) listen(at netip.AddrPort) error {
	d := e.domain
	host, public, err := d.cfg.hosts(at.Addr())
	if err != nil {
		return err
	}
	keyServer, keyPort, err := e.serveKeys(host)
	if err != nil {
		return err
	}
	if keyServer != nil && keyPort == at.Port() { // by chance it has taken the port that the program wants
		d.logClose(keyServer.Close())
		return e.listen(at)
	}
	err = withPort(netip.AddrPortFrom(host, at.Port()), func(port uint16) error {
		return e.listenAs(name{netip.AddrPortFrom(public, port), keyPort}, netip.AddrPortFrom(host, port), keyServer)
	})
	if err != nil && keyServer != nil {
		err = errors.Join(err, keyServer.Close())
	}
	return err
}

func (e *Endpoint) listenAs(n name, at netip.AddrPort, keyServer *rpc.Server) error {
	d, ready := e.domain, make(chan struct{})
	var inner, old *weft.Endpoint
	inner, err := d.weft.NewEndpoint(&weft.EndpointConfig{
		Name: n.String(), Caps: weftCaps(e.caps), Budget: d.cfg.Budget, PeerBudget: d.cfg.Budget, MaxPending: d.cfg.MaxPending,
		Accept: func(p *weft.Peer) error {
			<-ready
			return e.accept(inner, p)
		},
	})
	if err != nil {
		return err
	}
	if _, err := inner.Listen(at.String()); err != nil {
		return errors.Join(err, inner.Close())
	}
	var oldKeyServer *rpc.Server
	err = e.configure(func() error {
		old, oldKeyServer = e.weft, e.keyServer
		e.name, e.weft, e.keyServer, e.vector, e.peers = n, inner, keyServer, inner.NewAddressVector(), newPeers()
		return nil
	})
	close(ready)
	if err != nil {
		return errors.Join(err, inner.Close())
	}
	d.stopListening(old, oldKeyServer)
	return nil
}

// stopListening closes a Weft endpoint and its key server. Either may be nil.
func (d *Domain) stopListening(inner *weft.Endpoint, keyServer *rpc.Server) {
	if inner != nil {
		d.logClose(inner.Close())
	}
	if keyServer != nil {
		d.logClose(keyServer.Close())
	}
}

// Name is fi_getname.
func (e *Endpoint) Name() netip.AddrPort {
	e.domain.lock()
	defer e.domain.unlock()
	return e.name.addr
}

// SetName is fi_setname.
func (e *Endpoint) SetName(addr netip.AddrPort) error {
	if err := e.configure(func() error { return nil }); err != nil {
		return err
	}
	switch {
	case !addr.IsValid() || addr.Addr().Is6() != e.domain.cfg.IPv6:
		return fi.EINVAL
	case addr == e.Name():
		return nil
	}
	return e.listen(addr)
}
