package msg

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
)

// A Match says which messages a receive wants. A nil From is any connection of the endpoint.
type Match[P any] struct {
	From        *Conn[P]
	Tag, Ignore uint64
}

var errOtherEndpoint = errors.New("weft: the peer to receive from belongs to another Endpoint")

func (e *Endpoint[P]) check(m Match[P]) error {
	switch {
	case e.closed:
		return net.ErrClosed
	case m.From != nil && m.From.ep != e:
		return errOtherEndpoint
	case m.From != nil:
		return m.From.cannotReceive
	}
	return e.cfg.CannotReceive
}

func (m Match[P]) pattern() match.Pattern {
	p := match.Pattern{Tag: m.Tag, Ignore: m.Ignore}
	if m.From != nil {
		p.From = m.From.source
	}
	return p
}

// A receive is waiting in the matcher, or pulling a large message.
type receive[P any] struct {
	notify.Op[P]
	entry   match.Receive[receive[P]]
	ep      *Endpoint[P]
	from    *Conn[P]
	place   list.Link[receive[P]] // in from.directed
	buf     []byte
	pulling *arrival[P]
	pull    list.Link[receive[P]] // meanwhile, in the pulls of its connection
	fetch   fetching[P]

	claiming bool // it wants the message itself, which it then has in claim
	claim    Claim[P]
}

// await is the general way of Recv.
func (e *Endpoint[P]) await(ctx context.Context, m Match[P], buf []byte) (notify.Message[P], error) {
	e.engine.Revoke()
	if err := e.check(m); err != nil {
		return notify.Message[P]{}, err
	}
	r := e.newReceive(m, buf)
	r.start()
	message, err := r.Wait(ctx)
	r.recycle()
	return message, err
}

// post is the general way of PostRecv.
func (e *Endpoint[P]) post(m Match[P], buf []byte, t *notify.Target[P]) error {
	e.engine.Revoke()
	if err := e.check(m); err != nil {
		return err
	}
	if !t.Admits(e.scope.Hub) {
		return t.Refusal(e.scope.Hub)
	}
	r := e.newReceive(m, buf)
	r.Post(t)
	r.start()
	return nil
}

// Probe describes the message that a receive would get now, if there is one.
func (e *Endpoint[P]) Probe(m Match[P]) (notify.Message[P], bool) {
	e.engine.Lock()
	defer e.engine.Unlock()
	e.engine.Poll()
	if e.check(m) == nil {
		if a := e.matcher.FindMessage(m.pattern()); a != nil {
			return a.describe(), true
		}
	}
	return notify.Message[P]{}, false
}

func (e *Endpoint[P]) newReceive(m Match[P], buf []byte) *receive[P] {
	r := e.spares.receives.Get()
	if r == nil {
		r = &receive[P]{ep: e}
		r.Init(r, &e.scope)
		r.entry.Value, r.place.Value, r.pull.Value, r.fetch.turn.Value = r, r, r, r
	}
	r.entry.Pattern, r.from, r.buf = m.pattern(), m.From, buf
	e.matcher.NumberReceive(&r.entry)
	return r
}

func (r *receive[P]) start() {
	if r.settle() {
		r.ep.engine.Called()
	} else {
		r.enlist()
	}
}

// settle pairs r with a waiting message, or fails it if none can come. It reports false if r has to wait.
func (r *receive[P]) settle() bool {
	if a := r.ep.matcher.FindMessage(r.entry.Pattern); a != nil {
		r.pair(a)
		return true
	}
	if r.from != nil && r.from.err != nil {
		r.Abort(r.from.receiveErr())
		return true
	}
	return false
}

func (r *receive[P]) enlist() {
	r.ep.matcher.AddReceive(&r.entry)
	if r.from != nil {
		r.from.directed.Push(&r.place)
	}
}

func (r *receive[P]) delist() {
	r.ep.matcher.RemoveReceive(&r.entry)
	if r.from != nil {
		r.from.directed.Remove(&r.place)
	}
}

func (r *receive[P]) fits(length int) bool { return len(r.buf) >= length || r.claiming }

// pair gives a message to r, which is not waiting. The message stays where it is if it does not fit, or the buffer faults.
func (r *receive[P]) pair(a *arrival[P]) {
	message := a.describe()
	switch {
	case !r.fits(a.length):
		a.tooLong = true
		r.finish(message, io.ErrShortBuffer)
	case r.claiming:
		r.ep.matcher.RemoveMessage(&a.entry)
		a.claimed = true
		r.claim = Claim[P]{r.ep, a, a.generation}
		r.finish(message, nil)
	case a.large():
		r.ep.matcher.RemoveMessage(&a.entry)
		a.pull(r)
	default:
		err := sys.CopyTo(r.buf, a.data)
		if err == nil {
			r.ep.matcher.RemoveMessage(&a.entry)
			a.consume()
		}
		r.finish(message, err)
	}
}

// Abort implements notify.Aborter.
func (r *receive[P]) Abort(err error) {
	ep, a := r.ep, r.pulling
	if a != nil {
		a.pause()
	}
	r.delist()
	r.finish(notify.Message[P]{}, err)
	if a != nil && !a.claimed {
		ep.returned = append(ep.returned, &a.entry)
		ep.scope.Hub.AfterAborting(ep.offerReturned)
	}
}

// offerReturned puts the messages that their receives have given back in their places, and finds them other receives,
// oldest first.
func (e *Endpoint[P]) offerReturned() {
	returned := e.returned
	e.returned = nil
	slices.SortFunc(returned, func(a, b *match.Message[arrival[P]]) int { return cmp.Compare(a.Order(), b.Order()) })
	e.matcher.Restore(returned...)
	for _, m := range returned {
		m.Value.seekReceive()
	}
}

func (r *receive[P]) finish(message notify.Message[P], err error) {
	if err != nil && r.from != nil {
		message.From = r.from.peer
		r.from.stats.Errors++
	}
	if r.Finish(message, err) {
		r.recycle()
	}
}

func (r *receive[P]) recycle() {
	r.from, r.buf = nil, nil
	r.ep.spares.receives.Put(r)
	r.ep.stir()
}

// restore returns receives that have lost their messages to their places.
func restore[P any](receives []*receive[P]) {
	slices.SortFunc(receives, func(a, b *receive[P]) int { return cmp.Compare(a.entry.Order(), b.entry.Order()) })
	receives = slices.DeleteFunc(receives, (*receive[P]).settle)
	for _, r := range slices.Backward(receives) { // each then goes near the front of its queue
		r.enlist()
	}
}

// receiveErr returns what a directed receive gets once the connection has ended.
func (c *Conn[P]) receiveErr() error {
	if c.alias != nil && c.alias.closing {
		return net.ErrClosed
	}
	if c.closing || !errors.Is(c.err, io.EOF) {
		return c.sendErr
	}
	return io.EOF
}

// endReceives drops the large messages of a connection that has ended, and fails its directed receives.
func (c *Conn[P]) endReceives() {
	var orphans []*receive[P]
	for _, a := range slices.Collect(c.announced.All()) {
		if r := a.vanish(c.sendErr); r != nil {
			orphans = append(orphans, r)
		}
	}
	c.announced.Trim()
	restore(orphans)
	if c.stalled {
		c.resume()
	}
	for r := c.directed.Front(); r != nil; r = c.directed.Front() {
		r.Abort(c.receiveErr())
	}
}
