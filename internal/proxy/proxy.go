// Package proxy joins Weft streams to ordinary sockets. Each half of a connection is closed by itself, and a failure on
// one side reaches the other as one.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/stream"
)

// acceptRest is the pause after an error in accepting, which would otherwise come again at once.
const acceptRest = 50 * time.Millisecond

// Run serves until ctx ends, and logs to cfg.Logger. It calls listening with the address once that can be dialled.
func Run(ctx context.Context, cfg *stream.Config, from, to string, listening func(addr string)) error {
	if err := checkDialable(to); err != nil {
		return err
	}
	l, addr, err := listen(cfg, from)
	if err != nil {
		return err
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
			time.Sleep(acceptRest)
		default:
			joined.Go(func() {
				if err := serve(ctx, cfg, conn.(duplex), to); err != nil && ctx.Err() == nil {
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

func serve(ctx context.Context, cfg *stream.Config, client duplex, to string) error {
	server, err := dial(ctx, cfg, to)
	if err != nil {
		abort(client)
		return err
	}
	fail := func() {
		abort(client)
		abort(server)
	}
	defer context.AfterFunc(ctx, fail)()
	results := make(chan error, 2)
	go func() { results <- forward(server, client) }()
	go func() { results <- forward(client, server) }()
	if err = <-results; err != nil && !isWriteError(err) {
		fail()
	} // after an error in writing, what that side has said before it went still has to be passed on
	if err = cmp.Or(err, <-results); err != nil && !isWriteError(err) {
		fail()
		return err
	}
	return errors.Join(client.Close(), server.Close())
}

func forward(to, from duplex) (err error) {
	// Left to itself, io.Copy would let a TCP connection do the copying, through a buffer.
	if s, ok := from.(*stream.Conn); ok {
		_, err = s.WriteTo(to)
	} else {
		_, err = to.(io.ReaderFrom).ReadFrom(from)
	}
	if err != nil {
		return err
	}
	_ = to.CloseWrite() // if that side has gone, reading from it tells
	return nil
}

func isWriteError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "write"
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
