package weft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/wire"
)

// A Listener adds the peers that dial its address to its endpoint. There is nothing to call: their messages
// reach wildcard receives, and [EndpointConfig.Accept] and [Endpoint.Peers] show who came.
type Listener struct {
	endpoint *Endpoint
	inner    *connect.Listener
}

// Listen starts accepting peers at addr. It replaces a socket file on which nobody listens, and never any
// other file. An address with a live owner gives [syscall.EADDRINUSE]. A host beyond loopback, or none, gets
// [ErrDenied] unless [Config] has a Secret, TLS or Insecure.
//
// On Linux, fd://3 is the listening socket that the process has inherited as descriptor 3, and fd://NAME is the one
// that LISTEN_FDNAMES calls so, as with systemd's socket activation. A TCP socket counts as the host:port that it is
// bound to, and a Unix socket as its shm:// address. The descriptor stays open, and is marked close-on-exec.
func (e *Endpoint) Listen(addr string) (*Listener, error) {
	l, err := e.listen(addr)
	if err != nil {
		return nil, fmt.Errorf("weft: listen %q: %w", addr, err)
	}
	return l, nil
}

func (e *Endpoint) listen(addr string) (*Listener, error) {
	if e.life.Err() != nil {
		return nil, net.ErrClosed
	}
	inner, err := connect.Listen(e.domain.cfg, addr, e.hello, nil, e.admit)
	if err != nil {
		return nil, err
	}
	l := &Listener{endpoint: e, inner: inner}
	if err := e.listeners.add(l); err != nil {
		return nil, errors.Join(err, inner.Close())
	}
	return l, nil
}

// admit decides on a connection that has passed the handshake.
func (e *Endpoint) admit(conn *connect.Conn) {
	p, err := e.newPeer(conn, false)
	if err != nil {
		if !errors.Is(err, net.ErrClosed) {
			e.domain.cfg.Logger.Error("weft: cannot add a peer", "addr", conn.Addr.String(), "err", err)
		}
		return
	}
	shared := conn.Hello.Flags&wire.Shared != 0
	if shared && !e.screenShared(p) {
		return
	}
	if e.cfg.Accept != nil {
		if err := e.cfg.Accept(p); err != nil {
			e.domain.log(slog.LevelInfo, "weft: peer refused by Accept", p, slog.Any("err", err))
			p.conn.Refuse(err.Error())
			return
		}
	}
	e.domain.log(slog.LevelDebug, "weft: peer connected", p)
	if p.messages.Admit(); shared {
		e.shared.Publish(&p.member)
	}
}

// screenShared reports whether a connection from an address vector is to go on to the Accept hook.
func (e *Endpoint) screenShared(p *Peer) bool {
	ctx, cancel := context.WithTimeout(e.life, e.domain.cfg.PeerTimeout)
	defer cancel()
	return e.shared.Screen(ctx, &p.member, func(dialled *Peer) {
		p.messages.SetAlias(&dialled.messages, func() {
			dialled.inbox = &p.messages
			p.memory.Rename(dialled)
		})
	})
}

// Addr returns the listener's address. Its String can be dialled.
func (l *Listener) Addr() net.Addr { return l.inner.Addr }

// Close stops accepting and frees the address. The peers that came through it stay.
//
// An inherited socket goes on listening, and dials wait there for the next listener. Close waits up to a third of
// [Config.Linger] for the handshakes in progress on it, which either complete or start again with that listener.
func (l *Listener) Close() error {
	defer l.endpoint.listeners.remove(l)
	return l.inner.Close()
}
