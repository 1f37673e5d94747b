package msg

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
)

// A Match says which messages a receive wants, and whether it takes those that are too long. A nil From is any connection of the endpoint.
type Match[P any] struct {
	From        *Conn[P]
	Tag, Ignore uint64
	Truncate    bool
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

// pollerFor returns the poller for the receives from c, which may be nil.
func (e *Endpoint[P]) pollerFor(c *Conn[P]) *progress.Poller {
	if c == nil {
		return &e.poller
	}
	return &c.conn.Poller
}

// A receive waits in the matcher, or else a connection is copying a message to it. The endpoint's lock guards it, apart from
// pull, fetch and withdrawals, which are that connection's.
type receive[P any] struct {
	notify.Op[P]
	entry    match.Receive[receive[P]]
	ep       *Endpoint[P]
	from     *Conn[P]
	place    list.Link[receive[P]] // in from.directed
	into     buffers
	truncate bool

	message     *arrival[P]           // the large one that it is paired with
	update      list.Link[receive[P]] // among the updates of that message's connection
	cancelled   error                 // why that connection is to end it
	pull        list.Link[receive[P]] // in that connection's pulls
	fetch       fetching[P]
	withdrawals uint64 // how many that connection must have seen before the message is delivered

	claiming bool // it wants the message itself, which it then has in claim
	claim    Claim[P]
	loan     *loan // that the message is to become

	// Of a receive of many messages.
	minFree int
	between list.Place[receive[P]]
}

// RecvMessage is Recv into buf and then more.
func (e *Endpoint[P]) RecvMessage(ctx context.Context, m Match[P], buf []byte, more [][]byte) (notify.Message[P], error) {
	if len(more) == 0 || ctx.Err() != nil {
		return e.Recv(ctx, m, buf)
	}
	return e.recvMatched(ctx, m, buf, more)
}

// PostRecvMessage starts a RecvMessage.
func (e *Endpoint[P]) PostRecvMessage(m Match[P], buf []byte, more [][]byte, t *notify.Target[P]) error {
	if len(more) == 0 {
		return e.PostRecv(m, buf, t)
	}
	return e.postMatched(m, buf, more, t)
}

// recvMatched is the general path of Recv.
func (e *Endpoint[P]) recvMatched(ctx context.Context, m Match[P], buf []byte, more [][]byte) (notify.Message[P], error) {
	e.mu.Lock()
	defer e.unlock()
	if err := e.check(m); err != nil {
		return notify.Message[P]{}, err
	}
	a := e.findMessage(m)
	if a != nil && a.takable(buf) {
		message := a.describe()
		a.take(buf)
		return message, nil
	}
	r := e.newReceive(m, buf, more)
	r.start(a)
	message, err := r.wait(ctx)
	r.recycle()
	return message, err
}

// postMatched is the general path of PostRecv.
func (e *Endpoint[P]) postMatched(m Match[P], buf []byte, more [][]byte, t *notify.Target[P]) error {
	e.mu.Lock()
	defer e.unlock()
	if err := e.check(m); err != nil {
		return err
	}
	a := e.findMessage(m)
	if err := t.Reserve(e.engine); err != nil {
		return err
	}
	if a != nil && a.takable(buf) {
		a.takePosted(buf, t)
		return nil
	}
	r := e.newReceive(m, buf, more)
	r.Post(t)
	r.start(a)
	return nil
}

// findMessage returns the waiting message that a new receive gets, or nil.
func (e *Endpoint[P]) findMessage(m Match[P]) *arrival[P] {
	if !e.matcher.HasMessages() {
		return nil
	}
	return e.searchMessages(m)
}

func (e *Endpoint[P]) searchMessages(m Match[P]) *arrival[P] {
	a := e.matcher.FindMessage(m.pattern())
	if a != nil {
		e.engine.MarkCallerActive()
	}
	return a
}

// Probe describes the message that a receive would get now, if there is one.
func (e *Endpoint[P]) Probe(m Match[P]) (notify.Message[P], bool) {
	a := e.pollFor(m)
	defer e.mu.Unlock()
	if a == nil {
		return notify.Message[P]{}, false
	}
	return a.describe(), true
}

// pollFor polls the links once and locks the endpoint. It returns the message that a receive would get, or nil.
func (e *Endpoint[P]) pollFor(m Match[P]) *arrival[P] {
	e.poller.Poll()
	e.mu.Lock()
	if e.check(m) != nil {
		return nil
	}
	return e.findMessage(m)
}

func (e *Endpoint[P]) newReceive(m Match[P], buf []byte, more [][]byte) *receive[P] {
	r := e.spares.receives.Get()
	if r == nil {
		r = &receive[P]{ep: e}
		r.Init(r, &e.owner)
		r.entry.Value, r.place.Value, r.update.Value, r.pull.Value, r.fetch.turn.Value, r.between.Value = r, r, r, r, r, r
	}
	r.entry.Pattern, r.from, r.truncate = m.pattern(), m.From, m.Truncate
	r.into.set(buf, more)
	e.matcher.NumberReceive(&r.entry)
	return r
}

// start pairs r with the oldest waiting message that it wants. If there is none, r waits, or fails if none can come.
func (r *receive[P]) start(a *arrival[P]) {
	if a == nil && r.from == nil || !r.settle(a) {
		r.enlist()
	}
}

// settle is start that leaves the waiting to its caller. It reports false if r has to wait.
func (r *receive[P]) settle(a *arrival[P]) bool {
	switch {
	case a != nil:
		r.pair(a)
	case r.from != nil && r.from.endErr != nil:
		r.finish(notify.Message[P]{}, r.from.receiveErr())
	default:
		return false
	}
	return true
}

// wait returns the outcome of a blocking receive.
func (r *receive[P]) wait(ctx context.Context) (notify.Message[P], error) {
	e, from := r.ep, r.from
	e.publish()
	if !e.updated.Empty() {
		e.unlock()
		e.mu.Lock()
	}
	return r.Wait(ctx, e.pollerFor(from))
}

func (r *receive[P]) enlist() {
	r.ep.matcher.AddReceive(&r.entry)
	if r.from != nil {
		r.from.directed.Push(&r.place)
		r.from.waiting.Add(1)
	} else {
		r.ep.wildcards++
	}
}

func (r *receive[P]) delist() {
	r.ep.matcher.RemoveReceive(&r.entry)
	if r.from != nil {
		r.from.directed.Remove(&r.place)
		r.from.waiting.Add(-1)
	} else {
		r.ep.wildcards--
	}
}

func (r *receive[P]) fits(length int) bool {
	return r.into.length >= length || r.truncate || r.claiming
}

// pair gives a message to r, which is not waiting. The message stays where it is if it does not fit, or the buffer faults.
func (r *receive[P]) pair(a *arrival[P]) {
	message := a.describe()
	switch {
	case !r.fits(a.length):
		a.tooLong = true
		r.finish(message, io.ErrShortBuffer)
	case r.claiming:
		r.claim = a.claim()
		r.finish(message, nil)
	case a.offered:
		r.ep.matcher.RemoveMessage(&a.entry)
		a.receive, r.message = r, a
		r.queueUpdate()
	default:
		err := r.into.write(0, a.data)
		if err == nil {
			r.ep.matcher.RemoveMessage(&a.entry)
			a.free()
		}
		r.received(message, err)
	}
}

// received follows the copy of a message, or of as much as fits. It ends r, unless that goes on to the next message.
func (r *receive[P]) received(message notify.Message[P], fault error) {
	switch {
	case fault != nil:
		r.finish(message, fault)
	case message.Len > r.into.length && r.loan == nil:
		r.finish(message, errs.ErrTruncated)
	case r.goesOn(message.Len) && r.ReportPart(message):
		r.into.set(r.into.first[message.Len:], nil)
		r.between.MoveTo(&r.ep.continuing)
	default:
		r.finish(message, nil)
	}
}

func (r *receive[P]) queueUpdate() {
	c := r.message.conn
	if !r.update.Linked() {
		c.updates.receives.Push(&r.update)
	}
	c.queueUpdate()
}

// Abort implements notify.Aborter. Only the connection that is copying to a receive can end it.
func (r *receive[P]) Abort(err error) {
	if r.entry.Waiting() {
		r.delist()
		r.finish(notify.Message[P]{}, err)
		return
	}
	if r.between.In() != nil {
		r.between.MoveTo(nil)
		r.finish(notify.Message[P]{}, err)
		return
	}
	r.cancelled = cmp.Or(r.cancelled, err)
	if r.message != nil {
		r.queueUpdate()
	}
}

func (r *receive[P]) finish(message notify.Message[P], err error) {
	r.cancelled = nil
	if err != nil && r.from != nil {
		message.From = r.from.peer
		r.from.failedReceives++
	}
	if r.Finish(message, err) {
		r.recycle()
	}
}

func (r *receive[P]) recycle() {
	r.from, r.loan, r.minFree = nil, nil, 0
	r.into.clear()
	r.ep.spares.receives.Put(r)
	r.ep.markSparesUsed()
}
