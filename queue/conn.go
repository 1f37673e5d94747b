package queue

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/queue/codec"
)

// A conn is one connection of a client. The numbers of calls, holds and pools mean nothing on another.
type conn struct {
	client *Client
	line   line
	life   context.Context // its cause says why the connection has ended
	fail   context.CancelCauseFunc

	// A client that makes one call at a time takes no lock for it, and keeps to one tag, for which Weft is quickest.
	first     *call
	firstIdle atomic.Bool

	reserve  chan *call // see beginGivingBack
	cleanups cleanups

	drained  chan struct{} // closed when a remote connection has ended and its notices have been read
	stopped  atomic.Bool   // one of them was NoticeStopped
	replaced chan struct{} // closed when the client has a newer connection

	mu       sync.Mutex
	idle     []*call
	calls    uint64
	mappings map[mappingKey]*mapping
}

// newConn leaves it to the caller to set the line.
func (c *Client) newConn() *conn {
	n := &conn{
		client: c, life: c.life, fail: c.fail, first: newCall(1), calls: 1, reserve: make(chan *call, 1),
		drained: make(chan struct{}), replaced: make(chan struct{}), mappings: map[mappingKey]*mapping{},
	}
	if c.cfg.Reconnect > 0 { // otherwise the two end together
		n.life, n.fail = context.WithCancelCause(c.life)
	}
	n.firstIdle.Store(true)
	n.reserve <- newCall(codec.ReserveTag)
	return n
}

func (c *conn) err() error { return c.client.cause(c.life) }

// notice may be called under the lock of a local host.
func (c *conn) notice(message []byte) {
	d := codec.Decoder{Data: message}
	switch kind, id, detail := d.Uint8(), d.Uint64(), d.Uint8(); {
	case kind == codec.NoticeDestroyed && detail == codec.ByEviction:
		c.client.endHandle(id, ErrEvicted)
	case kind == codec.NoticeDestroyed:
		c.client.endHandle(id, ErrDestroyed)
	case kind == codec.NoticePoolClosed:
		c.forgetPool(id)
	case kind == codec.NoticeStopped:
		c.stopped.Store(true)
	}
}

// command is a call that has no results.
func (c *conn) command(ctx context.Context, o codec.Op, handle uint64, arguments []byte) error {
	k, err := c.begin(o, handle)
	if err != nil {
		return err
	}
	defer c.end(k)
	k.request = append(k.request, arguments...)
	_, err = c.exchange(ctx, k)
	return err
}
