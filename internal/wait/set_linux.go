//go:build !portable

package wait

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
)

// A set is an epoll set that is itself on Go's network poller, so one goroutine can sleep on it while another polls it.
type set struct {
	pollable
	events [64]unix.EpollEvent
	timer  int // a timerfd in the set, since Go's own timers are a millisecond late

	parking   sync.Mutex
	self      pollable // an eventfd, for runPoller
	signalled bool
	signal    func(fd uintptr) bool
}

// A pollable is a descriptor on Go's poller.
type pollable struct {
	fd   int
	file *os.File
	raw  syscall.RawConn
}

func newPollable(name string, fd int, err error) (pollable, error) {
	if fd, err = sys.OutsideReserve(name, fd, err); err != nil {
		return pollable{}, err
	}
	_ = unix.SetNonblock(fd, true) // makes NewFile use the poller; a failure shows in the deadline
	p := pollable{fd: fd, file: os.NewFile(uintptr(fd), name)}
	if err = p.file.SetReadDeadline(time.Time{}); err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	if err != nil {
		return pollable{}, errors.Join(err, p.file.Close())
	}
	return p, nil
}

func newSet() (*set, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	s := &set{timer: -1}
	s.pollable, err = newPollable("epoll_create1", fd, err)
	if err != nil {
		return nil, err
	}
	fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	s.self, err = newPollable("eventfd", fd, err)
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	if err := s.addTimer(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.signal = s.signalOnce
	return s, nil
}

// add has fd reported each time that it becomes readable, or with oneShot only after await.
func (s *set) add(fd int, oneShot bool, _ *transport.Options) error {
	if oneShot {
		return s.addEvents(fd, unix.EPOLLONESHOT)
	}
	return s.addEvents(fd, unix.EPOLLIN|unix.EPOLLRDHUP|unix.EPOLLET)
}

func (s *set) addEvents(fd int, events uint32) error {
	return sys.NameLimit(os.NewSyscallError("epoll_ctl", sys.ControlEpoll(s.fd, unix.EPOLL_CTL_ADD, fd, events)))
}

func (s *set) addTimer() error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if fd, err = sys.OutsideReserve("timerfd_create", fd, err); err != nil {
		return err
	}
	if err = s.addEvents(fd, unix.EPOLLIN|unix.EPOLLET); err != nil {
		sys.CloseFD(fd)
		fd = -1
	}
	s.timer = fd
	return err
}

func (s *set) setTimer(after time.Duration) { sys.SetTimerfd(s.timer, after) }

// await has a socket reported once, as soon as it is what is wanted.
func (s *set) await(fd int, want transport.Events) {
	_ = sys.ControlEpoll(s.fd, unix.EPOLL_CTL_MOD, fd, unix.EPOLLONESHOT|uint32(interest(want))) // it is in the set
}

// Epoll and poll have the same bits for these.
func interest(want transport.Events) (bits int16) {
	if want&transport.Readable != 0 {
		bits |= unix.POLLIN
	}
	if want&transport.Writable != 0 {
		bits |= unix.POLLOUT
	}
	return bits
}

func eventsOf(bits uint32) (events transport.Events) {
	if bits&unix.POLLIN != 0 {
		events |= transport.Readable
	}
	if bits&unix.POLLOUT != 0 {
		events |= transport.Writable
	}
	if bits&(unix.POLLRDHUP|unix.POLLHUP|unix.POLLERR) != 0 {
		events |= transport.Hangup
	}
	return events
}

// PollSockets replaces the events that are wanted of each socket by those that it has now.
func (*Reactor) PollSockets(sockets []Query) {
	var fds [MaxQueries]unix.PollFd
	for i, q := range sockets {
		fds[i] = unix.PollFd{Fd: int32(q.Descriptor), Events: interest(q.Events)}
	}
	sys.PollNow(fds[:len(sockets)])
	for i := range sockets {
		sockets[i].Events = eventsOf(uint32(fds[i].Revents))
	}
}

func (s *set) remove(fd int) { _ = unix.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, nil) }

// poll reports the descriptors that have had events, and returns whether the timer has gone off.
func (s *set) poll(report func(fd int, events transport.Events)) (timer bool) {
	for {
		events := sys.PollEpoll(s.fd, s.events[:])
		for _, event := range events {
			timer = timer || int(event.Fd) == s.timer
			report(int(event.Fd), eventsOf(event.Events))
		}
		if len(events) < len(s.events) {
			return timer
		}
	}
}

func (s *set) watch(wake func(alarm bool)) {
	alarm := false
	onReady := func(uintptr) bool {
		wake(alarm)
		alarm = false
		return false
	}
	for errors.Is(s.raw.Read(onReady), os.ErrDeadlineExceeded) {
		s.setAlarm(time.Time{})
		alarm = true
	}
}

func (s *set) setAlarm(t time.Time) { _ = s.file.SetReadDeadline(t) }

// runPoller parks the caller on Go's poller for the shortest possible time. With one P, nothing else gets
// the poller run, and so the program's own sockets served, sooner than in 10 ms.
func (s *set) runPoller() (took time.Duration) {
	start := sys.Now()
	s.parking.Lock() // a second caller parks too, or it would keep the poller from waking the first
	defer s.parking.Unlock()
	s.signalled = false
	_ = s.self.raw.Read(s.signal)
	return sys.Now() - start
}

func (s *set) signalOnce(fd uintptr) (done bool) {
	if s.signalled {
		return true
	}
	s.signalled = true
	sys.SignalEventfd(int(fd))
	return false
}

func (s *set) close() error {
	if s.timer >= 0 {
		sys.CloseFD(s.timer)
	}
	return errors.Join(s.file.Close(), s.self.file.Close())
}
