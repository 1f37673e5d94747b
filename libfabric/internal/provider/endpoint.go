//go:build linux

package provider

import (
	"context"
	"math/bits"
	"net/netip"
	"sync"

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
	lastSerial uint64 // of an operation
	claims     map[uintptr]weft.Claim

	pendingTransmits int // the operations that FI_WEFT_MAX_PENDING limits
	warnings         warnings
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
	e.lastSerial++
	o.Request, o.endpoint, o.link, o.serial = *r, e, l, e.lastSerial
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
