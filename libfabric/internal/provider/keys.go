//go:build linux

package provider

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc"
)

// A key of libfabric has 64 bits, which cannot hold one of Weft. So the first operation with a key asks the owner's key server for
// Weft's, and attaches that.
//
// The server has a Weft domain of its own. It has to answer while the program computes, and a goroutine that sleeps in the program's
// domain would make every poll there dearer. That also keeps its calls clear of the program's tags, budgets and capabilities.
//
//	request: | key u64 |
//	reply:   | base u64 | flags u8 | Weft's key ... |
const (
	keyMethod   = "key.v1"
	replyPrefix = 9
	keyReusable = 1 // the program has chosen the key, and may give it to another region later
)

// keys returns the domain for key servers and their clients.
func (d *Domain) keys() (*weft.Domain, error) {
	if d.keyDomain != nil {
		return d.keyDomain, nil
	}
	cfg := d.cfg.weftConfig()
	cfg.MaxSpin = weft.NoSpin // the program has the processor
	var err error
	d.keyDomain, err = weft.Open(cfg)
	return d.keyDomain, err
}

// serveKeys starts a key server on a free port, if peers may reach the endpoint's memory.
func (e *Endpoint) serveKeys(host netip.Addr) (*rpc.Server, uint16, error) {
	if e.caps&memory == 0 || e.caps&targets == 0 {
		return nil, 0, nil
	}
	d := e.domain
	d.lock()
	keys, err := d.keys()
	d.unlock()
	if err != nil {
		return nil, 0, err
	}
	server, err := rpc.NewServer(keys, &rpc.ServerConfig{Accept: d.screen, MaxMessage: 64, Logger: d.log})
	if err != nil {
		return nil, 0, err
	}
	server.Handle(keyMethod, e.serveKey)
	listener, err := server.Listen(netip.AddrPortFrom(host, 0).String())
	if err != nil {
		return nil, 0, errors.Join(err, server.Close())
	}
	addr, err := netip.ParseAddrPort(listener.Addr().String())
	if err != nil {
		return nil, 0, errors.Join(err, server.Close())
	}
	return server, addr.Port(), nil
}

func (e *Endpoint) serveKey(ctx context.Context, r *rpc.Request) error {
	if len(r.Header) != 8 {
		return rpc.InvalidArgument
	}
	reply, err := e.describeKey(binary.LittleEndian.Uint64(r.Header))
	if err != nil {
		return err
	}
	return r.Reply(ctx, rpc.Message{Header: reply})
}

func (e *Endpoint) describeKey(key uint64) ([]byte, error) {
	d := e.domain
	d.lock()
	defer d.unlock()
	r := d.regions[key]
	if r == nil || e.state != enabled {
		return nil, rpc.NotFound
	}
	weftKey, err := r.keyFor(e)
	flags := byte(keyReusable)
	if r.random {
		flags = 0
	}
	return append(append(binary.LittleEndian.AppendUint64(nil, r.base), flags), weftKey...), err
}

// A remote is a region of a peer, attached.
type remote struct {
	*weft.Remote
	base     uint64
	reusable bool
	users    int // the operations that Weft has
}

// A keyCache is the regions of one peer that were used lately.
type keyCache struct {
	remotes   map[uint64]*remote
	lookingUp bool

	// Only the goroutine that looks up a key uses these.
	client     *rpc.Client
	clientPort uint16
}

// maxRemotes bounds the regions that stay attached, since nothing tells when the owner has closed one.
const maxRemotes = 4096

func (c *keyCache) add(key uint64, r *remote) {
	if len(c.remotes) >= maxRemotes {
		c.clear()
	}
	if c.remotes == nil {
		c.remotes = map[uint64]*remote{}
	}
	c.remotes[key] = r
	r.users++
}

func (c *keyCache) drop(key uint64) {
	c.remotes[key].release()
	delete(c.remotes, key)
}

func (c *keyCache) clear() {
	for key := range c.remotes {
		c.drop(key)
	}
}

// release ends one use. The cache counts as one.
func (r *remote) release() {
	r.users--
	if r.users == 0 {
		_ = r.Close() // it has no operations to report on
	}
}

// lookUp starts attaching the region of an access, unless another lookup is under way.
func (l *link) lookUp(a *access) {
	if l.keys.lookingUp {
		return
	}
	l.keys.lookingUp, a.asked = true, true
	e, p, key := l.endpoint, l.peer, a.Key
	keys, err := e.domain.keys()
	e.tasks.Go(func() {
		var r *remote
		if err == nil {
			r, err = l.attach(keys, p, key)
		}
		e.domain.lock()
		defer e.domain.unlock()
		l.keys.lookingUp = false
		l.lookedUp(p, key, r, err)
		l.advance()
	})
}

// lookedUp keeps the region, or fails the operation that has asked for it. A later one with the key asks again, since the region may have
// been registered in between.
func (l *link) lookedUp(p *weft.Peer, key uint64, r *remote, err error) {
	o := l.queue.front
	asked := o != nil && o.Kind&memory != 0 && o.access.asked
	if asked {
		o.access.asked = false
	}
	switch {
	case err == nil && l.peer == p:
		l.keys.add(key, r)
	case err == nil:
		_ = r.Close() // the connection has been replaced
	case asked:
		l.queue.remove(o)
		o.finish(err)
	}
}

// attach holds no lock.
func (l *link) attach(keys *weft.Domain, p *weft.Peer, key uint64) (*remote, error) {
	port := nameOf(p).keyPort
	if port == 0 {
		return nil, fmt.Errorf("%w: the endpoint at %v lacks FI_REMOTE_READ and FI_REMOTE_WRITE", weft.ErrDenied, l.addr)
	}
	if l.keys.client == nil || l.keys.clientPort != port {
		l.closeKeyClient()
		client, err := rpc.NewClient(keys, netip.AddrPortFrom(l.addr.Addr(), port).String(), &rpc.ClientConfig{Logger: l.endpoint.domain.log})
		if err != nil {
			return nil, err
		}
		l.keys.client, l.keys.clientPort = client, port
	}
	var reply rpc.Message
	ctx := l.endpoint.life
	switch err := l.keys.client.Call(ctx, keyMethod, rpc.Message{Header: binary.LittleEndian.AppendUint64(nil, key)}, &reply); {
	case errors.Is(err, rpc.NotFound):
		return nil, fmt.Errorf("%w: the endpoint at %v has none with the key %#x", weft.ErrNoRegion, l.addr, key)
	case err != nil:
		return nil, errors.Join(p.Err(), err)
	case len(reply.Header) < replyPrefix:
		return nil, fmt.Errorf("%w: the key server's reply has %d bytes", weft.ErrProtocol, len(reply.Header))
	}
	attached, err := p.Attach(ctx, reply.Header[replyPrefix:])
	return &remote{Remote: attached, base: binary.LittleEndian.Uint64(reply.Header), reusable: reply.Header[8]&keyReusable != 0}, err
}

func (l *link) closeKeyClient() {
	if l.keys.client != nil {
		_ = l.keys.client.Close() // it always returns nil
	}
}
