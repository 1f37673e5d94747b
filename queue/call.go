package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/queue/host"
)

// A call is one exchange with the host. It is used again for later ones.
type call struct {
	tag     uint64
	request codec.Encoder
	reply   []byte
	decoder codec.Decoder
	slab    *slab
	// passing is the holds that the request gives up. If its outcome stays unknown, they are released for the caller.
	passing   []uint64
	abandoned bool // to the goroutine that awaits the reply

	local host.Call // if the host is in this process
}

var errNoCallFree = codec.Because(weft.ErrOutOfRange, fmt.Sprintf("a client can have %d calls in progress", codec.MaxCalls))

func (c *conn) begin(o codec.Op, handle uint64) (*call, error) {
	k := c.first
	if !c.firstIdle.CompareAndSwap(true, false) {
		if k = c.idleCall(); k == nil {
			return nil, errNoCallFree
		}
	}
	k.start(o, handle)
	return k, nil
}

// beginGivingBack is begin for a call that those in progress may be waiting for. If they are all that a client can have,
// it waits for the one in reserve, which the host always answers at once.
func (c *conn) beginGivingBack(ctx context.Context, o codec.Op, handle uint64) (*call, error) {
	if k, err := c.begin(o, handle); err == nil {
		return k, nil
	}
	select {
	case k := <-c.reserve:
		k.start(o, handle)
		return k, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (k *call) start(o codec.Op, handle uint64) {
	k.request, k.passing = binary.LittleEndian.AppendUint64(k.request[:0], handle<<8|uint64(o)), k.passing[:0]
}

func (c *conn) idleCall() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		k := c.idle[last]
		c.idle = c.idle[:last]
		return k
	}
	if c.calls == codec.MaxCalls {
		return nil
	}
	c.calls++
	return newCall(c.calls)
}

func newCall(tag uint64) *call {
	return &call{tag: tag, reply: make([]byte, 0, 128)}
}

func (c *conn) end(k *call) {
	switch {
	case k.abandoned:
	case k == c.first:
		c.firstIdle.Store(true)
	default:
		c.shelve(k)
	}
}

func (c *conn) shelve(k *call) {
	if k.tag == codec.ReserveTag {
		c.reserve <- k
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) >= codec.KeptReplies && max(cap(k.request), cap(k.reply)) > codec.ShortReply {
		k = newCall(k.tag)
	}
	c.idle = append(c.idle, k)
}

func (k *call) op() codec.Op { return codec.Op(k.request[0]) }

// results is valid until the call ends.
func (k *call) results() *codec.Decoder {
	k.decoder = codec.Decoder{Data: k.reply, At: codec.ReplyStart}
	return &k.decoder
}

// outcome reads the start of the reply.
func (k *call) outcome() (count int, err error) {
	if len(k.reply) < codec.ReplyStart {
		return 0, codec.ErrMalformed
	}
	count = int(min(binary.LittleEndian.Uint32(k.reply[4:]), codec.MaxMessage))
	if k.reply[0] != 0 {
		err = codec.DecodeOutcome(binary.LittleEndian.Uint16(k.reply), k.reply[codec.ReplyStart:])
	}
	return count, err
}

// exchange sends k's request and waits for the reply.
func (c *conn) exchange(ctx context.Context, k *call) (count int, err error) {
	sent, err := c.line.ask(ctx, k)
	switch {
	case err == nil:
		return k.outcome()
	case !sent, ctx.Err() == nil && c.neverServed(err):
		return 0, c.explain(ctx, err)
	case ctx.Err() == nil:
		return 0, k.unanswered(c.explain(ctx, err))
	}
	if err := c.withdraw(k); err != nil && !k.op().Reads() {
		return 0, k.unanswered(err)
	} else if k.op().Reads() && (err != nil || !k.overwrote()) {
		return 0, ctx.Err()
	}
	if count, err = k.outcome(); errors.Is(err, context.Canceled) {
		err = ctx.Err()
	}
	return count, err
}

// neverServed reports whether a request whose wait has failed with err has had no effect. A host that stops says so behind its last
// reply to any that had one. But a reply that has arrived is dropped if this end closes.
func (c *conn) neverServed(err error) bool {
	if !errors.Is(err, io.EOF) && !errors.Is(err, weft.ErrPeerLost) {
		return false
	}
	<-c.drained
	return c.stopped.Load()
}

// explain puts an error of the line in this package's terms.
func (c *conn) explain(ctx context.Context, err error) error {
	if cause := ctx.Err(); cause != nil && errors.Is(err, cause) {
		return cause
	}
	c.fail(lineEnded(err))
	return c.err()
}

func (k *call) unanswered(cause error) error {
	if k.op().Reads() {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}
