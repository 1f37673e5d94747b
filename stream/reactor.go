package stream

import (
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// A reactor hears the doorbells of all connections, and wakes the calls that sleep. Its goroutine does that when Go's
// poller runs, and callers that stay awake do it in between. Its lock is taken before a Conn's.
type reactor struct {
	set *wait.Set

	mu      sync.Mutex
	conns   map[int]weak.Pointer[Conn] // by descriptor
	company wait.Company
	roused  bool
	report  func(fd int, events transport.Events)
	stopped bool
}

// shared has the process's reactor, while there is a connection and for a moment after.
var shared struct {
	sync.Mutex
	reactor *reactor
	users   int
}

// reactorRest keeps a reactor for the next of a series of short connections.
const reactorRest = 20 * time.Millisecond

func join(c *Conn) error {
	r, err := acquire()
	if err != nil {
		return err
	}
	c.owned.reactor = r
	r.mu.Lock()
	if err = r.set.Add(c.link); err == nil {
		r.conns[c.link.Descriptor()] = weak.Make(c)
	}
	r.mu.Unlock()
	if err != nil {
		r.release()
	}
	return err
}

// part undoes join. No notice reaches the link's Conn afterwards.
func (r *reactor) part(link transport.Link) {
	if socket, ok := link.(transport.Socket); ok {
		socket.OnReady(func() {})
	}
	r.mu.Lock()
	r.set.Remove(link.Descriptor())
	delete(r.conns, link.Descriptor())
	r.mu.Unlock()
	r.release()
}

func acquire() (*reactor, error) {
	shared.Lock()
	defer shared.Unlock()
	if shared.reactor == nil {
		set, err := wait.NewSet()
		if err != nil {
			return nil, err
		}
		r := &reactor{set: set, conns: map[int]weak.Pointer[Conn]{}}
		r.report = r.notice
		shared.reactor = r
		go set.Watch(r.wake)
	}
	shared.users++
	return shared.reactor, nil
}

func (r *reactor) release() {
	shared.Lock()
	defer shared.Unlock()
	if shared.users--; shared.users == 0 {
		r.set.SetAlarm(time.Now().Add(reactorRest))
	}
}

// current returns the reactor, or nil if there is no connection.
func current() *reactor {
	shared.Lock()
	defer shared.Unlock()
	return shared.reactor
}

func (r *reactor) wake(alarm bool) {
	if alarm && r.retire() {
		go func() { _ = r.set.Close() }() // that waits for this call
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hear()
}

func (r *reactor) retire() bool {
	shared.Lock()
	defer shared.Unlock()
	if shared.users > 0 || shared.reactor != r {
		return false
	}
	shared.reactor = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	return true
}

// hear needs the lock. It reports whether a call was woken.
func (r *reactor) hear() (roused bool) {
	if r.roused = false; !r.stopped {
		r.set.Poll(r.report)
	}
	return r.roused
}

func (r *reactor) notice(fd int, events transport.Events) {
	if c := r.conns[fd].Value(); c != nil && c.notice(events) {
		r.roused = true
	}
}

// poll hears the doorbells, unless someone else is doing that.
func (r *reactor) poll() {
	if r.mu.TryLock() {
		r.hear()
		r.mu.Unlock()
	}
}

// chores is poll for a caller that is kept busy, and lets others run.
func (r *reactor) chores() {
	if !r.mu.TryLock() {
		return
	}
	roused, breathe := r.hear(), wait.OneP() && r.company.BreathDue()
	r.mu.Unlock()
	if breathe {
		parked := r.set.Breathe()
		r.mu.Lock()
		r.company.Breathed(parked, 0)
		r.mu.Unlock()
	} else if roused {
		runtime.Gosched()
	}
}
