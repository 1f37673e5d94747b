// Package connect turns an address into a link: it parses the address, meets the other end, checks who
// that is, exchanges hellos and chooses the route.
package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Conn is a link whose handshake has succeeded.
type Conn struct {
	Link      transport.Link
	Hello     wire.Hello // of the other end
	Addr      Addr       // of the listener
	Transport string
	Route     string // why this transport
	Identity  Identity

	PID, UID, GID int // over shared memory

	// If the two ends met over TCP.
	Local, Remote netip.AddrPort
	TLS           *tls.ConnectionState
}

// maxAttempts bounds the dials to a listener that keeps saying that it is restarting.
const maxAttempts = 16

// Dial connects to a listener.
func Dial(ctx context.Context, cfg *Config, address string, hello wire.Hello) (conn *Conn, err error) {
	addr, err := cfg.parse(address)
	if err == nil {
		err = addr.dialable()
	}
	if err == nil { // a resolver without descriptors would say that there is no such host
		err = sys.CheckRoom(headroom)
	}
	if err != nil {
		return nil, err
	}
	dial := dialNetwork
	if addr.Transport == "shm" {
		dial = dialLocal
	}
	for range maxAttempts {
		conn, err = dial(ctx, cfg, addr, hello)
		if !errors.Is(err, errRestarting) {
			break
		}
	}
	switch deadline, timed := ctx.Deadline(); {
	case errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded) && timed && !time.Now().Before(deadline): // the socket's timer was the first
		return nil, context.DeadlineExceeded
	case hungUp(err):
		return nil, fmt.Errorf("%w: the listener hung up during the handshake", errs.ErrPeerLost)
	case err != nil:
		return nil, err
	}
	return conn, nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || sys.Reset(err)
}

// interruptOn makes the end of ctx end the calls on socket, until stop.
func interruptOn(ctx context.Context, socket net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
}

// cause strips an error of package net of the socket's name, which is not the address that users know.
func cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if _, named := errors.AsType[sys.ReserveError](err); named {
		return err
	}
	return sys.NameLimit(err)
}

func (cfg *Config) parse(address string) (Addr, error) {
	addr, err := ParseAddr(address)
	switch {
	case err != nil:
		return Addr{}, err
	case addr.Transport != "":
		return addr, cfg.permits(addr.Transport)
	case cfg.permits("shm") == nil || cfg.permits("rdma") == nil:
		return addr, nil
	}
	return addr, cfg.permits("tcp")
}

// Probe tries a transport, and reports why it does not work here.
func (cfg *Config) Probe(name string) error {
	if err := cfg.permits(name); err != nil {
		return err
	}
	switch name {
	case "shm":
		return probeLocal()
	case "rdma":
		_, err := cfg.ProbeRDMA()
		return err
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "localhost:0")
	if err != nil {
		return cause(err)
	}
	return l.Close()
}

// ProbeRDMA is Probe for that transport. It also says which port a connection would try first, and why.
func (cfg *Config) ProbeRDMA() (route string, err error) {
	if err := cfg.permits("rdma"); err != nil {
		return "", err
	}
	return transport.DriverOf(cfg.RDMA).Probe()
}
