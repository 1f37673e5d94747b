package msg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/notify"
)

// A Claim is one message, taken out of matching. The zero Claim is one that is used up.
type Claim[P any] struct {
	ep         *Endpoint[P]
	arrival    *arrival[P]
	generation uint64
}

var (
	errUsedUp = fmt.Errorf("weft: the claimed message was already received or discarded: %w", net.ErrClosed)
	errInUse  = errors.New("weft: the claimed message is being received")
)

func (a *arrival[P]) claim() Claim[P] {
	a.claimed = true
	return Claim[P]{a.conn.ep, a, a.generation}
}

// Claim waits for a message as Recv does, and takes it without its bytes.
func (e *Endpoint[P]) Claim(ctx context.Context, m Match[P]) (Claim[P], notify.Message[P], error) {
	ended := ctx.Err()
	e.mu.Lock()
	defer e.unlock()
	if err := cmp.Or(e.check(m), ended); err != nil {
		return Claim[P]{}, notify.Message[P]{}, err
	}
	r := e.newReceive(m, nil)
	r.claiming = true
	r.start(e.findMessage(m))
	message, err := r.wait(ctx)
	claim := r.claim
	r.claiming, r.claim = false, Claim[P]{}
	r.recycle()
	return claim, message, err
}

// Recv receives the message. If buf is too short or ctx ends, it stays claimed.
func (c Claim[P]) Recv(ctx context.Context, buf []byte) error {
	e, a, ended := c.ep, c.arrival, ctx.Err()
	if e == nil {
		return errUsedUp
	}
	e.mu.Lock()
	defer e.unlock()
	if err := cmp.Or(e.check(Match[P]{}), c.check(), ended); err != nil {
		return err
	}
	if err := a.gone; err != nil {
		a.free()
		return err
	}
	if a.takable(buf) {
		a.take(buf)
		return nil
	}
	r := e.newReceive(Match[P]{From: a.conn}, buf)
	r.pair(a)
	_, err := r.wait(ctx)
	r.recycle()
	return err
}

func (c Claim[P]) usedUp() bool { return c.arrival.generation != c.generation }

func (c Claim[P]) check() error {
	switch {
	case c.usedUp():
		return errUsedUp
	case c.arrival.receive != nil:
		return errInUse
	}
	return nil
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
	case a.large():
		sender = a.conn
	default:
		a.free()
	}
	e.unlock()
	if sender != nil {
		c.discardLarge(sender)
	}
}

func (c Claim[P]) discardLarge(sender *Conn[P]) {
	e, a := c.ep, c.arrival
	sender.conn.Lock()
	defer sender.conn.Unlock()
	e.mu.Lock()
	for !c.usedUp() && a.receive != nil {
		a.receive.Abort(net.ErrClosed)
		sender.unlockEndpoint()
		sender.Update()
		e.mu.Lock()
	}
	if !c.usedUp() {
		a.consume()
	}
	sender.unlockEndpoint()
	sender.conn.Transmit(0)
}
