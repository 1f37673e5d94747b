package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// ClientConfig is the settings of a Client. A nil ClientConfig, and each zero field, means the default.
type ClientConfig struct {
	_ struct{}

	// Grace is how long a call whose context has ended waits for the host to say what became of it, before it gives
	// [ErrOutcomeUnknown]. It also bounds the calls that have no context. The default is 2 seconds.
	Grace time.Duration
	// Name is what [Status.Holders] shows for this client, to every other. It has up to [MaxName] bytes.
	Name string
	// Reconnect, if set, is how long the client keeps dialling after it has lost the host, before it ends with [ErrHostLost].
	// Meanwhile its calls wait, as they do for a slow host, and then go on. Only a call that may have taken effect is not
	// made again: it gives ErrOutcomeUnknown.
	//
	// Each handle is attached again if the host still has that very queue, and otherwise ends with [ErrDestroyed]. Items
	// and buffers belong to the connection on which they came, so calls that pass them give ErrHostLost.
	Reconnect time.Duration
	// Logger is told when a client that reconnects loses its host, and when it is back. By default nothing is logged.
	Logger *slog.Logger
}

const defaultGrace = 2 * time.Second

// A Client is a connection to a host. Unless [ClientConfig.Reconnect] is set, it ends when it loses that host.
//
// It can have 8,192 calls in progress and 4,096 handles, and hold 1,048,576 items and buffers.
type Client struct {
	cfg    ClientConfig
	domain context.Context // of the Domain
	local  bool
	life   context.Context // its cause says why the client has ended
	fail   context.CancelCauseFunc

	current atomic.Pointer[conn]
	opening sync.RWMutex // read-locked from the request for a handle until that is marked as opened
	copying sync.RWMutex // see whileHeld

	mu         sync.Mutex
	queues     map[uint64]*Queue
	lastHandle uint64
	closing    bool
	running    sync.WaitGroup
	closed     sync.Once
}

func newClient(d *weft.Domain, cfg ClientConfig) *Client {
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	c := &Client{cfg: cfg, domain: d.Context(), queues: map[uint64]*Queue{}}
	c.life, c.fail = context.WithCancelCause(c.domain)
	return c
}

// Done is closed when the host is gone for good, or the client has been closed.
func (c *Client) Done() <-chan struct{} { return c.life.Done() }

// Err is nil until then. Afterwards it wraps [ErrHostLost] or net.ErrClosed.
func (c *Client) Err() error { return c.cause(c.life) }

// cause returns why the life of c, or of one of its connections or handles, has ended.
func (c *Client) cause(life context.Context) error {
	err := context.Cause(life)
	switch {
	case err == nil || err != context.Cause(c.domain): //nolint:errorlint // it is that very error
		return err
	case c.local:
		return ErrHostLost
	}
	return codec.ErrClosed
}

// Close ends the client's asynchronous puts as [Queue.Close] does, and then its connection. The items that it holds go
// back to their queues, and the buffers to their pools. A buffer of [Host.NewClient] is the pool's own memory: stop writing first.
func (c *Client) Close() (err error) {
	c.closed.Do(func() {
		deadline := time.Now().Add(c.cfg.Grace)
		queues := c.handles()
		results := make([]error, len(queues))
		var finishing sync.WaitGroup
		for i, q := range queues {
			finishing.Go(func() { results[i] = q.posts.finish(deadline) })
		}
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		_ = c.current.Load().cleanups.await(ctx, c) // the host takes it all back anyway
		finishing.Wait()

		c.copying.Lock()
		c.fail(codec.ErrClosed)
		c.copying.Unlock()
		c.mu.Lock()
		c.closing = true
		c.mu.Unlock()
		c.current.Load().line.close()
		c.running.Wait()
		c.current.Load().forgetPools()
		c.forgetHandles()
		err = errors.Join(results...)
	})
	return err
}

// whileHeld copies to or from a local pool, unless the client has ended. Close waits for that, since the host then lends the
// memory to another.
func (c *Client) whileHeld(transfer func()) error {
	c.copying.RLock()
	defer c.copying.RUnlock()
	if err := c.Err(); err != nil {
		return err
	}
	transfer()
	return nil
}

// handles returns those that have not ended, oldest first.
func (c *Client) handles() []*Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.queues), func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
}

// openHandles leaves out those that Create or Attach has yet to return.
func (c *Client) openHandles() []*Queue {
	return slices.DeleteFunc(c.handles(), func(q *Queue) bool { return !q.opened.Load() })
}

func (c *Client) endHandle(id uint64, cause error) {
	c.mu.Lock()
	q := c.queues[id]
	c.mu.Unlock()
	if q != nil {
		q.end(cause)
	}
}

// forgetHandles is for a client that has ended.
func (c *Client) forgetHandles() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.queues)
}

// Alive asks the host which of the client's open handles still have their queue, and returns those, oldest first. The
// others need not be closed.
func (c *Client) Alive(ctx context.Context) ([]*Queue, error) {
	var alive []*Queue
	for _, q := range c.openHandles() {
		switch _, err := q.Status(ctx); {
		case err == nil:
			alive = append(alive, q)
		case errors.Is(err, ErrDestroyed), errors.Is(err, ErrEvicted):
			q.end(err)
		case q.Err() == nil:
			return nil, err
		}
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	return alive, nil
}

// owns checks a handle that is the argument of a call.
func (c *Client) owns(q *Queue) error {
	if q == nil || q.client != c {
		return codec.Because(ErrInvalid, "the other queue needs a handle of the same client")
	}
	return q.Err()
}

// spawn runs f on a goroutine that Close waits for. After that, f must find at once that the client is closed.
func (c *Client) spawn(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		go f()
	} else {
		c.running.Go(f)
	}
}
