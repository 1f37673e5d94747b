package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

// A conn is one end of a connection. It both makes calls and serves them.
type conn struct {
	host     *host
	peer     *weft.Peer
	peerDone <-chan struct{}
	theirs   hello
	posts    weft.Notify // for signals that nobody waits for
	client   Client      // that is bound to this connection
	buffers  buffers

	// Of the calls that this end makes. The limit is closed when the connection takes no more.
	calls     *limit
	lastID    atomic.Uint64
	busy      atomic.Bool // see awaitHead
	window    *limit
	reclaimed atomic.Int64 // when the streams were last asked for their share of the window

	// Of those that it serves.
	served, requestBytes, messageBytes quota
	loop                               loop

	mu       sync.Mutex
	requests map[uint64]*Request // being served, except by the loop's own goroutine; nil once the connection has ended
	streams  map[uint64]*Stream  // that this end has opened

	ending  atomic.Bool     // set before the end of the connection cancels the handlers
	life    context.Context // ends when the loop has received all that the peer sent it
	endLife context.CancelCauseFunc
	drained bool // signalDrained has come; to be read once life has ended
}

const helloTimeout = 10 * time.Second

// newConn sends the hello, without waiting. awaitHello must follow.
func newConn(h *host, p *weft.Peer) *conn {
	cfg := &h.cfg
	c := &conn{
		host: h, peer: p, peerDone: p.Done(), posts: weft.Notify{Counter: h.domain.NewCounter()},
		window: newLimit(connectionWindow), served: newQuota(int64(cfg.MaxClientCalls), h.running),
		requestBytes: newQuota(cfg.MaxClientBytes, h.requestBytes),
		messageBytes: newQuota(cfg.MaxClientBytes, h.messageBytes),
		requests:     map[uint64]*Request{}, streams: map[uint64]*Stream{},
	}
	c.life, c.endLife = context.WithCancelCause(context.Background())
	c.client.host, c.client.invoker = h, c.client.invoke
	c.client.conn.Store(c)
	_ = p.PostSend(kindHello.tag(0), hello{cfg.MaxMessage, cfg.MaxClientCalls}.encode(), c.posts) // or awaitHello fails too
	return c
}

// awaitHello closes the peer if it fails.
func (c *conn) awaitHello() error {
	if err := c.receiveHello(); err != nil {
		_ = c.peer.Close() // err says more
		c.discard(weft.AnyFrom(c.peer))
		return err
	}
	c.calls = newLimit(int64(min(c.host.cfg.MaxClientCalls, c.theirs.maxCalls)))
	return nil
}

func (c *conn) receiveHello() error {
	ctx, cancel := context.WithTimeout(c.host.ctx, helloTimeout)
	defer cancel()
	buf := make([]byte, helloSize)
	m, err := c.host.endpoint.RecvMessage(ctx, weft.AnyFrom(c.peer), weft.Incoming{Buf: buf, Truncate: true})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the other end has sent no hello of package rpc within %v", helloTimeout)
	case err == nil || errors.Is(err, weft.ErrTruncated):
		c.theirs, err = parseHello(m.Tag, buf[:min(m.Len, len(buf))])
	}
	return err
}

func (c *conn) match(k kind, id uint64) weft.Match { return weft.Match{From: c.peer, Tag: k.tag(id)} }

// post sends an empty message without waiting. That fails only when the connection has ended, which everybody learns otherwise.
func (c *conn) post(k kind, id, signal uint64) {
	_ = c.peer.PostSendMessage(weft.Outgoing{Tag: k.tag(id), Data: signal}, c.posts)
}

// discard drops the messages that have come and match m.
func (c *conn) discard(m weft.Match) {
	for claim, ok := c.host.endpoint.TryClaim(m); ok; claim, ok = c.host.endpoint.TryClaim(m) {
		claim.Discard()
	}
}

// failure describes an error of Weft's, or of the protocol, in an operation under ctx.
func (c *conn) failure(ctx context.Context, err error) *Error {
	switch {
	case c.host.ctx.Err() != nil:
		return errClosed
	case ctx.Err() != nil:
		return contextError(ctx)
	case errors.Is(err, weft.ErrWithdrawn) || errors.Is(err, errBrokenOff):
		return wrap(Canceled, err)
	case errors.Is(context.Cause(c.life), weft.ErrProtocol): // err says only that this end has closed the connection
		return wrap(Unavailable, context.Cause(c.life))
	case errors.Is(err, io.EOF): // which must not pass for the end of a stream
		return wrap(Unavailable, fmt.Errorf("%w: the other end has closed the connection", weft.ErrPeerLost))
	case isDisconnect(err) || isClosed(c.peerDone):
		return wrap(Unavailable, err)
	}
	return wrap(Internal, err)
}

// isDisconnect reports whether an error of Weft's means the end of the connection. It can come before Peer.Done is closed.
func isDisconnect(err error) bool {
	return errors.Is(err, weft.ErrPeerLost) || errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed)
}

// end is the last that the serve loop does.
func (c *conn) end(cause error) {
	c.ending.Store(true)
	c.calls.close()
	c.served.own.close()
	streams := c.allStreams()
	c.cancelHandlers()
	for _, s := range streams {
		s.window.withdrawMark(c)
	}
	c.endLife(cause)
	if errors.Is(cause, weft.ErrProtocol) {
		c.host.logger().Warn("rpc: closing a connection", "peer", c.peer, "error", cause)
	}
	if !isDisconnect(cause) && !isClosed(c.peerDone) { // after Close, the calls could not receive the answers that have come
		_ = c.peer.Close() // the calls learn what is lost
	}
	// Messages outlive their connection. Once no call can want them, they would only take up the endpoint's budget.
	for _, l := range []*limit{c.calls, c.served.own} {
		select {
		case <-l.idle:
		case <-c.host.ctx.Done():
		}
	}
	c.discard(weft.AnyFrom(c.peer))
}

// cancelHandlers follows the end of the connection.
func (c *conn) cancelHandlers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.requests {
		r.cancel()
	}
	c.requests = nil
}

// allStreams returns those that either end has opened.
func (c *conn) allStreams() []*Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	streams := slices.Collect(maps.Values(c.streams))
	for _, r := range c.requests {
		if r.stream != nil {
			streams = append(streams, r.stream)
		}
	}
	return streams
}
