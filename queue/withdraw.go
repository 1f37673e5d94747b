package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// readGrace bounds the wait of a cancelled call that has no outcome to learn. It is for the item of a get, which is then
// back in its queue when the get returns, unless the host is slow.
const readGrace = 100 * time.Millisecond

var errNoAnswer = errors.New("the host has not answered in time")

// withdraw cancels a call and waits for its reply, for a while. What a reply brings that nobody sees is given back.
func (c *Client) withdraw(k *call) error {
	result, gaveUp, done := make(chan error), make(chan struct{}), make(chan struct{})
	c.spawn(func() {
		defer close(done)
		err := c.line.cancel(k)
		if err != nil {
			k.reply = k.reply[:0] // it is that of an earlier call
			err = c.explain(context.Background(), err)
		} else if k.op().Lends() && !k.overwrote() {
			c.releaseAll(codec.Unseen, k.deliveries())
		}
		select {
		case result <- err:
		case <-gaveUp:
			c.shelve(newCall(k.tag)) // first, since mopping up may have to wait for it
			c.mopUp(k)
		}
	})
	patience := c.grace
	if k.op().Reads() {
		patience = min(patience, readGrace)
	}
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		k.abandoned = true
		close(gaveUp)
		c.owe(done)
		return errNoAnswer
	}
}

// deliveries returns the holds that k's reply has brought.
func (k *call) deliveries() (holds []uint64) {
	if _, err := k.outcome(); err != nil {
		return nil
	}
	var d delivery
	for rest, ok := d.cut(k.reply[codec.ReplyStart:]); ok; rest, ok = d.cut(rest) {
		if d.hold != 0 {
			holds = append(holds, d.hold)
		}
	}
	return holds
}

// overwrote reports whether k's reply has a buffer for which items were dropped. That cannot be undone, so the call
// goes on though its context has ended.
func (k *call) overwrote() bool {
	if _, err := k.outcome(); err != nil || k.op() != codec.OpTake {
		return false
	}
	var d delivery
	_, ok := d.cut(k.reply[codec.ReplyStart:])
	return ok && d.deliveries > 0
}

// insistIf runs a step of a call. If the call has overwritten items and ctx ends the step, it runs the step again with
// the grace period.
func (c *Client) insistIf(ctx context.Context, overwrote bool, step func(context.Context) error) error {
	err := step(ctx)
	if !overwrote || !undoneBy(ctx, err) {
		return err
	}
	longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.grace)
	defer cancel()
	if again := step(longer); !undoneBy(longer, again) {
		return again
	}
	return err
}

// undoneBy reports whether err says that a step has had no effect because ctx has ended.
func undoneBy(ctx context.Context, err error) bool {
	return err != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, ErrOutcomeUnknown)
}

// mopUp follows the reply to a call that was abandoned. It does not matter which of the holds that has consumed.
func (c *Client) mopUp(k *call) {
	c.releaseAll(codec.Returned, k.passing)
	if k.overwrote() {
		c.releaseAll(codec.Unseen, k.deliveries())
	}
	if o := k.op(); o == codec.OpCreate || o == codec.OpAttach {
		_ = c.detach(context.Background(), binary.LittleEndian.Uint64(k.request)>>8)
	}
}

// abandon gives back holds that the caller never saw, and waits no longer for that than a cancelled get does.
func (c *Client) abandon(holds ...uint64) {
	done := make(chan struct{})
	c.spawn(func() {
		defer close(done)
		c.releaseAll(codec.Unseen, holds)
	})
	select {
	case <-done:
	case <-time.After(min(c.grace, readGrace)):
		c.owe(done)
	}
}

// patiently is for calls that have no context. It waits for f for the grace period, and then leaves it to go on.
func (c *Client) patiently(f func(context.Context) error) error {
	result := make(chan error, 1)
	c.spawn(func() { result <- f(context.Background()) })
	select {
	case err := <-result:
		return err
	case <-time.After(c.grace):
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, errNoAnswer)
	}
}

// arrears is what a client still has to give back for calls that have returned without waiting for a slow host. A get
// must not overtake that: it would pass over an item, or come to an end that is none. Nor must a Close, at which the host
// counts the delivery of every item that is held.
type arrears struct {
	latest atomic.Pointer[debt] // nil if all is paid
}

// A debt is settled when it and all earlier ones are paid, so a call has only the latest to wait for.
type debt struct{ settled chan struct{} }

// owe keeps the client in arrears until paid is closed.
func (c *Client) owe(paid <-chan struct{}) {
	d := &debt{make(chan struct{})}
	earlier := c.arrears.latest.Swap(d)
	c.spawn(func() {
		<-paid
		if earlier != nil {
			<-earlier.settled
		}
		c.arrears.latest.CompareAndSwap(d, nil)
		close(d.settled)
	})
}

// A lifetime is a client or a handle.
type lifetime interface {
	Done() <-chan struct{}
	Err() error
}

// await waits for those that there are now, unless the life of the handle or the client ends first.
func (a *arrears) await(ctx context.Context, life lifetime) error {
	d := a.latest.Load()
	if d == nil {
		return nil
	}
	select {
	case <-d.settled:
		return nil
	case <-life.Done():
		return life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
