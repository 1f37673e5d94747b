package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
}

const defaultGrace = 2 * time.Second

// A Client is a connection to a host. It never connects again, so none of its handles can reach another host's queue.
//
// It can have 8,192 calls in progress and 4,096 handles, and hold 1,048,576 items and buffers.
type Client struct {
	line   line
	grace  time.Duration
	domain context.Context // of the Domain
	local  bool
	life   context.Context // ends with the connection; its cause says why
	fail   context.CancelCauseFunc

	// A client that makes one call at a time takes no lock for it, and keeps to one tag, for which Weft is quickest.
	first     *call
	firstIdle atomic.Bool

	reserve chan *call // see beginGivingBack
	arrears arrears
	copying sync.RWMutex // see whileHeld

	mu         sync.Mutex
	idle       []*call
	calls      uint64
	queues     map[uint64]*Queue
	lastHandle uint64
	mappings   map[mappingKey]*mapping
	closing    bool
	running    sync.WaitGroup
	closed     sync.Once
}

func newClient(d *weft.Domain, grace time.Duration) *Client {
	c := &Client{grace: grace, domain: d.Context(), first: newCall(1), calls: 1, queues: map[uint64]*Queue{}, mappings: map[mappingKey]*mapping{}}
	c.life, c.fail = context.WithCancelCause(c.domain)
	c.firstIdle.Store(true)
	c.reserve = make(chan *call, 1)
	c.reserve <- newCall(codec.ReserveTag)
	return c
}

// Dial connects to the host that listens at addr, from an endpoint of its own, as [weft.Endpoint.Dial] does. Closing
// the client leaves d open, and closing d ends the client.
func Dial(ctx context.Context, d *weft.Domain, addr string, cfg *ClientConfig) (*Client, error) {
	if d == nil {
		return nil, errNoDomain
	}
	grace := cmp.Or(cfg, &ClientConfig{}).Grace
	if grace < 0 {
		return nil, codec.Because(weft.ErrOutOfRange, "Grace is negative")
	}
	l, err := dialLine(ctx, d, addr)
	if err != nil {
		return nil, err
	}
	c := newClient(d, cmp.Or(grace, defaultGrace))
	c.line = l
	c.spawn(func() {
		c.fail(l.listen(c.notice))
		c.forgetAll()
	})
	return c, nil
}

// Done is closed when the host is gone or the client has been closed.
func (c *Client) Done() <-chan struct{} { return c.life.Done() }

// Err is nil until then. Afterwards it wraps [ErrHostLost] or net.ErrClosed.
func (c *Client) Err() error { return c.cause(c.life) }

// cause returns why the life of c, or of one of its handles, has ended.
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
		deadline := time.Now().Add(c.grace)
		queues := c.handles()
		results := make([]error, len(queues))
		var finishing sync.WaitGroup
		for i, q := range queues {
			finishing.Go(func() { results[i] = q.posts.finish(deadline) })
		}
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		_ = c.arrears.await(ctx, c) // the host takes it all back anyway
		finishing.Wait()

		c.copying.Lock()
		c.fail(codec.ErrClosed)
		c.copying.Unlock()
		c.mu.Lock()
		c.closing = true
		c.mu.Unlock()
		c.line.close()
		c.running.Wait()
		c.forgetAll()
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

func (c *Client) handles() []*Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.queues), func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
}

// Alive asks the host which of the client's open handles still have their queue, and returns those, oldest first. The
// others need not be closed.
func (c *Client) Alive(ctx context.Context) ([]*Queue, error) {
	var alive []*Queue
	for _, q := range c.handles() {
		if !q.opened.Load() {
			continue
		}
		switch _, err := q.Status(ctx); {
		case err == nil:
			alive = append(alive, q)
		case errors.Is(err, ErrDestroyed):
			q.end(ErrDestroyed)
		case q.Err() == nil:
			return nil, err
		}
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	return alive, nil
}

// Create makes a queue, and returns a handle with all rights. The queue outlasts the handle and the client.
func (c *Client) Create(ctx context.Context, name string, cfg *Config) (*Queue, error) {
	cfg = cmp.Or(cfg, &Config{})
	for _, other := range []*Queue{cfg.DeadLetter, cfg.SharePool} {
		if other != nil {
			if err := c.owns(other); err != nil {
				return nil, err
			}
		}
	}
	return c.open(ctx, codec.OpCreate, name, cfg.settings().Encode)
}

// Attach returns a handle to the queue that has this name now. It has the rights that need no token, and those of the
// tokens given. An empty token counts as none, and a wrong one gets [weft.ErrDenied].
func (c *Client) Attach(ctx context.Context, name string, tokens ...string) (*Queue, error) {
	if len(tokens) > len(codec.Tokens{}) {
		return nil, codec.Because(weft.ErrOutOfRange, fmt.Sprintf("a queue has at most %d tokens", len(codec.Tokens{})))
	}
	return c.open(ctx, codec.OpAttach, name, func(e *codec.Encoder) {
		for _, token := range tokens {
			if d := codec.DigestOf(token); token != "" {
				*e = append(*e, d[:]...)
			}
		}
	})
}

func (c *Client) open(ctx context.Context, o codec.Op, name string, arguments func(*codec.Encoder)) (*Queue, error) {
	if err := codec.CheckName(name); err != nil {
		return nil, err
	}
	q := c.newQueue(name) // before the host knows it, so that no notice can come too early
	k, err := q.begin(o)
	if err == nil {
		defer c.end(k)
		k.request.Bytes([]byte(name))
		arguments(&k.request)
		_, err = c.exchange(ctx, k)
	}
	if err != nil {
		q.end(codec.ErrClosed)
		return nil, err
	}
	results := k.results()
	q.rights, q.maxItemSize = Rights(results.Uint8()), results.Size()
	q.opened.Store(true)
	return q, nil
}

// owns checks a handle that is the argument of a call.
func (c *Client) owns(q *Queue) error {
	if q == nil || q.client != c {
		return codec.Because(ErrInvalid, "the other queue needs a handle of the same client")
	}
	return q.Err()
}

// notice may be called under the lock of a local host.
func (c *Client) notice(kind byte, id uint64) {
	switch kind {
	case codec.NoticeDestroyed:
		c.mu.Lock()
		q := c.queues[id]
		c.mu.Unlock()
		if q != nil {
			q.end(ErrDestroyed)
		}
	case codec.NoticePoolClosed:
		c.forgetPool(id)
	}
}

// forgetAll frees what a client that has ended no longer needs. A mapping stays while anything in it is borrowed.
func (c *Client) forgetAll() {
	c.mu.Lock()
	keys := slices.Collect(maps.Keys(c.mappings))
	clear(c.queues)
	c.mu.Unlock()
	for _, key := range keys {
		c.forget(key)
	}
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
