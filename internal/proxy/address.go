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
)

// IsOrdinary reports whether addr is that of an ordinary socket.
func IsOrdinary(addr string) bool {
	return strings.HasPrefix(addr, plainPrefix) || strings.HasPrefix(addr, unixPrefix)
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
	if IsOrdinary(addr) {
		_, _, err = ordinary(addr)
	} else if err = connect.CheckDialable(addr); err != nil {
		err = fmt.Errorf("%q: %w", addr, err)
	}
	return err
}

func dial(ctx context.Context, cfg *stream.Config, addr string) (duplex, error) {
	if !IsOrdinary(addr) {
		return stream.Dial(ctx, addr, cfg)
	}
	network, address, _ := ordinary(addr) // it was checked
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn.(duplex), nil
}

func listen(cfg *stream.Config, addr string) (l net.Listener, listening string, err error) {
	prefix := ""
	if IsOrdinary(addr) {
		prefix = addr[:strings.Index(addr, "://")+len("://")]
		l, err = listenOrdinary(cfg, addr)
	} else {
		l, err = stream.Listen(addr, cfg)
	}
	if err != nil {
		return nil, "", err
	}
	return l, prefix + l.Addr().String(), nil
}

func listenOrdinary(cfg *stream.Config, addr string) (net.Listener, error) {
	network, address, err := ordinary(addr)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		return connect.ListenFile(address, 0o600)
	}
	exposed := errs.Deniedf("%q admits anyone who can reach it, with no secret or TLS; listen on loopback, or give --insecure", addr)
	local, err := connect.ResolveListening(address, cfg.Insecure, exposed)
	if err != nil {
		return nil, err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket ends cleanly where it should reset
	return config.Listen(context.Background(), network, local.String())
}
