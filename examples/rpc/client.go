package main

import (
	"context"
	"sync"

	"github.com/weft/weft"
)

// A client gives each call a tag. A call could receive its reply itself, by that tag. But then nobody would receive
// the reply to a call that has timed out, and enough of those would fill the budget and stop all others.
type client struct {
	server *weft.Peer

	mu      sync.Mutex
	lastTag uint64
	waiting map[uint64]chan weft.Claim

	ended chan struct{}
	err   error // set before ended is closed
}

func dial(ctx context.Context, d *weft.Domain, addr string) (*client, error) {
	e, err := d.NewEndpoint(&weft.EndpointConfig{MaxMessage: maxMessage})
	if err != nil {
		return nil, err
	}
	server, err := e.Dial(ctx, addr)
	if err != nil {
		_ = e.Close() // it has no peer
		return nil, err
	}
	c := &client{server: server, waiting: map[uint64]chan weft.Claim{}, ended: make(chan struct{})}
	go c.dispatch(e)
	return c, nil
}

// dispatch takes every reply, until the connection ends.
func (c *client) dispatch(e *weft.Endpoint) {
	defer close(c.ended)
	for {
		var reply weft.Claim
		if reply, c.err = e.Claim(context.Background(), weft.AnyFrom(c.server)); c.err != nil {
			return
		}
		c.mu.Lock()
		if caller, ok := c.waiting[reply.Tag]; ok {
			delete(c.waiting, reply.Tag)
			caller <- reply
		} else {
			reply.Discard()
		}
		c.mu.Unlock()
	}
}

func (c *client) call(ctx context.Context, request []byte) ([]byte, error) {
	tag, replies := c.begin()
	defer c.end(tag, replies)
	if err := c.server.Send(ctx, tag, request); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return receive(ctx, reply)
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.ended:
		if len(replies) > 0 { // the server has answered before it went
			return receive(ctx, <-replies)
		}
		return nil, c.err
	}
}

func receive(ctx context.Context, reply weft.Claim) ([]byte, error) {
	defer reply.Discard()
	body := make([]byte, reply.Len)
	if err := reply.Recv(ctx, body); err != nil {
		return nil, err
	}
	return body, nil
}

func (c *client) begin() (tag uint64, replies chan weft.Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTag++
	c.waiting[c.lastTag] = make(chan weft.Claim, 1)
	return c.lastTag, c.waiting[c.lastTag]
}

func (c *client) end(tag uint64, replies chan weft.Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.waiting, tag); len(replies) > 0 {
		(<-replies).Discard()
	}
}
