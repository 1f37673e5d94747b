package wait

import (
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
)

// A Reactor hears the doorbells of links, for endpoints and streams alike. One goroutine sleeps in Run, on Go's poller. A
// goroutine that spins keeps that poller from running, so it calls Poll now and then.
type Reactor struct {
	set        *set
	contention contentionTracker

	mu        sync.Mutex // held while listeners are called
	listeners map[int]Listener
	report    func(fd int, events transport.Events)
	woke      bool
	closed    bool

	timerMu     sync.Mutex
	timerAt     Hint[time.Duration]
	timerClosed bool
}

// A Listener gets the events of one link's descriptor.
type Listener interface {
	// Notice reports whether it has woken a goroutine.
	Notice(transport.Events) (woke bool)
}

// NewReactor returns a reactor without links.
func NewReactor() (*Reactor, error) {
	procs()
	s, err := newSet()
	if err != nil {
		return nil, err
	}
	r := &Reactor{set: s, listeners: map[int]Listener{}}
	r.report = func(fd int, events transport.Events) {
		if l := r.listeners[fd]; l != nil && l.Notice(events) {
			r.woke = true
		}
	}
	return r, nil
}

// A Doorbell is one link's place in a Reactor. The link's lock guards it.
type Doorbell struct {
	set     *set
	link    transport.Link
	fd      int
	oneShot bool             // the descriptor is a socket, which is reported only on request
	awaited transport.Events // that request
}

// Add configures a link, and has l told of its events from now on.
func (r *Reactor) Add(d *Doorbell, link transport.Link, o transport.Options, l Listener) error {
	*d = Doorbell{set: r.set, link: link, fd: link.State().Descriptor, oneShot: transport.Polled(link) != nil}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return net.ErrClosed
	}
	if err := r.set.add(d.fd, d.oneShot, &o); err != nil {
		return err
	}
	r.listeners[d.fd] = l
	link.Configure(o)
	return nil
}

// Remove undoes Add, before the link is closed. The listener is not called afterwards.
func (r *Reactor) Remove(d *Doorbell) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.set.remove(d.fd)
	}
	delete(r.listeners, d.fd)
	d.link = nil
}

// Descriptor returns that of the link.
func (d *Doorbell) Descriptor() int { return d.fd }

// Arm asks for one event when the link is what is wanted. It reports false if it is so already.
func (d *Doorbell) Arm(want transport.Events) bool {
	if !d.link.Arm(want) {
		return false
	}
	want &^= transport.Answered
	if d.oneShot && d.awaited&want != want {
		d.awaited |= want
		d.set.await(d.fd, d.awaited)
	}
	return true
}

// Notice passes events on to the link. They have used up the request of Arm.
func (d *Doorbell) Notice(events transport.Events) {
	d.awaited = 0
	d.link.Notice(events)
}

// Mute is for a socket that is being polled. Each arrival would otherwise wake Go's poller, at the sender's expense.
func (d *Doorbell) Mute() {
	if d.awaited != 0 {
		d.awaited = 0
		d.set.await(d.fd, 0)
	}
}

// Poll tells the listeners of the events so far. It reports whether the timer has gone off.
func (r *Reactor) Poll() (timer bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.closed && r.set.poll(r.report)
}

// TryPoll is Poll, unless another goroutine is at it. It reports whether a listener has woken a goroutine.
func (r *Reactor) TryPoll() (woke bool) {
	if !r.mu.TryLock() {
		return false
	}
	defer r.mu.Unlock()
	r.woke = false
	if !r.closed {
		r.set.poll(r.report)
	}
	return r.woke
}

// Run calls wake whenever Poll may have something to report, and when the alarm goes off, until Close.
func (r *Reactor) Run(wake func(alarm bool)) { r.set.watch(wake) }

// SetAlarm sets the alarm to go off once. It costs no system call, and is up to a millisecond late.
func (r *Reactor) SetAlarm(after time.Duration) { r.set.setAlarm(time.Now().Add(after)) }

// timerPeriod is how long after the last call of WakeSoon the timer goes off, at most.
const timerPeriod = 100 * time.Microsecond

// WakeSoon has Run wake in a moment, unless it is called again. Setting the timer is a system call, so that is put off
// only once it is near. now is from sys.Now.
func (r *Reactor) WakeSoon(now time.Duration) {
	if r.timerAt.Load()-now > timerPeriod/3 {
		return
	}
	r.timerMu.Lock()
	defer r.timerMu.Unlock()
	if !r.timerClosed {
		r.timerAt.Store(now + timerPeriod)
		r.set.setTimer(timerPeriod)
	}
}

// Contended reports whether other work has lately been waiting behind a busy goroutine.
func (r *Reactor) Contended(now time.Duration) bool { return r.contention.contended(now) }

// MarkContended notes that a peer had to ring while another kept a goroutine busy.
func (r *Reactor) MarkContended() { r.contention.addSign(sys.Now(), sureSign) }

// YieldIfDue is for a goroutine that is kept busy. With one P it now and then lets Go's poller and other goroutines run,
// and with a Yielder also other threads. It reports whether it has.
func (r *Reactor) YieldIfDue(y *Yielder) bool {
	oneP := procs() == 1
	if !oneP && y == nil || !r.contention.yieldDue(sys.Now()) {
		return false
	}
	var parked, away time.Duration
	if oneP {
		parked = r.set.runPoller()
	}
	if oneP && y != nil {
		runtime.Gosched()
	}
	if y != nil {
		away = y.Yield()
	}
	r.contention.yielded(sys.Now(), parked, away)
	return true
}

// Close ends Run, and waits for a call of its function that is in progress.
func (r *Reactor) Close() error {
	r.mu.Lock()
	r.timerMu.Lock()
	r.closed, r.timerClosed = true, true
	r.timerMu.Unlock()
	r.mu.Unlock()
	return r.set.close()
}

// A Query asks PollSockets about one socket.
type Query struct {
	Descriptor int
	Events     transport.Events
}

// MaxQueries is the most that one call of PollSockets takes.
const MaxQueries = 32
