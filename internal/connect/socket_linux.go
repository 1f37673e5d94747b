//go:build !portable

package connect

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
)

const (
	// retryEvery paces the few waits for which the kernel offers no event.
	retryEvery = time.Millisecond
	// bindPatience is how long a listener waits for a name that is taken but not served.
	bindPatience = 2 * time.Second
)

func dialUnix(ctx context.Context, name string) (*net.UnixConn, error) {
	dialer := net.Dialer{Control: leaveReserve}
	return dialer.DialUnix(ctx, "unix", nil, &net.UnixAddr{Name: name})
}

func dialSocket(ctx context.Context, addr Addr) (*net.UnixConn, error) {
	for {
		socket, err := dialUnix(ctx, socketName(addr))
		switch {
		case err == nil:
			return socket, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, unix.EAGAIN): // the listener's backlog is full
			time.Sleep(retryEvery)
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%w by the mode of the socket file or its directory: %w", errs.ErrDenied, cause(err))
		case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("nobody listens there: %w", cause(err))
		default:
			return nil, cause(err)
		}
	}
}

// A boundSocket is a listening socket, with its file if it has one.
type boundSocket struct {
	*net.UnixListener
	path string
	file fs.FileInfo
}

func bind(addr Addr, mode fs.FileMode) (*boundSocket, error) {
	if addr.isFile() {
		return bindFile(addr.Target, mode)
	}
	// A child between fork and exec keeps the name of a listener that was just closed.
	for deadline := time.Now().Add(bindPatience); ; time.Sleep(retryEvery) {
		socket, err := listenOn(socketName(addr), 0)
		if !errors.Is(err, unix.EADDRINUSE) || !sys.Refused(tryConnect(socketName(addr))) || time.Now().After(deadline) {
			return socket, err
		}
	}
}

// ListenFile listens on an ordinary socket file, by the rules for those of shared memory.
func ListenFile(path string, mode fs.FileMode) (net.Listener, error) {
	socket, err := bindFile(path, mode)
	if err != nil {
		return nil, fmt.Errorf("listen %q: %w", path, err)
	}
	return socket, nil
}

func bindFile(path string, mode fs.FileMode) (*boundSocket, error) {
	defer lockDirectory(filepath.Dir(path))()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	socket, err := listenOn(path, mode)
	if err != nil {
		return nil, err
	}
	socket.path = path
	if socket.file, err = os.Lstat(path); err == nil {
		err = os.Chmod(path, mode) // bind took the umask off it
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// removeStale removes a socket file on which nobody listens. Any other socket is left for bind to refuse.
func removeStale(path string) error {
	var old unix.Stat_t
	if unix.Lstat(path, &old) != nil {
		return nil //nolint:nilerr // bind tells what is wrong with the path
	}
	if old.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return fmt.Errorf("the file there is not a socket, and is left alone: %w", unix.EADDRINUSE)
	}
	obstacle := func(what string, why error) error {
		return fmt.Errorf("%w: the socket file belongs to uid %d, and uid %d %s (%w); "+
			"choose another path, or have its owner or root remove the file once it is unused", unix.EADDRINUSE, old.Uid, os.Geteuid(), what, why)
	}
	switch err := tryConnect(path); {
	case errors.Is(err, fs.ErrPermission):
		return obstacle("may not connect to see whether its listener is dead", cause(err))
	case errors.Is(err, unix.ECONNREFUSED):
		if err := unix.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return obstacle("cannot remove it, though nobody listens on it", err)
		}
	}
	return nil
}

func listenOn(name string, mode fs.FileMode) (*boundSocket, error) {
	// The mode of the socket becomes that of its file, which is so never more open than asked.
	config := net.ListenConfig{Control: func(network, address string, raw syscall.RawConn) error {
		return cmp.Or(leaveReserve(network, address, raw), raw.Control(func(fd uintptr) { _ = unix.Fchmod(int(fd), uint32(mode.Perm())) }))
	}}
	l, err := config.Listen(context.Background(), "unix", name)
	if err != nil {
		return nil, cause(err)
	}
	socket := l.(*net.UnixListener)
	socket.SetUnlinkOnClose(false)
	return &boundSocket{UnixListener: socket}, nil
}

// tryConnect returns ECONNREFUSED if it is certain that nobody listens on a socket.
func tryConnect(name string) error {
	c, err := dialUnix(context.Background(), name)
	if err != nil {
		return err
	}
	return c.Close()
}

// lockDirectory keeps two listeners that start together from each taking the other's new socket for a
// stale one. Anyone can hold such a lock for ever, so in the end it goes on without.
func lockDirectory(path string) (unlock func()) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	deadline := time.Now().Add(bindPatience)
	for errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Now().Before(deadline) {
		time.Sleep(retryEvery)
	}
	return func() {
		_ = unix.Flock(fd, unix.LOCK_UN) // closing is not enough while a child has a copy
		sys.CloseFD(fd)
	}
}

// Close removes the file first, while nobody can yet have replaced it as stale.
func (s *boundSocket) Close() (err error) {
	if now, statErr := os.Lstat(s.path); statErr == nil && os.SameFile(s.file, now) {
		err = os.Remove(s.path)
	}
	return errors.Join(err, hangingUp{s.UnixListener}.Close())
}

func randomName() string { return strings.ToLower(rand.Text()[:20]) }
