// Package proxy joins Weft streams to ordinary sockets. Each half of a connection is closed by itself, and a failure on
// one side reaches the other as one.
package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/stream"
)

// monitorName is the label of the proxy's streams, whether it accepts or dials them.
const monitorName = "proxy"

// A Proxy joins each connection that comes to From to a new one to To.
type Proxy struct {
	From, To string
	// Config is called at the start and for each dial, so that dials use renewed certificates. The proxy logs to its Logger.
	Config  func() *stream.Config
	Monitor *metrics.Monitor // or nil
}

// Run serves until ctx ends. It calls listening with the address once that can be dialled.
func (p *Proxy) Run(ctx context.Context, listening func(addr string)) error {
	if err := checkDialable(p.To); err != nil {
		return err
	}
	cfg := p.Config()
	l, addr, err := listen(cfg, p.From)
	if err != nil {
		return err
	}
	if streams, ok := l.(*stream.Listener); ok && p.Monitor != nil {
		p.Monitor.AddListener(monitorName, streams)
	}
	var joined sync.WaitGroup
	defer joined.Wait()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	for listening(addr); ; {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			cfg.Logger.Error("cannot accept", "err", err)
			connect.RestFromAccepting(ctx)
		default:
			joined.Go(func() {
				if err := p.serve(ctx, conn.(duplex)); err != nil && ctx.Err() == nil {
					cfg.Logger.Warn("connection failed", "err", err)
				}
			})
		}
	}
}

// A duplex is a stream, a TCP connection or a Unix socket.
type duplex interface {
	net.Conn
	CloseWrite() error
}

func (p *Proxy) serve(ctx context.Context, client duplex) error {
	server, err := dial(ctx, p.Config, p.To)
	if err != nil {
		abort(client)
		return err
	}
	if dialled, ok := server.(*stream.Conn); ok && p.Monitor != nil {
		p.Monitor.AddStream(monitorName, dialled)
	}
	fail := func() {
		abort(client)
		abort(server)
	}
	defer context.AfterFunc(ctx, fail)()
	weft, other := client, server
	if _, ok := weft.(*stream.Conn); !ok {
		weft, other = other, weft
	}
	s, o := weft.(*stream.Conn), &watched{duplex: other, writing: make(chan struct{}, 1)}
	results := make(chan error, 2)
	go func() { results <- forward(s, o, func() (int64, error) { return s.ReadFrom(o) }) }()
	go func() { results <- forward(o, s, func() (int64, error) { return s.WriteTo(o) }) }()
	for range 2 {
		if err := <-results; err != nil {
			fail()
			return err
		}
	}
	if err := o.awaitDelivery(ctx); err != nil {
		fail()
		return err
	}
	return errors.Join(client.Close(), server.Close())
}

// forward runs one direction, and returns an error if its source has failed. If its destination has gone, the other
// direction tells how, after passing on what that had said; for that, the source must not be stuck in a write.
func forward(to, from duplex, copyAll func() (int64, error)) error {
	_, err := copyAll()
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "write" {
		go func() { _, _ = io.Copy(io.Discard, from) }() // until it is closed
		return nil
	}
	if err == nil {
		_ = to.CloseWrite() // likewise
	}
	return err
}

// abort closes a connection so that its other end does not take it for complete. A Unix socket has no way to say that.
func abort(c duplex) {
	switch c := c.(type) {
	case *stream.Conn:
		_ = c.Abort()
	case *net.TCPConn:
		_ = c.SetLinger(0)
	}
	_ = c.Close()
}
