//go:build linux

package provider

import (
	"context"
	"errors"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/rpc"
)

// An Endpoint is a fid_ep of type FI_EP_RDM.
type Endpoint struct {
	domain *Domain
	caps   uint64
	tasks  sync.WaitGroup  // the goroutines that wait for peers
	life   context.Context // ends them
	stop   context.CancelFunc

	name      name
	weft      *weft.Endpoint
	vector    *weft.AddressVector
	keyServer *rpc.Server // nil unless peers may reach its memory

	state        state
	av           *AV
	tx, rx       side
	counters     [len(counted)]*Counter
	counting     uint64 // the directions that have one
	minMultiRecv int

	peers
	held       opList // receives that must not pass one which waits for a dial
	lastSerial uint64 // of a receive
	claims     map[uintptr]weft.Claim

	unfinished, pendingTransmits int // operations, and those of them that FI_WEFT_MAX_PENDING limits
	warnings                     warnings
}

type state int

const (
	opened state = iota
	enabled
	closing // it reports nothing any more, but what was sent still leaves
)

// A side is the transmit or the receive context of an endpoint.
type side struct {
	cq        *CQ
	selective bool
	defaults  uint64 // op_flags
}

// counted is the directions that an endpoint can bind a counter for. They are consecutive bits.
var counted = [...]uint64{fi.Read, fi.Write, fi.Recv, fi.Send, fi.RemoteRead, fi.RemoteWrite}

// counter returns the place of the counter for the direction in kind.
func (e *Endpoint) counter(kind uint64) **Counter {
	return &e.counters[bits.TrailingZeros64(kind/fi.Read)]
}

// EndpointInfo is what an endpoint takes from its fi_info.
type EndpointInfo struct {
	Caps             uint64
	TxFlags, RxFlags uint64
	Addr             netip.AddrPort // any part of it may be left open
}

// OpenEndpoint is fi_endpoint. The endpoint listens from now on, so that it has a name.
func (d *Domain) OpenEndpoint(info EndpointInfo) (*Endpoint, error) {
	e := &Endpoint{
		domain: d, caps: completeCaps(info.Caps), tx: side{defaults: info.TxFlags}, rx: side{defaults: info.RxFlags},
		minMultiRecv: InjectSize, claims: map[uintptr]weft.Claim{},
	}
	e.life, e.stop = context.WithCancel(context.Background())
	if err := e.listen(info.Addr); err != nil {
		e.stop()
		return nil, err
	}
	d.lock()
	defer d.unlock()
	d.children++
	d.endpoints = append(d.endpoints, e)
	return e, nil
}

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

// configure calls f under the lock, if the endpoint is not yet enabled.
func (e *Endpoint) configure(f func() error) error {
	e.domain.lock()
	defer e.domain.unlock()
	if e.state != opened {
		return fi.EOPBADSTATE
	}
	return f()
}

// BindAV is fi_ep_bind.
func (e *Endpoint) BindAV(v *AV) error {
	return e.configure(func() error {
		switch {
		case v.domain != e.domain:
			return fi.EDOMAIN
		case e.av != nil:
			return fi.EINVAL
		}
		e.av, v.endpoints = v, append(v.endpoints, e)
		return nil
	})
}

// BindCQ is fi_ep_bind.
func (e *Endpoint) BindCQ(q *CQ, flags uint64) error {
	return e.configure(func() error {
		switch {
		case q.domain != e.domain:
			return fi.EDOMAIN
		case flags&^(fi.Send|fi.Recv|fi.SelectiveCompletion) != 0:
			return fi.EBADFLAGS
		case flags&fi.Send != 0 && e.tx.cq != nil, flags&fi.Recv != 0 && e.rx.cq != nil:
			return fi.EINVAL
		}
		for direction, s := range map[uint64]*side{fi.Send: &e.tx, fi.Recv: &e.rx} {
			if flags&direction != 0 {
				s.cq, s.selective = q, flags&fi.SelectiveCompletion != 0
				q.users++
			}
		}
		return nil
	})
}

// BindCounter is fi_ep_bind.
func (e *Endpoint) BindCounter(c *Counter, flags uint64) error {
	return e.configure(func() error {
		switch {
		case c.domain != e.domain:
			return fi.EDOMAIN
		case flags&^(transmits|fi.Recv|targets) != 0:
			return fi.EBADFLAGS
		case flags&e.counting != 0:
			return fi.EINVAL
		}
		e.counting |= flags
		for _, direction := range counted {
			if flags&direction != 0 {
				*e.counter(direction) = c
				c.use(direction)
			}
		}
		return nil
	})
}

// Enable is fi_enable.
func (e *Endpoint) Enable() error {
	e.domain.lock()
	defer e.domain.unlock()
	switch {
	case e.state == enabled:
		return nil
	case e.av == nil:
		return fi.ENOAV
	case e.tx.cq == nil && e.rx.cq == nil && e.counting == 0:
		return fi.ENOCQ
	}
	e.state = enabled
	e.expectNotices()
	return nil
}

// OpFlags is fi_control's FI_GETOPSFLAG. If set is true, it is FI_SETOPSFLAG.
func (e *Endpoint) OpFlags(flags uint64, set bool) (uint64, error) {
	e.domain.lock()
	defer e.domain.unlock()
	s := map[uint64]*side{fi.Send: &e.tx, fi.Recv: &e.rx}[flags&(fi.Send|fi.Recv)]
	if s == nil {
		return flags, fi.EINVAL
	}
	if set {
		s.defaults = flags &^ (fi.Send | fi.Recv)
		return flags, nil
	}
	return s.defaults, nil
}

// admit checks a request, and completes its flags.
func (e *Endpoint) admit(r *Request, s *side) error {
	if r.has(UseDefaults) {
		r.Flags |= s.defaults & opFlags
		if r.Kind&fi.Msg == 0 {
			r.Flags &^= fi.MultiRecv
		}
	}
	if !s.selective && !r.has(Silent) {
		r.Flags |= fi.Completion
	}
	switch {
	case e.state != enabled:
		return fi.EOPBADSTATE
	case r.Kind&^e.caps != 0:
		return fi.EOPNOTSUPP
	case r.has(unsupportedFlags):
		return fi.ENOSYS
	}
	return nil
}

func (e *Endpoint) newOp(r *Request, l *link) *op {
	o := e.domain.ops.get()
	o.Request, o.endpoint, o.link = *r, e, l
	e.unfinished++
	if r.Kind&transmits != 0 {
		e.pendingTransmits++
	}
	return o
}

// report counts the end of an operation. If that has failed or asks for an entry, report adds one, and returns it to be filled in.
// Otherwise it returns nil.
func (e *Endpoint) report(r *Request, err error) *Entry {
	if e.state == closing {
		return nil
	}
	if r.Kind&e.counting != 0 && !r.has(fi.Peek) {
		(*e.counter(r.Kind)).count(err)
	}
	q := e.tx.cq
	if r.Kind&fi.Recv != 0 {
		q = e.rx.cq
	}
	if q == nil || err == nil && !r.has(fi.Completion|fi.Peek) {
		return nil
	}
	entry := q.entries.add()
	entry.Context, entry.Flags, entry.Err = r.Context, r.Kind, err
	return entry
}

// Cancel is fi_cancel. An operation that has ended already is no error.
func (e *Endpoint) Cancel(context uintptr) {
	e.domain.lock()
	defer e.domain.unlock()
	if context == 0 {
		return
	}
	e.domain.drain() // so that an operation which has ended does not hide another with its context
	if o := e.domain.ops.find(e, context); o != nil {
		o.cancel()
	}
}

// linger is how long closing waits for sends that still wait for their connection. Weft then has as long for the rest.
const linger = 3 * time.Second

// Close is fi_close. The operations that have not ended are dropped without a word, except that what needs no receive still leaves.
func (e *Endpoint) Close() error {
	d := e.domain
	e.beginClose()
	stats := e.weft.Stats()
	d.stopListening(e.weft, e.keyServer)
	e.tasks.Wait()
	for _, l := range e.links { // nothing adds to them any more
		l.closeKeyClient()
	}
	e.finishClose()
	d.log.Info("weft: endpoint closed", "addr", e.name.addr, "sent", stats.MessagesSent, "received", stats.MessagesReceived,
		"bytes_read", stats.BytesRead, "bytes_written", stats.BytesWritten)
	return nil
}

func (e *Endpoint) beginClose() {
	d := e.domain
	d.lock()
	defer d.unlock()
	e.state = closing
	d.ops.each(e, func(o *op) {
		if o.Kind&transmits == 0 || o.Kind&fi.Send != 0 && o.needsReceive() {
			o.cancel()
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	if d.await(ctx, func() bool { return e.pendingTransmits == 0 }) != nil {
		e.dropQueued()
	}
	e.stop() // under the lock, so that no new peer starts a task any more
}

// dropQueued ends the transmits that Weft does not have yet. To cancel them one by one would start those behind each.
func (e *Endpoint) dropQueued() {
	e.domain.log.Warn("weft: closing has not waited for all operations", "count", e.pendingTransmits)
	for _, l := range e.links {
		for _, o := range l.queue.takeAll() {
			o.free()
		}
	}
	e.domain.ops.each(e, func(o *op) { o.Flags |= cancelled })
}

func (e *Endpoint) finishClose() {
	d := e.domain
	d.lock()
	defer d.unlock()
	for e.unfinished > 0 && d.progress() > 0 { // Weft has completed all that it had
	}
	for _, r := range d.regions {
		r.closeWindow(e)
	}
	for _, s := range [...]side{e.tx, e.rx} {
		if s.cq != nil {
			s.cq.users--
		}
	}
	for _, c := range e.counters {
		if c != nil {
			c.users--
		}
	}
	isThis := func(other *Endpoint) bool { return other == e }
	if e.av != nil {
		e.av.endpoints = slices.DeleteFunc(e.av.endpoints, isThis)
	}
	d.endpoints = slices.DeleteFunc(d.endpoints, isThis)
	d.children--
}
