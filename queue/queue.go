package queue

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// A Queue is a client's handle to one queue, and never to a later one of the same name.
type Queue struct {
	client  *Client
	id      uint64
	name    string
	digests []byte // of its tokens, for attaching again
	grant
	opened atomic.Bool // until then the host may not know the handle

	life    context.Context // its cause says why the handle has ended
	cancel  context.CancelCauseFunc
	closed  sync.Once
	closing atomic.Bool // Close is about to hand its items back

	posts  posts
	events events
}

func (c *Client) newQueue(name string) *Queue {
	q := &Queue{client: c, name: name}
	q.life, q.cancel = context.WithCancelCause(c.life)
	q.posts.init(q)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastHandle++
	q.id, c.queues[c.lastHandle] = c.lastHandle, q
	return q
}

func (q *Queue) end(cause error) {
	q.cancel(cause)
	q.client.mu.Lock()
	defer q.client.mu.Unlock()
	delete(q.client.queues, q.id)
}

func (q *Queue) begin(c *conn, o codec.Op) (*call, error) {
	if q.life.Err() != nil {
		return nil, q.Err()
	}
	return c.begin(o, q.id)
}

// retry is Client.retry for a call on this handle.
func (q *Queue) retry(ctx context.Context, call func(*conn) error) error {
	return q.explain(q.client.retry(ctx, q, call))
}

// command is a call that has no results.
func (q *Queue) command(ctx context.Context, o codec.Op, arguments []byte) error {
	return q.retry(ctx, func(c *conn) error {
		if err := q.Err(); err != nil {
			return err
		}
		return c.command(ctx, o, q.id, arguments)
	})
}

// explain corrects the error of a call that Close has overtaken: the host takes any handle it has forgotten for destroyed.
func (q *Queue) explain(err error) error {
	if errors.Is(err, ErrDestroyed) && errors.Is(q.Err(), codec.ErrClosed) {
		return codec.ErrClosed
	}
	return err
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.name }

// Rights returns what the handle may do.
func (q *Queue) Rights() Rights { return q.rights }

// MaxItemSize returns the longest payload that the queue takes.
func (q *Queue) MaxItemSize() int { return q.maxItemSize }

// Done is closed when the handle has ended. It then needs no Close.
func (q *Queue) Done() <-chan struct{} { return q.life.Done() }

// Err is nil until then. Afterwards it wraps [ErrDestroyed], [ErrEvicted], [ErrHostLost] or net.ErrClosed.
func (q *Queue) Err() error { return q.client.cause(q.life) }

// Close gives the asynchronous puts [ClientConfig.Grace] to go in, and cancels the rest. It returns the first error of
// one that [Queue.Flush] has not reported. Then it ends the calls that wait, and hands back the items that were got
// through the handle, whose bytes are no longer valid. Buffers stay the client's, and the queue stays.
func (q *Queue) Close() (err error) {
	q.closed.Do(func() {
		err = q.posts.finish(time.Now().Add(q.client.cfg.Grace))
		q.end(codec.ErrClosed)
		q.closing.Store(true)
		// If the host is slow this goes on, and if it is gone there is nothing to do.
		c := q.client.current.Load()
		_ = c.patiently(func(ctx context.Context) error {
			return cmp.Or(c.cleanups.await(ctx, q.client), c.detach(ctx, q.id))
		})
	})
	return err
}

// CloseWrite closes the queue for the puts of all clients, after this handle's asynchronous ones. Those that wait and
// all later ones get [ErrWriteClosed]. Gets drain the queue, and then give io.EOF. It needs the right to manage.
func (q *Queue) CloseWrite(ctx context.Context) error {
	if err := q.posts.await(ctx); err != nil {
		return err
	}
	return q.command(ctx, codec.OpCloseWrite, nil)
}

// Destroy removes the queue with its items and routes. Every call on it, waiting or later, gets [ErrDestroyed]. What
// clients have borrowed stays valid until they release it. It needs the right to manage.
func (q *Queue) Destroy(ctx context.Context) error {
	err := q.command(ctx, codec.OpDestroy, nil)
	if err == nil || errors.Is(err, ErrDestroyed) {
		q.end(ErrDestroyed)
	}
	return err
}

// Evict ends the handles that another client has to the queue, with [ErrEvicted], and delivers their items again. The client is
// given as [Holder.Client]; one that has no handle gets [ErrNotFound]. It needs the right to manage.
//
// The client stays connected, and may attach again. Since it may still touch the bytes of its items and buffers, the host reuses
// that memory only once the client has released it or is gone.
func (q *Queue) Evict(ctx context.Context, client string) error {
	var id codec.Encoder
	id.Bytes([]byte(client[:min(len(client), MaxName)]))
	return q.command(ctx, codec.OpEvict, id)
}

// Bind adds routes to other queues, all at once. From then on the host moves each item of q to all of them, in order and
// with no copy of a buffer, and q refuses gets. An item stays in q until the last has had room for it.
//
// It needs the right to manage q, and handles of the same client with the right to put. A route that would close a cycle,
// dead-letter queues included, or that leads to a queue with a lower MaxItemSize, gets [ErrInvalid]. A route ends when
// its end is closed for writing or destroyed. A queue can have 64.
func (q *Queue) Bind(ctx context.Context, to ...*Queue) error {
	return q.changeRoutes(ctx, codec.OpBind, to)
}

// Unbind removes routes. An item that was waiting for room at their ends alone stays in q.
func (q *Queue) Unbind(ctx context.Context, from ...*Queue) error {
	return q.changeRoutes(ctx, codec.OpUnbind, from)
}

func (q *Queue) changeRoutes(ctx context.Context, o codec.Op, others []*Queue) error {
	if len(others) > codec.MaxRoutes {
		return codec.ErrTooManyRoutes
	}
	var ids codec.Encoder
	for _, other := range others {
		if err := q.client.owns(other); err != nil {
			return err
		}
		ids.Uint64(other.id)
	}
	return q.command(ctx, o, ids)
}
