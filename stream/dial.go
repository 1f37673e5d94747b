package stream

import (
	"cmp"
	"context"
	"net"
	"strconv"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/wire"
)

// network is the name of this package's network, in errors.
const network = "weft"

var hello = wire.Hello{Flags: wire.Stream}

// Dial connects to a listener. It does not wait for Accept, and what is written before that arrives. If ctx has no
// deadline, Dial has the PeerTimeout of cfg. Once it has returned, ctx no longer matters.
func Dial(ctx context.Context, addr string, cfg *Config) (*Conn, error) {
	c, err := dial(ctx, addr, cfg)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: unparsed(addr), Err: err}
	}
	return c, nil
}

func dial(ctx context.Context, addr string, cfg *Config) (*Conn, error) {
	if ctx == nil {
		return nil, nilArgument("context")
	}
	s, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.PeerTimeout)
		defer cancel()
	}
	met, err := connect.Dial(ctx, s.Config, addr, hello)
	if err != nil {
		return nil, err
	}
	return newConn(met, s, true)
}

// unparsed is an address as the caller gave it.
type unparsed string

func (unparsed) Network() string  { return network }
func (a unparsed) String() string { return strconv.Quote(string(a)) }

// A Dialer has the methods that other packages want for dialling. The zero Dialer dials the address that it is asked
// for, with the defaults. Any number of dials may run at once, while nothing changes it or its Config.
type Dialer struct {
	_ struct{}

	Config *Config
	// Addr, unless empty, is dialled in the place of whatever is asked for: a URL's host cannot be shm://name.
	Addr string
}

// DialContext fits [net/http.Transport.DialContext]. It ignores the network.
func (d *Dialer) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	return d.Dial(ctx, addr)
}

// Dial fits gRPC's WithContextDialer. Give gRPC a target that starts with "passthrough:///", or it looks that up in DNS.
func (d *Dialer) Dial(ctx context.Context, addr string) (net.Conn, error) {
	c, err := Dial(ctx, cmp.Or(d.Addr, addr), d.Config)
	if err != nil {
		return nil, err
	}
	return c, nil
}
