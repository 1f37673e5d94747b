package queue

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// Create makes a queue, and returns a handle with all rights. The queue outlasts the handle and the client.
func (c *Client) Create(ctx context.Context, name string, cfg *Config) (*Queue, error) {
	return c.create(ctx, codec.OpCreate, name, cfg)
}

// Ensure is a [Client.Create] that also succeeds if an equal queue exists, so that every process of a pipeline can call it at
// its start. Equal means the same settings once the defaults are filled in, the same tokens, and the same dead-letter queue
// and shared pool; a dead-letter queue that has been closed counts as none.
// Otherwise the error wraps [ErrExists], and names a setting that differs.
func (c *Client) Ensure(ctx context.Context, name string, cfg *Config) (*Queue, error) {
	return c.create(ctx, codec.OpEnsure, name, cfg)
}

func (c *Client) create(ctx context.Context, o codec.Op, name string, cfg *Config) (*Queue, error) {
	cfg = cmp.Or(cfg, &Config{})
	for _, other := range []*Queue{cfg.DeadLetter, cfg.SharePool} {
		if other != nil {
			if err := c.owns(other); err != nil {
				return nil, err
			}
		}
	}
	var settings codec.Encoder
	cfg.settings().Encode(&settings)
	return c.open(ctx, o, name, settings, digestsOf(cfg.Tokens.Put, cfg.Tokens.Get, cfg.Tokens.Manage))
}

// Attach returns a handle to the queue that has this name now. It has the rights that need no token, and those of the
// tokens given. An empty token counts as none, and a wrong one gets [weft.ErrDenied].
func (c *Client) Attach(ctx context.Context, name string, tokens ...string) (*Queue, error) {
	if most := len(codec.Tokens{}); len(tokens) > most {
		return nil, codec.Because(weft.ErrOutOfRange, fmt.Sprintf("a queue has at most %d tokens", most))
	}
	digests := digestsOf(tokens...)
	return c.open(ctx, codec.OpAttach, name, digests, digests)
}

// digestsOf returns the arguments of an attach.
func digestsOf(tokens ...string) (digests []byte) {
	for _, token := range tokens {
		if d := codec.DigestOf(token); token != "" {
			digests = append(digests, d[:]...)
		}
	}
	return digests
}

func (c *Client) open(ctx context.Context, o codec.Op, name string, arguments, digests []byte) (*Queue, error) {
	if err := codec.CheckName(name); err != nil {
		return nil, err
	}
	q := c.newQueue(name) // before the host knows it, so that no notice can come too early
	q.digests = digests
	err := c.retry(ctx, q, func(on *conn) (err error) {
		c.opening.RLock()
		defer c.opening.RUnlock()
		q.grant, err = on.open(ctx, o, q, arguments)
		q.opened.Store(err == nil)
		return err
	})
	if err != nil {
		q.end(codec.ErrClosed)
		return nil, err
	}
	return q, nil
}

// A grant is what the host says of a new handle.
type grant struct {
	rights      Rights
	maxItemSize int
	generation  string // empty if the host is of the first release
	limitsHolds bool
}

func (c *conn) open(ctx context.Context, o codec.Op, q *Queue, arguments []byte) (g grant, err error) {
	k, err := q.begin(c, o)
	if err != nil {
		return g, err
	}
	defer c.end(k)
	k.request.Bytes([]byte(q.name))
	k.request = append(k.request, arguments...)
	if _, err := c.exchange(ctx, k); err != nil {
		return g, err
	}
	results := k.results()
	return grant{Rights(results.Uint8()), results.Size(), string(results.Bytes()), results.Uint64() != 0}, nil
}
