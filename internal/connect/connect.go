// Package connect turns an address into a link: it parses the address, meets the other end, checks who
// that is and exchanges hellos.
package connect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Config has the fields of weft.Config that concern connecting, with the defaults filled in.
type Config struct {
	AllowUIDs, AllowGIDs []int
	SocketMode           fs.FileMode
	Transports           []string
	PeerTimeout          time.Duration
	Logger               *slog.Logger
}

// A Conn is a link whose handshake has succeeded.
type Conn struct {
	Link          transport.Link
	Hello         wire.Hello // of the other end
	Addr          Addr       // of the listener
	Route         string     // why this transport
	PID, UID, GID int
}

// Dial connects to a listener.
func Dial(ctx context.Context, cfg *Config, address string, hello wire.Hello) (*Conn, error) {
	addr, err := cfg.parse(address)
	if err != nil {
		return nil, err
	}
	if addr.Target == "" {
		return nil, badAddress("only a listener can leave out the name")
	}
	return dialLocal(ctx, cfg, addr, hello)
}

// Listen starts a listener. Each connection goes to accept, on a goroutine of its own.
func Listen(cfg *Config, address string, hello wire.Hello, accept func(*Conn)) (*Listener, error) {
	addr, err := cfg.parse(address)
	if err != nil {
		return nil, err
	}
	if addr.Target == "" {
		addr.Target = randomName()
	}
	return listenLocal(cfg, addr, hello, accept)
}

func (cfg *Config) parse(address string) (Addr, error) {
	addr, err := ParseAddr(address)
	if err != nil {
		return Addr{}, err
	}
	return addr, cfg.permits(addr.Transport)
}

// Transports lists every transport that an address can name, the fastest first.
var Transports = []string{"shm", "rdma", "tcp"}

// permits reports why this version, or cfg, rules out a transport.
func (cfg *Config) permits(name string) error {
	if name != "shm" {
		return fmt.Errorf("%w: this version has only shared memory, as in shm://name", errors.ErrUnsupported)
	}
	if len(cfg.Transports) > 0 && !slices.Contains(cfg.Transports, name) {
		return fmt.Errorf("%w: Config.Transports leaves out %s", errors.ErrUnsupported, name)
	}
	return nil
}

// Probe tries a transport, and reports why it does not work here.
func (cfg *Config) Probe(name string) error {
	if err := cfg.permits(name); err != nil {
		return err
	}
	return probeLocal()
}
