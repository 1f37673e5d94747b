//go:build !linux || portable

package connect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/weft/weft/internal/wire"
)

var errNotLinux = fmt.Errorf("%w: shared memory needs Linux", errors.ErrUnsupported)

func probeLocal() error { return errNotLinux }

func dialLocal(context.Context, *Config, Addr, wire.Hello) (*Conn, error) { return nil, errNotLinux }

func listenLocal(*Config, Addr, wire.Hello) (*door, error) { return nil, errNotLinux }

// localDoor is never called, since probeLocal fails.
func localDoor(*Config, net.Listener, Addr, wire.Hello) *door { return nil }

type meetingPlace struct{}

func openMeetingPlace(*wire.Hello) (*meetingPlace, error) { return nil, errNotLinux }

func (*meetingPlace) close() {}

func (*Conn) leaveMemory(context.Context, *Config, wire.Hello) error { return errNotLinux }

func (*Conn) fetchMemory(context.Context, *Config, *meetingPlace) error { return errNotLinux }

// ListenFile listens on an ordinary socket file.
func ListenFile(path string, mode fs.FileMode) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}
