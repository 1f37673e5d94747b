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

// Claim waits for a message as Recv does, and takes it without its bytes.
func (e *Endpoint[P]) Claim(ctx context.Context, m Match[P]) (Claim[P], notify.Message[P], error) {
	e.engine.Lock()
	defer e.engine.Unlock()
	if err := cmp.Or(e.check(m), ctx.Err()); err != nil {
		return Claim[P]{}, notify.Message[P]{}, err
	}
	r := e.newReceive(m, nil)
	r.claiming = true
	r.start()
	message, err := r.Wait(ctx)
	claim := r.claim
	r.claiming, r.claim = false, Claim[P]{}
	r.recycle()
	return claim, message, err
}

// Recv receives the message. If buf is too short or ctx ends, it stays claimed.
func (c Claim[P]) Recv(ctx context.Context, buf []byte) error {
	if c.ep == nil {
		return errUsedUp
	}
	c.ep.engine.Lock()
	defer c.ep.engine.Unlock()
	if err := cmp.Or(c.ep.check(Match[P]{}), c.check(), ctx.Err()); err != nil {
		return err
	}
	a := c.arrival
	if err := a.gone; err != nil {
		a.free()
		return err
	}
	r := c.ep.newReceive(Match[P]{From: a.conn}, buf)
	r.pair(a)
	_, err := r.Wait(ctx)
	r.recycle()
	return err
}

func (c Claim[P]) check() error {
	switch {
	case c.arrival.generation != c.generation:
		return errUsedUp
	case c.arrival.receive != nil:
		return errInUse
	}
	return nil
}

// Discard drops the message, unless it is used up. A Recv of it that is in progress gets net.ErrClosed.
func (c Claim[P]) Discard() {
	if c.ep == nil {
		return
	}
	c.ep.engine.Lock()
	defer c.ep.engine.Unlock()
	if a := c.arrival; a.generation == c.generation {
		if a.receive != nil {
			a.receive.Abort(net.ErrClosed)
		}
		a.consume()
	}
}
