// Package progress decides who drives which link.
//
// An Engine has one lock, which guards everything in its domain. Whoever holds it may service the links,
// unless there is a driver: a waiter that has let go of the lock to watch the links, so that senders can
// have it. A caller that waits drives; a background goroutine does when no caller has for a while.
//
// Only hot links, those used lately, are polled. The rest are armed, and ring.
package progress

import (
	"net"
	"slices"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// A Status is what a Source reports of one turn.
type Status uint8

// The parts of a status.
const (
	Worked  Status = 1 << iota // it did something
	More                       // it has more to send, and room for it
	Blocked                    // it has more to send, and no room
	Ended                      // it is finished with the link, which the engine now closes
)

// A Source is the protocol on one link.
type Source interface {
	// Service does a bounded amount of the work that is waiting. Only here, or with a lease, may a
	// Source poll its link.
	Service() Status
}

// A Handle is a link's place in an engine. Its Source embeds it.
type Handle struct {
	link   transport.Link
	socket transport.Socket // the same link, if it is one
	nic    transport.NIC    // likewise
	source Source

	awaited  transport.Events // of a socket: what the set would report
	hot      bool             // in Engine.hot
	armed    bool
	due      bool             // to be serviced, whatever the link says
	want     transport.Events // what makes it worth a turn
	ended    bool
	lastUsed uint64 // Engine.age
}

// Effort is counted in looks at one link, a few nanoseconds each. It stands in for a clock, which costs more.
const (
	serviceEffort = 16
	choreEffort   = 12 << 10 // between two polls of the doorbells: about 70 µs, and much less in company
	coolingAge    = 16       // rounds of chores after which an unused link is no longer hot
)

// An Engine drives the links of one domain. Except for Close, its methods need the lock.
type Engine struct {
	wait.Mutex

	set     *wait.Set
	policy  wait.Policy
	handles map[int]*Handle // by descriptor
	// Anyone may append to hot. Nothing else may change it while there is a driver, which reads it unlocked.
	hot        []*Handle
	hotSockets int
	turn       int // index in hot of the next link to service

	driver   *Waiter
	sleepers list.List[Waiter]
	spares   list.Spares[Waiter]
	roused   bool // a sleeper was woken, and waits for a P

	untilChores int    // the effort left
	age         uint64 // in rounds of chores
	company     wait.Company
	polls       pollRate

	leased   *Handle
	watchful bool // the holder of the lease may spin
	shy      int  // calls of Watch that are still to do nothing

	background
	closed bool
}

// New starts an engine.
func New() (*Engine, error) {
	set, err := wait.NewSet()
	if err != nil {
		return nil, err
	}
	e := &Engine{set: set, handles: map[int]*Handle{}}
	e.running.Go(func() { set.Watch(e.takeOver) })
	return e, nil
}

// Close stops an engine whose sources have all ended. Every wait, now or later, gets net.ErrClosed.
// It is called once, without the lock.
func (e *Engine) Close() error {
	e.Lock()
	e.closed = true
	for w := range e.sleepers.All() {
		w.rouse()
	}
	e.Unlock()
	err := e.set.Close()
	e.running.Wait()
	return err
}

// Closed reports whether Close was called.
func (e *Engine) Closed() bool { return e.closed }

// Add starts driving a link, which the engine then owns.
func (e *Engine) Add(h *Handle, link transport.Link, source Source) error {
	if e.closed {
		return net.ErrClosed
	}
	if err := e.set.Add(link); err != nil {
		return err
	}
	h.link, h.source, h.want = link, source, transport.Readable
	h.socket, _ = link.(transport.Socket)
	h.nic, _ = link.(transport.NIC)
	e.handles[link.Descriptor()] = h
	if !e.arm(h) {
		e.schedule(h)
		e.cover()
	}
	return nil
}

// Touch says that something was sent on a link, so that an answer is likely.
func (e *Engine) Touch(h *Handle) {
	if h.lastUsed = e.age; !h.hot {
		e.heat(h)
	}
}

// Kick has a source serviced soon, whether or not its link is ready.
func (e *Engine) Kick(h *Handle) {
	if !h.due && !h.ended {
		e.schedule(h)
		e.cover()
	}
}

func (e *Engine) schedule(h *Handle) {
	h.due, e.exposed = true, true
	e.Touch(h)
	e.pokeDriver()
}

// heat is kept out of line so that Touch, which every send calls, is inlined.
//
//go:noinline
func (e *Engine) heat(h *Handle) {
	h.hot, e.leased = true, nil
	e.hot = append(e.hot, h)
	e.countSocket(h, 1)
	e.pokeDriver()
}

func (e *Engine) pokeDriver() {
	if e.driver != nil {
		e.driver.poked.Store(true)
	}
}

// Refresh hears the doorbells now, so that a link whose other end has gone knows it.
func (e *Engine) Refresh() {
	if !e.closed {
		e.set.Poll(e.notice)
		e.cover()
	}
}

func (e *Engine) notice(fd int, events transport.Events) {
	h := e.handles[fd]
	h.awaited = 0
	h.link.Notice(events)
	// Every new link rings once or twice, which says nothing of what is to come.
	if _, rung := h.link.Rings(); rung > 2 && !h.hot && len(e.hot) > 0 && events&transport.Hangup == 0 {
		e.company.Knock()
	}
	e.schedule(h)
}

// pass gives each hot link a turn, or stops once w is done. It reports whether any did something.
func (e *Engine) pass(w *Waiter) (worked bool) { return e.passOver(nil, w) }

func (e *Engine) passOver(except *Handle, w *Waiter) (worked bool) {
	if e.untilChores -= len(e.hot); e.hotSockets > 0 {
		e.lookAtSockets()
	}
	for n := len(e.hot); n > 0 && (w == nil || !w.done); n-- {
		if e.turn >= len(e.hot) {
			e.turn = 0
		}
		h := e.hot[e.turn]
		e.turn++
		if h.due || h != except && h.link.Ready(h.want) {
			worked = e.service(h) || worked
		}
	}
	return worked
}

// service gives a turn to h, which is just before e.turn.
func (e *Engine) service(h *Handle) (worked bool) {
	e.untilChores -= serviceEffort
	h.due = true // a Kick from within is covered by this turn
	status := h.source.Service()
	h.due, h.lastUsed = status&More != 0, e.age
	if status&Ended != 0 {
		e.remove(h)
		return true
	}
	if h.want = transport.Readable; status&Blocked != 0 {
		h.want |= transport.Writable
	}
	e.unarm(h) // its one ring is spent, or it now needs another kind
	return status&(Worked|More) != 0
}

func (e *Engine) remove(h *Handle) {
	e.turn--
	e.hot = slices.Delete(e.hot, e.turn, e.turn+1)
	e.countSocket(h, -1)
	fd := h.link.Descriptor()
	delete(e.handles, fd)
	if h.socket != nil {
		h.socket.OnReady(func() {})
	}
	e.set.Remove(fd)
	_ = h.link.Close() // nothing is left in it to lose
	if nic := h.nic; nic != nil {
		e.running.Go(func() { <-nic.Freed() })
	}
	*h = Handle{ended: true}
}
