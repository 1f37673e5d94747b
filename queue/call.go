package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft"
)

// A call is one exchange with the host. It is used again for later ones.
type call struct {
	tag     uint64
	request encoder
	reply   []byte
	decoder decoder
	slab    *slab
	// passing is the holds that the request gives up. If its outcome stays unknown, they are released for the caller.
	passing   []uint64
	abandoned bool // to the goroutine that awaits the reply

	// With a local host, under its lock.
	answered, receiving, sleeping bool
	wake                          chan struct{}
}

// readGrace bounds the wait of a cancelled call that has no outcome to learn. It is for the item of a get, which is then
// back in its queue when the get returns, unless the host is slow.
const readGrace = 100 * time.Millisecond

var errNoCallFree = because(weft.ErrOutOfRange, fmt.Sprintf("a client can have %d calls in progress", maxCalls))

func (c *Client) begin(o op, handle uint64) (*call, error) {
	k := c.first
	if !c.firstIdle.CompareAndSwap(true, false) {
		if k = c.idleCall(); k == nil {
			return nil, errNoCallFree
		}
	}
	k.request, k.passing = binary.LittleEndian.AppendUint64(k.request[:0], handle<<8|uint64(o)), k.passing[:0]
	return k, nil
}

func (c *Client) idleCall() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		k := c.idle[last]
		c.idle = c.idle[:last]
		return k
	}
	if c.calls == maxCalls {
		return nil
	}
	c.calls++
	return newCall(c.calls)
}

func newCall(tag uint64) *call {
	return &call{tag: tag, reply: make([]byte, 0, 128), wake: make(chan struct{}, 1)}
}

func (c *Client) end(k *call) {
	switch {
	case k.abandoned:
	case k == c.first:
		c.firstIdle.Store(true)
	default:
		c.shelve(k)
	}
}

func (c *Client) shelve(k *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, k)
}

func (k *call) op() op { return op(k.request[0]) }

// results is valid until the call ends.
func (k *call) results() *decoder {
	k.decoder = decoder{data: k.reply, at: replyStart}
	return &k.decoder
}

// outcome reads the start of the reply.
func (k *call) outcome() (count int, err error) {
	if len(k.reply) < replyStart {
		return 0, errMalformed
	}
	count = int(min(binary.LittleEndian.Uint32(k.reply[4:]), maxMessage))
	if k.reply[0] != 0 {
		err = decodeOutcome(k.reply[0], k.reply[replyStart:])
	}
	return count, err
}

// exchange sends k's request and waits for the reply.
func (c *Client) exchange(ctx context.Context, k *call) (count int, err error) {
	sent, err := c.line.ask(ctx, k)
	switch {
	case err == nil:
		return k.outcome()
	case !sent:
		return 0, c.explain(ctx, err)
	case ctx.Err() == nil:
		return 0, k.unanswered(c.explain(ctx, err))
	}
	if err := c.withdraw(k); err != nil && !k.op().reads() {
		return 0, k.unanswered(err)
	} else if k.op().reads() {
		return 0, ctx.Err()
	}
	if count, err = k.outcome(); errors.Is(err, context.Canceled) {
		err = ctx.Err()
	}
	return count, err
}

// explain puts an error of the line in this package's terms.
func (c *Client) explain(ctx context.Context, err error) error {
	if cause := ctx.Err(); cause != nil && errors.Is(err, cause) {
		return cause
	}
	c.fail(lineEnded(err))
	return c.Err()
}

func (k *call) unanswered(cause error) error {
	if k.op().reads() {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}

var errNoAnswer = errors.New("the host has not answered in time")

// withdraw cancels a call and waits for its reply, for a while. What a reply brings that nobody sees is given back.
func (c *Client) withdraw(k *call) error {
	result, gaveUp := make(chan error), make(chan struct{})
	c.spawn(func() {
		err := c.line.cancel(k)
		if err != nil {
			err = c.explain(context.Background(), err)
		} else if k.op().lends() {
			c.abandon(k.deliveries()...)
		}
		select {
		case result <- err:
		case <-gaveUp:
			c.shelve(newCall(k.tag)) // first, since mopping up may have to wait for it
			c.mopUp(k)
		}
	})
	patience := c.grace
	if k.op().reads() {
		patience = min(patience, readGrace)
	}
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		k.abandoned = true
		close(gaveUp)
		return errNoAnswer
	}
}

// deliveries returns the holds that k's reply has brought.
func (k *call) deliveries() (holds []uint64) {
	if _, err := k.outcome(); err != nil {
		return nil
	}
	var d delivery
	for rest, ok := d.cut(k.reply[replyStart:]); ok; rest, ok = d.cut(rest) {
		if d.hold != 0 {
			holds = append(holds, d.hold)
		}
	}
	return holds
}

// mopUp follows the reply to a call that was abandoned. It does not matter which of the holds that has consumed.
func (c *Client) mopUp(k *call) {
	c.releaseAll(returned, k.passing)
	if o := k.op(); o == opCreate || o == opAttach {
		insist(func() error {
			return c.command(context.Background(), opDetach, binary.LittleEndian.Uint64(k.request)>>8)
		})
	}
}

// insist makes a call that the program cannot repeat, and so waits until the client has room for it.
func insist(call func() error) {
	for pause := time.Millisecond; errors.Is(call(), errNoCallFree); pause = min(2*pause, readGrace) {
		time.Sleep(pause)
	}
}

// command is a call whose arguments are IDs, and that has no results.
func (c *Client) command(ctx context.Context, o op, handle uint64, ids ...uint64) error {
	k, err := c.begin(o, handle)
	if err != nil {
		return err
	}
	defer c.end(k)
	for _, id := range ids {
		k.request.u64(id)
	}
	_, err = c.exchange(ctx, k)
	return err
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
