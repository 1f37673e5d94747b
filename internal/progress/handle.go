package progress

import (
	"sync/atomic"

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
	// Served says that the peer has asked for something that no caller will come for. Its next request is likely to follow.
	Served

	contended // the link's lock was taken, or another goroutine waits for it
)

// A Turn says why a link is serviced.
type Turn uint8

// The parts of a turn.
const (
	// Scheduled says that Schedule was called, or that the doorbell has rung.
	Scheduled Turn = 1 << iota
	// Maintenance says that nobody is waiting for what this turn brings.
	Maintenance
	// OneFrame says that the link was empty a moment ago. Looking for a second frame would only cost a cache miss.
	OneFrame
)

// A Source is the protocol on one link.
type Source interface {
	// Service does a bounded amount of the work that is waiting, with the link's lock held.
	Service(Turn) Status
}

// A Handle is a link's place in an engine, and its lock. Its methods need that lock unless they say otherwise.
type Handle struct {
	// Goroutines that poll read these without the lock.
	engine *Engine
	Source Source
	// Link is nil once it is closed. The other three are the same link, where it is of their kind.
	Link   transport.Link
	Ring   transport.Ring
	Socket transport.Socket
	NIC    transport.NIC
	want   wait.Hint[int] // the transport.Events that make it worth a turn
	due    atomic.Uint32  // the events of its descriptor, and dueForWork
	hot    atomic.Bool
	armed  atomic.Bool
	used   atomic.Bool // since it was last looked at for cooling
	// duePasses counts the passes that have found a socket due and not readable.
	duePasses wait.Hint[int]
	_         [cacheLine]byte

	Mutex
	sends    wait.Hint[int] // counts the calls of MarkSent
	doorbell wait.Doorbell
	rung     uint64
	// Poller is for the waits that depend on this link alone.
	Poller Poller

	// The hot list's lock guards these.
	index   int
	removed bool
}

const dueForWork = 1 << 8

// Add makes h the place of a link, with h's lock held. Start follows, or else Remove.
func (e *Engine) Add(h *Handle, link transport.Link, source Source, placer transport.Placer) error {
	h.engine, h.Source, h.Link = e, source, link
	h.Ring, _ = link.(transport.Ring)
	h.Socket, _ = link.(transport.Socket)
	h.NIC, _ = link.(transport.NIC)
	h.want.Store(int(transport.Readable))
	h.Poller.Init(e)
	h.Poller.own = h
	return e.reactor.Add(&h.doorbell, link, transport.Options{Placer: placer}, (*listener)(h))
}

// Start starts driving the link.
func (h *Handle) Start() {
	if !h.arm() {
		h.Schedule()
	}
}

// Remove undoes Add. Afterwards no goroutine looks at the link.
func (h *Handle) Remove() {
	e := h.engine
	e.reactor.Remove(&h.doorbell)
	e.hot.remove(h, true)
	e.scanning.Lock()
	defer e.scanning.Unlock()
	h.Link, h.Ring, h.Socket, h.NIC = nil, nil, nil, nil
}

// CloseLink is Remove that also closes the link.
func (h *Handle) CloseLink() {
	link, nic := h.Link, h.NIC
	h.Remove()
	_ = link.Close() // nothing is left in it to lose
	if nic != nil {
		h.engine.running.Go(func() { <-nic.Freed() })
	}
}

// Engine returns the engine of h. It needs no lock.
func (h *Handle) Engine() *Engine { return h.engine }

// Rung returns how often the link's doorbell has rung.
func (h *Handle) Rung() uint64 { return h.rung }

// Used reports whether MarkUsed has been called lately.
func (h *Handle) Used() bool { return h.used.Load() }

// MarkUsed keeps the link hot, since traffic is likely to follow.
func (h *Handle) MarkUsed() {
	h.used.Store(true)
	if !h.hot.Load() {
		h.engine.hot.add(h)
		setFlag(&h.engine.hotArmed)
	}
}

// MarkIdle makes Used false.
func (h *Handle) MarkIdle() { h.used.Store(false) }

// MarkSent counts a message that the program has sent.
func (h *Handle) MarkSent() { h.sends.Add(1) }

// Sends returns that count.
func (h *Handle) Sends() int { return h.sends.Load() }

// Polled reports whether the link is hot and not armed, so that a caller may read it without a turn.
func (h *Handle) Polled() bool { return !h.armed.Load() && h.Link != nil }

// Schedule has the link serviced soon, whether or not it is ready. It needs no lock, and may be called under any.
func (h *Handle) Schedule() {
	h.schedule(dueForWork)
	h.engine.setAlarmIfExposed()
}

func (h *Handle) schedule(reasons uint32) {
	if h.due.Load()&reasons != reasons {
		h.due.Or(reasons)
	}
	if !h.hot.Load() {
		h.engine.hot.add(h)
	}
	setFlag(&h.engine.exposed)
}

// A listener is a Handle as the reactor sees it.
type listener Handle

func (l *listener) Notice(events transport.Events) (woke bool) {
	h := (*Handle)(l)
	reasons := uint32(events) | dueForWork
	if !h.hot.Load() && h.engine.hot.len() > 0 {
		reasons |= rangWhileCold
	}
	h.schedule(reasons)
	return false
}

const rangWhileCold = dueForWork << 1

// ready reports whether h is worth a turn. It needs the engine's scanning lock in the place of its own.
func (h *Handle) ready() bool {
	return h.Link.Ready(transport.Events(h.want.Load())) || h.due.Load() != 0
}

// ServiceNow gives the link a turn outside any wait, if it may have something for one.
func (h *Handle) ServiceNow() {
	if h.Socket != nil {
		h.Socket.Observe(transport.Readable)
	}
	if h.Link != nil && h.ready() {
		h.service(0)
		h.engine.setAlarmIfExposed()
	}
}

// ReceiveForSleepers is ServiceNow if goroutines are parked. It reports whether it has woken any.
func (h *Handle) ReceiveForSleepers() (woke bool) {
	if h.engine.sleepers.Load() > 0 {
		h.ServiceNow()
	}
	return h.first != nil
}

// service gives the link a turn, unless it is closed.
func (h *Handle) service(turn Turn) Status {
	if h.Link == nil {
		return 0
	}
	if h.due.Load() != 0 {
		h.notice(h.due.Swap(0))
		turn |= Scheduled
	}
	status := h.Source.Service(turn)
	if h.Link == nil {
		return Worked
	}
	want := transport.Readable
	if status&Blocked != 0 {
		want |= transport.Writable
	}
	if int(want) != h.want.Load() {
		h.want.Store(int(want))
	}
	if status&More != 0 {
		h.schedule(dueForWork)
		status |= Worked
	}
	h.disarm() // its one ring is spent, or it now needs another kind
	if status&Worked != 0 {
		h.doorbell.Mute()
	}
	return status
}

func (h *Handle) notice(reasons uint32) {
	events := transport.Events(reasons)
	if events == 0 {
		return
	}
	h.doorbell.Notice(events)
	if events&transport.Hangup != 0 {
		return
	}
	// Every new link rings once or twice, which says nothing of what is to come.
	h.rung++
	if h.rung > 2 && reasons&rangWhileCold != 0 {
		h.engine.reactor.MarkContended()
	}
}

// arm reports whether h will ring when it needs service, and needs none now.
func (h *Handle) arm() bool {
	if h.Link == nil {
		return true
	}
	if h.due.Load() == 0 && !h.armed.Load() {
		if !h.doorbell.Arm(transport.Events(h.want.Load()) | transport.Answered) {
			h.Link.Arm(0)
			setFlag(&h.engine.exposed)
			return false
		}
		h.armed.Store(true)
		setFlag(&h.engine.hotArmed)
	}
	if h.due.Load() != 0 {
		setFlag(&h.engine.exposed)
		return false
	}
	return true
}

func (h *Handle) disarm() {
	if h.armed.Load() && h.Link != nil {
		h.armed.Store(false)
		h.Link.Arm(0)
		if !h.hot.Load() {
			h.engine.hot.add(h)
		}
		setFlag(&h.engine.exposed)
	}
}
