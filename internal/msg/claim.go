package msg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/wire"
)

// A Claim is one message, taken out of matching. The zero Claim is one that is used up.
type Claim[P any] struct {
	ep         *Endpoint[P]
	arrival    *arrival[P]
	generation uint64
}

var (
	errUsedUp   = fmt.Errorf("weft: the claimed message was already received or discarded: %w", net.ErrClosed)
	errInUse    = errors.New("weft: the claimed message is being received")
	errBorrowed = errors.New("weft: the claimed message is borrowed")
)

func (a *arrival[P]) claim() Claim[P] {
	e := a.conn.ep
	e.matcher.RemoveMessage(&a.entry)
	a.claimed = true
	return Claim[P]{e, a, a.generation}
}

// Claim waits for a message as Recv does, and takes it without its bytes.
func (e *Endpoint[P]) Claim(ctx context.Context, m Match[P]) (Claim[P], notify.Message[P], error) {
	ended := ctx.Err()
	e.mu.Lock()
	defer e.unlock()
	if err := cmp.Or(e.check(m), ended); err != nil {
		return Claim[P]{}, notify.Message[P]{}, err
	}
	r := e.newReceive(m, nil, nil)
	r.claiming = true
	r.start(e.findMessage(m))
	message, err := r.wait(ctx)
	claim := r.claim
	r.claiming, r.claim = false, Claim[P]{}
	r.recycle()
	return claim, message, err
}

// TryClaim is Claim for a message that has come.
func (e *Endpoint[P]) TryClaim(m Match[P]) (Claim[P], notify.Message[P], bool) {
	a := e.pollFor(m)
	defer e.unlock()
	if a == nil {
		return Claim[P]{}, notify.Message[P]{}, false
	}
	return a.claim(), a.describe(), true
}

// Recv receives the message into buf and then more. If those are too short or ctx ends, it stays claimed.
func (c Claim[P]) Recv(ctx context.Context, buf []byte, more [][]byte, truncate bool) error {
	e, a, ended := c.ep, c.arrival, ctx.Err()
	if e == nil {
		return errUsedUp
	}
	e.mu.Lock()
	defer e.unlock()
	if err := c.begin(ended); err != nil {
		return err
	}
	if a.takable(buf) {
		a.take(buf)
		return nil
	}
	return c.newReceive(buf, more, truncate).receiveClaimed(ctx, a)
}

// PostRecv starts a Recv.
func (c Claim[P]) PostRecv(buf []byte, more [][]byte, truncate bool, t *notify.Target[P]) error {
	e := c.ep
	if e == nil {
		return errUsedUp
	}
	e.mu.Lock()
	defer e.unlock()
	if err := c.begin(nil); err != nil {
		return err
	}
	if err := t.Reserve(e.engine); err != nil {
		return err
	}
	if c.arrival.takable(buf) {
		c.arrival.takePosted(buf, t)
		return nil
	}
	r := c.newReceive(buf, more, truncate)
	r.Post(t)
	r.pair(c.arrival)
	return nil
}

func (c Claim[P]) newReceive(buf []byte, more [][]byte, truncate bool) *receive[P] {
	return c.ep.newReceive(Match[P]{From: c.arrival.conn, Truncate: truncate}, buf, more)
}

func (r *receive[P]) receiveClaimed(ctx context.Context, a *arrival[P]) error {
	r.pair(a)
	_, err := r.wait(ctx)
	r.recycle()
	return err
}

func (c Claim[P]) usedUp() bool { return c.arrival.generation != c.generation }

// begin returns why the message cannot be received, which may be that the context has ended. One that is gone is then used up.
func (c Claim[P]) begin(ended error) error {
	a := c.arrival
	switch err := c.ep.check(Match[P]{}); {
	case err != nil:
		return err
	case c.usedUp():
		return errUsedUp
	case a.receive != nil:
		return errInUse
	case a.borrowed:
		return errBorrowed
	case ended != nil:
		return ended
	}
	err := a.gone
	if err != nil {
		a.free()
	}
	return err
}

// Discard drops the message, unless it is used up. A Recv of it that is in progress gets net.ErrClosed.
func (c Claim[P]) Discard() {
	e, a := c.ep, c.arrival
	if e == nil {
		return
	}
	var sender *Conn[P]
	e.mu.Lock()
	switch {
	case c.usedUp():
	case a.offered:
		sender = a.conn
	default:
		a.free()
	}
	e.unlock()
	if sender == nil {
		return
	}
	if l := c.discardOffered(sender); l != nil {
		e.mu.Lock()
		e.endLoan(l)
		e.unlock()
	}
}

// discardOffered returns the message's loan, if it has one.
func (c Claim[P]) discardOffered(sender *Conn[P]) (l *loan) {
	e, a := c.ep, c.arrival
	sender.conn.Lock()
	defer sender.conn.Unlock()
	e.mu.Lock()
	for !c.usedUp() && a.receive != nil {
		a.receive.Abort(net.ErrClosed)
		sender.unlockEndpoint()
		sender.Update()
		sender.conn.AwaitMoves()
		e.mu.Lock()
	}
	if !c.usedUp() {
		if l = a.loan; l != nil && l.file != nil {
			a.tell(wire.Done, 0)
		}
		a.consume()
	}
	sender.unlockEndpoint()
	sender.conn.Transmit(0)
	return l
}
