package mad

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

// A dataSocket is kept off Go's poller, and its reader looks a few times before it sleeps. The simulator has one thread,
// which would spend as long on waking the reader as on a datagram.
type dataSocket struct {
	mu     sync.RWMutex // keeps fd open during a call
	fd     int
	closed atomic.Bool
}

// looksBeforeSleep last for about as long as the simulator takes for a window of requests.
const looksBeforeSleep = 64

func bindData(name string) (*dataSocket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &dataSocket{fd: fd}, nil
}

func (s *dataSocket) connect(name string) error {
	return unix.Connect(s.fd, &unix.SockaddrUnix{Name: name})
}

// write drops what there is no room for, as a network would. Waiting for a simulator that is stopped would keep requests
// from timing out.
func (s *dataSocket) write(message []byte) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed.Load() {
		return net.ErrClosed
	}
	_, err := sys.Send(s.fd, message, nil)
	return err
}

func (s *dataSocket) read(buf []byte) (int, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for looks := 0; !s.closed.Load(); looks++ {
		if n, err := sys.Receive(s.fd, buf, nil); (n > 0 || err != nil) && !s.closed.Load() {
			return n, err
		}
		if looks < looksBeforeSleep {
			sys.YieldCPU()
		} else {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, -1) // the loop looks again
		}
	}
	return 0, net.ErrClosed
}

func (s *dataSocket) close() {
	s.closed.Store(true)
	sys.Hangup(s.fd) // it wakes the reader
	s.mu.Lock()
	defer s.mu.Unlock()
	sys.CloseFD(s.fd)
}
