//go:build linux

package provider

import (
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A Target is a range of a peer's memory.
type Target struct {
	Key, Addr uint64
	Len       int
}

// access is the part of an operation that is about remote memory.
type access struct {
	Target
	atomic  atomicCall
	remote  *remote // while Weft has the operation
	retried bool
	asked   bool // the lookup that is under way was started for it
}

// Access is every call that reads or writes remote memory.
func (e *Endpoint) Access(r *Request, t Target) error {
	e.domain.lock()
	defer e.domain.unlock()
	outgoing := r.length()
	if r.Kind&fi.Read != 0 {
		outgoing = 0 // so fi.Inject does not limit it
	}
	l, err := e.admitTransmit(r, outgoing)
	switch {
	case err != nil:
		return err
	case t.Len < r.length():
		return fi.EINVAL
	}
	o := e.newOp(r, l)
	o.access = access{Target: t}
	if r.Kind&fi.Write != 0 && (r.has(fi.Inject) || len(r.More) > 0) {
		o.stage()
	} else if len(r.More) > 0 {
		o.staging = make([]byte, r.length())
	}
	l.transmit(o)
	return nil
}

// postAccess reports false if o has to wait for its key.
func (l *link) postAccess(o *op) bool {
	a := &o.access
	a.remote = l.keys.remotes[a.Key]
	if a.remote == nil {
		l.lookUp(a)
		return false
	}
	a.remote.users++
	l.order.start(o)
	if l.order.pending == 1 {
		l.endpoint.domain.pollSoon(l)
	}
	if err := o.postTo(a.remote); err != nil {
		return !l.endAccess(o, err) || l.start(o)
	}
	return true
}

func (o *op) postTo(r *remote) error {
	offset := o.access.Addr - r.base
	switch {
	case offset > math.MaxInt64:
		return fmt.Errorf("%w: the address %#x is not in the region", weft.ErrOutOfRange, o.access.Addr)
	case o.Kind&fi.Atomic != 0:
		return o.access.atomic.post(r.Remote, int64(offset), o.notify())
	case o.Kind&fi.Read != 0 && len(o.More) > 0:
		return r.PostGet(int64(offset), o.staging, o.notify())
	case o.Kind&fi.Read != 0:
		return r.PostGet(int64(offset), o.Buf, o.notify())
	case o.has(fi.RemoteCQData):
		return r.PostPutWithNotice(int64(offset), o.Buf, o.Data, o.notify())
	}
	return r.PostPut(int64(offset), o.Buf, o.notify())
}

// accessEnded follows the completion of an operation on remote memory.
func (l *link) accessEnded(o *op, err error) {
	if l.endAccess(o, err) {
		l.requeue(o)
	}
	l.advance()
}

// endAccess finishes o, unless the owner may have given its key to another region since this end has looked it up. Weft has then
// refused o, and endAccess reports that it is to be tried again.
func (l *link) endAccess(o *op, err error) (again bool) {
	a := &o.access
	refused := errors.Is(err, weft.ErrDenied) || errors.Is(err, weft.ErrOutOfRange)
	again = refused && a.remote.reusable && !a.retried && !o.has(cancelled)
	l.order.end(o)
	if refused && l.keys.remotes[a.Key] == a.remote {
		l.keys.drop(a.Key)
	}
	a.remote.release()
	a.remote = nil
	if again {
		a.retried = true
		return true
	}
	if err == nil && l.endpoint.state != closing {
		o.deliver()
	}
	o.finish(err)
	return false
}

// deliver copies what o has read to the program's buffers, unless it is there already.
func (o *op) deliver() {
	switch {
	case o.Kind&fi.Atomic != 0:
		scatter(o.access.atomic.old, o.access.atomic.results...)
	case o.Kind&fi.Read != 0 && len(o.More) > 0:
		scatter(o.staging[copy(o.Buf, o.staging):], o.More...)
	}
}

// noticesPosted is how many writes with remote CQ data one poll can report.
const noticesPosted = 64

// expectNotices prepares for writes with remote CQ data. Without a queue they are received all the same, or their senders would stall.
func (e *Endpoint) expectNotices() {
	if e.caps&fi.RMA == 0 || e.caps&fi.RemoteWrite == 0 {
		return
	}
	for range noticesPosted {
		e.newOp(&Request{Kind: fi.RMA | fi.RemoteWrite}, nil).postNotice()
	}
}

func (o *op) postNotice() {
	if o.endpoint.state == closing || o.endpoint.weft.PostRecvNotice(o.notify()) != nil {
		o.free()
	}
}

func (o *op) noticed(c *weft.Completion) {
	if e := o.endpoint; c.Err == nil && e.state == enabled && e.rx.cq != nil {
		*e.rx.cq.entries.add() = Entry{Flags: o.Kind | fi.RemoteCQData, Len: c.Len, Data: c.Tag, Source: e.sourceOf(c.From)}
	}
	o.postNotice()
}
