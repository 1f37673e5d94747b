//go:build linux

package provider

import (
	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A short receive need not be posted when it is called. The C side keeps it until the domain's next call, which spares a call into
// Go. The latest one is not posted even then: it is most likely the one that the program is about to wait for, and
// Endpoint.TryRecv takes its message for much less. A receive that is posted late matches as it would have if it were called late.

// Deferred is the receives that the C side has kept.
type Deferred interface {
	// Drain calls [Endpoint.Defer] for each, oldest first. The domain is locked meanwhile.
	Drain()
}

// MayDefer returns the classes of message whose receives may be deferred, if they are for at most InjectSize bytes. Nobody can tell:
// the sender of such a message does not wait for its receive, and this end learns of it only by a call. That does not hold if a
// thread can be asleep in one, which on a counter needs no wait object.
func (e *Endpoint) MayDefer() uint64 {
	e.domain.lock()
	defer e.domain.unlock()
	if e.state != enabled || e.caps&fi.Recv == 0 || e.rx.cq == nil || e.rx.cq.blocking || e.counting&fi.Recv != 0 {
		return 0
	}
	return e.caps & messages
}

// latestReceive is the receive that is tried and not posted.
type latestReceive struct {
	Request
	endpoint *Endpoint // nil if there is none
	match    weft.Match
	received int // how many were, since other completions were last handled
}

func (d *Domain) takeDeferred() {
	if d.cfg.Deferred != nil {
		d.cfg.Deferred.Drain()
	}
}

// Defer is Receive for [Deferred.Drain].
func (e *Endpoint) Defer(r *Request) {
	d := e.domain
	d.postLatest()
	from, plain := e.plainSource(r)
	if !plain {
		e.receiveLate(r)
		return
	}
	d.latest.Request, d.latest.endpoint, d.latest.match = *r, e, r.match()
	d.latest.match.From = from
	d.idle.expect()
}

// plainSource returns the peer that a receive names, if any. It reports whether the receive would go straight to Weft, for one message.
func (e *Endpoint) plainSource(r *Request) (from *weft.Peer, plain bool) {
	switch {
	case e.admit(r, &e.rx) != nil || r.has(fi.MultiRecv) || !e.held.empty():
		return nil, false
	case !e.directs(r):
		return nil, len(e.dialling) == 0
	}
	l, err := e.linkAt(r.Addr)
	if err != nil {
		return nil, false
	}
	from = l.current()
	return from, from != nil && len(l.former) == 0
}

// receiveLate is for a call that has returned already, so an error becomes an entry.
func (e *Endpoint) receiveLate(r *Request) {
	if err := e.receive(r); err != nil {
		e.report(r, err)
	}
}

func (d *Domain) postLatest() {
	if e := d.latest.endpoint; e != nil {
		d.latest.endpoint = nil
		e.receiveLate(&d.latest.Request)
	}
}

// receivesPerProgress keeps a stream of such receives from hiding other completions.
const receivesPerProgress = 16

// tryLatest reports whether the latest receive has its message. It posts one whose message is not a plain one.
func (d *Domain) tryLatest() bool {
	r := &d.latest
	e := r.endpoint
	buf, isShort := r.Buf, len(r.Buf) <= len(d.short)
	if isShort {
		buf = d.short[:len(buf)]
	}
	m, err := e.weft.TryRecv(r.match, buf)
	if err != nil {
		if err != weft.ErrEmpty { //nolint:errorlint // it is never wrapped
			d.postLatest()
		}
		return false
	}
	r.endpoint = nil
	if isShort {
		copy(r.Buf, buf[:m.Len])
	}
	e.reportMessage(&r.Request, &m, nil)
	r.received++
	if r.received%receivesPerProgress == 0 {
		d.progress()
	}
	return true
}
