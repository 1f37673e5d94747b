package proxy

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/stream"
)

const (
	plainPrefix = "plain://"
	unixPrefix  = "unix://"
	// inheritedMark comes before the fd:// address of an inherited socket, TCP or Unix, that is an ordinary one.
	inheritedMark = "plain+"
)

// IsOrdinary reports whether addr is that of an ordinary socket.
func IsOrdinary(addr string) bool {
	return strings.HasPrefix(addr, plainPrefix) || strings.HasPrefix(addr, unixPrefix) || isInherited(addr)
}

func isInherited(addr string) bool {
	rest, marked := strings.CutPrefix(addr, inheritedMark)
	return marked && connect.IsInherited(rest)
}

// ordinary returns what package net calls such an address.
func ordinary(addr string) (network, address string, err error) {
	network, address = "tcp", strings.TrimPrefix(addr, plainPrefix)
	_, _, err = net.SplitHostPort(address)
	if path, ok := strings.CutPrefix(addr, unixPrefix); ok && path != "" {
		return "unix", path, nil
	} else if ok || err != nil {
		return "", "", fmt.Errorf("%w %q: write plain://host:port or unix:///dir/x.sock", connect.ErrAddress, addr)
	}
	return network, address, nil
}

func checkDialable(addr string) (err error) {
	if isInherited(addr) {
		err = fmt.Errorf("%w %q: only the listening side can take an inherited socket", connect.ErrAddress, addr)
	} else if IsOrdinary(addr) {
		_, _, err = ordinary(addr)
	} else if err = connect.CheckDialable(addr); err != nil {
		err = fmt.Errorf("%q: %w", addr, err)
	}
	return err
}

func dial(ctx context.Context, config func() *stream.Config, addr string) (duplex, error) {
	if !IsOrdinary(addr) {
		return stream.Dial(ctx, addr, config())
	}
	network, address, _ := ordinary(addr) // it was checked
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn.(duplex), nil
}

// listen also returns the address to dial.
func listen(cfg *stream.Config, addr string) (net.Listener, string, error) {
	if !IsOrdinary(addr) {
		l, err := stream.Listen(addr, cfg)
		if err != nil {
			return nil, "", err
		}
		return l, l.Addr().String(), nil
	}
	l, err := listenOrdinary(cfg, addr)
	switch {
	case err != nil:
		return nil, "", err
	case l.Addr().Network() == "unix":
		return l, unixPrefix + l.Addr().String(), nil
	}
	return l, plainPrefix + l.Addr().String(), nil
}

func listenOrdinary(cfg *stream.Config, addr string) (net.Listener, error) {
	exposed := errs.Deniedf("%q admits anyone who can reach it, with no secret or TLS; listen on loopback, or give --insecure", addr)
	if isInherited(addr) {
		return connect.ListenInherited(strings.TrimPrefix(addr, inheritedMark), func(bound net.Addr) (err error) {
			if bound.Network() == "tcp" {
				_, err = connect.ResolveListening(bound.String(), cfg.Insecure, exposed)
			}
			return err
		})
	}
	network, address, err := ordinary(addr)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		return connect.ListenFile(address, 0o600)
	}
	local, err := connect.ResolveListening(address, cfg.Insecure, exposed)
	if err != nil {
		return nil, err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket ends cleanly where it should reset
	l, err := config.Listen(context.Background(), network, local.String())
	if err == nil && cfg.Insecure {
		connect.WarnOfLoopback(cfg.Logger, address, l.Addr().String())
	}
	return l, err
}
