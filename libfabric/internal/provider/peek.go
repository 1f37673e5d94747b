//go:build linux

package provider

import (
	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// peek is a receive with fi.Peek, which ends at once.
func (o *op) peek(m weft.Match) {
	e := o.endpoint
	if o.link != nil && m.From == nil {
		o.finish(o.link.peekUnconnected())
		return
	}
	message, found := o.look(m)
	if !found {
		o.finish(fi.ENOMSG)
		return
	}
	e.reportMessage(&o.Request, &message, nil)
	o.free()
}

// look finds the message, and claims or discards it if the flags say so.
func (o *op) look(m weft.Match) (weft.Message, bool) {
	e := o.endpoint
	if !o.has(fi.Claim | fi.Discard) {
		return e.weft.Probe(m)
	}
	c, found := e.weft.TryClaim(m)
	switch {
	case !found:
	case o.has(fi.Discard):
		c.Discard()
	default:
		e.claims[o.Context] = c
	}
	return c.Message, found
}

// peekUnconnected returns the error of a peek at a peer without a connection. A program that peeks in a loop has to learn that the
// peer is dead, so the first peek dials.
func (l *link) peekUnconnected() error {
	switch {
	case l.lastErr == nil:
		l.dial()
	case !l.closedCleanly():
		return l.lastErr
	}
	return fi.ENOMSG
}

// receiveClaimed receives or discards the message that a peek with the same context has claimed.
func (e *Endpoint) receiveClaimed(r *Request) error {
	c, ok := e.claims[r.Context]
	if !ok {
		return fi.EINVAL
	}
	delete(e.claims, r.Context)
	r.Flags &^= fi.MultiRecv
	if r.has(fi.Discard) {
		c.Discard()
		r.Flags |= fi.Peek // it has an entry, and is not counted as a receive
		e.reportMessage(r, &c.Message, nil)
		return nil
	}
	o := e.newOp(r, nil)
	o.claim = c
	if err := c.PostRecvMessage(weft.Incoming{Buf: o.Buf, Truncate: true}, o.notify(), o.More...); err != nil {
		o.finish(err)
	}
	return nil
}
