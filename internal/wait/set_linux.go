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

// A Set watches descriptors. It is an epoll set that is itself on Go's network poller, so one goroutine
// can sleep on it while another, which spins and so keeps Go's poller from running, polls it directly.
type Set struct {
	pollable
	events [64]unix.EpollEvent
	asked  []unix.PollFd

	timer int // a timerfd, in the set
	hurry hurry

	breathing sync.Mutex
	breath    pollable // an eventfd
	signalled bool
	breathe   func(fd uintptr) bool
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

// NewSet returns an empty set.
func NewSet() (*Set, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	s := &Set{timer: -1}
	if s.pollable, err = newPollable("epoll_create1", fd, err); err != nil {
		return nil, err
	}
	fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	if s.breath, err = newPollable("eventfd", fd, err); err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	if err := s.addTimer(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.breathe = s.signalOnce
	return s, nil
}

// Add starts watching a link. Each time that its descriptor becomes readable is reported once, unless it is a
// socket, which is only reported after Await.
func (s *Set) Add(link transport.Doorbell) error {
	events := uint32(unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET)
	if transport.Polled(link) != nil {
		events = unix.EPOLLONESHOT
	}
	return s.add(link.Descriptor(), events)
}

func (s *Set) add(fd int, events uint32) error {
	return sys.NameLimit(os.NewSyscallError("epoll_ctl", sys.ControlEpoll(s.fd, unix.EPOLL_CTL_ADD, fd, events)))
}

// addTimer adds the timer for Hurry. Go's own are a millisecond late.
func (s *Set) addTimer() error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if fd, err = sys.OutsideReserve("timerfd_create", fd, err); err != nil {
		return err
	}
	if err = s.add(fd, unix.EPOLLIN|unix.EPOLLET); err != nil {
		sys.CloseFD(fd)
		fd = -1
	}
	s.timer = fd
	return err
}

// Hurry has Watch wake in a moment, unless it is called again.
func (s *Set) Hurry(now time.Duration) {
	if s.hurry.renew(now) {
		sys.SetTimerfd(s.timer, hurryAfter)
	}
}

// Await has a socket reported once, as soon as it is what is wanted. It needs no lock.
func (s *Set) Await(fd int, want transport.Events) {
	_ = sys.ControlEpoll(s.fd, unix.EPOLL_CTL_MOD, fd, unix.EPOLLONESHOT|uint32(interest(want))) // it is in the set
}

// Mute undoes Await.
func (s *Set) Mute(fd int) { _ = sys.ControlEpoll(s.fd, unix.EPOLL_CTL_MOD, fd, unix.EPOLLONESHOT) }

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

// Ask has the next Look tell whether a socket is what is wanted.
func (s *Set) Ask(fd int, want transport.Events) {
	s.asked = append(s.asked, unix.PollFd{Fd: int32(fd), Events: interest(want)})
}

// Look reports those of the sockets asked about that are ready. There is at least one.
func (s *Set) Look(report func(fd int, events transport.Events)) {
	if sys.PollNow(s.asked) {
		for _, p := range s.asked {
			if p.Revents != 0 {
				report(int(p.Fd), eventsOf(uint32(p.Revents)))
			}
		}
	}
	s.asked = s.asked[:0]
}

// Remove stops watching fd, which is still open.
func (s *Set) Remove(fd int) { _ = unix.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, nil) }

// Poll reports the descriptors that have had events. Its calls must not overlap, or follow Close.
func (s *Set) Poll(report func(fd int, events transport.Events)) {
	for {
		events := sys.PollEpoll(s.fd, s.events[:])
		for _, event := range events {
			if fd := int(event.Fd); fd != s.timer {
				report(fd, eventsOf(event.Events))
			}
		}
		if len(events) < len(s.events) {
			return
		}
	}
}

// Watch calls wake whenever Poll may have something to report, and when the alarm goes off, until Close.
func (s *Set) Watch(wake func(alarm bool)) {
	alarm := false
	look := func(uintptr) bool {
		wake(alarm)
		alarm = false
		return false
	}
	for errors.Is(s.raw.Read(look), os.ErrDeadlineExceeded) {
		s.SetAlarm(time.Time{})
		alarm = true
	}
}

// SetAlarm sets the alarm to go off once.
func (s *Set) SetAlarm(t time.Time) { _ = s.file.SetReadDeadline(t) }

// Breathe parks the caller on Go's poller for the shortest possible time. With one P, nothing else gets
// the poller run, and so the program's own sockets served, sooner than in 10 ms.
func (s *Set) Breathe() (took time.Duration) {
	start := sys.Now()
	s.breathing.Lock() // a second caller parks too, or it would keep the poller from waking the first
	defer s.breathing.Unlock()
	s.signalled = false
	_ = s.breath.raw.Read(s.breathe)
	return sys.Now() - start
}

func (s *Set) signalOnce(fd uintptr) (done bool) {
	if s.signalled {
		return true
	}
	s.signalled = true
	sys.SignalEventfd(int(fd))
	return false
}

// Close ends Watch and frees the set.
func (s *Set) Close() error {
	if s.timer >= 0 {
		sys.CloseFD(s.timer)
	}
	return errors.Join(s.file.Close(), s.breath.file.Close())
}
