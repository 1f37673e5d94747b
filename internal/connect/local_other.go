//go:build !linux

package connect

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/wire"
)

var errNotLinux = fmt.Errorf("%w: shared memory needs Linux", errors.ErrUnsupported)

// A Listener accepts connections. There is none on this system.
type Listener struct{ Addr Addr }

// Close does nothing.
func (*Listener) Close() error { return nil }

func probeLocal() error { return errNotLinux }

func dialLocal(context.Context, *Config, Addr, wire.Hello) (*Conn, error) { return nil, errNotLinux }

func listenLocal(*Config, Addr, wire.Hello, func(*Conn)) (*Listener, error) { return nil, errNotLinux }
