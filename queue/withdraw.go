package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// readGrace bounds the wait of a cancelled call that has no outcome to learn. It is for the item of a get, which is then
// back in its queue when the get returns, unless the host is slow.
const readGrace = 100 * time.Millisecond

var errNoAnswer = errors.New("the host has not answered in time")

// withdraw cancels a call and waits for its reply, for a while. What a reply brings that nobody sees is given back.
func (c *conn) withdraw(k *call) error {
	result, gaveUp, done := make(chan error), make(chan struct{}), make(chan struct{})
	c.client.spawn(func() {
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
			c.shelve(newCall(k.tag)) // first, since cleaning up may have to wait for it
			c.cleanUpAfter(k)
		}
	})
	patience := c.client.cfg.Grace
	if k.op().Reads() {
		patience = min(patience, readGrace)
	}
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		k.abandoned = true
		close(gaveUp)
		c.addCleanup(done)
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
func (c *conn) insistIf(ctx context.Context, overwrote bool, step func(context.Context) error) error {
	err := step(ctx)
	if !overwrote || !undoneBy(ctx, err) {
		return err
	}
	longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.client.cfg.Grace)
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

// cleanUpAfter follows the reply to a call that was abandoned. It does not matter which of the holds that has consumed.
func (c *conn) cleanUpAfter(k *call) {
	c.releaseAll(codec.Returned, k.passing)
	if k.overwrote() {
		c.releaseAll(codec.Unseen, k.deliveries())
	}
	if o := k.op(); o == codec.OpCreate || o == codec.OpEnsure || o == codec.OpAttach {
		_ = c.detach(context.Background(), binary.LittleEndian.Uint64(k.request)>>8)
	}
}

// abandon gives back holds that the caller never saw, and waits no longer for that than a cancelled get does.
func (c *conn) abandon(holds ...uint64) {
	done := make(chan struct{})
	c.client.spawn(func() {
		defer close(done)
		c.releaseAll(codec.Unseen, holds)
	})
	select {
	case <-done:
	case <-time.After(min(c.client.cfg.Grace, readGrace)):
		c.addCleanup(done)
	}
}

// patiently is for calls that have no context. It waits for f for the grace period, and then leaves it to go on.
func (c *conn) patiently(f func(context.Context) error) error {
	result := make(chan error, 1)
	c.client.spawn(func() { result <- f(context.Background()) })
	select {
	case err := <-result:
		return err
	case <-time.After(c.client.cfg.Grace):
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, errNoAnswer)
	}
}
