package progress

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// A Poller polls the hot links for one place where goroutines wait, such as a connection or a queue, and remembers what
// pays there. Places that are used from different processors so share no cache line. It is safe for concurrent use.
type Poller struct {
	engine *Engine
	own    *Handle // the only link that its waits depend on, or nil
	policy wait.Policy
	cursor wait.Hint[int] // the index of the hot link that was last found ready
	budget wait.Hint[int] // the effort left until the next maintenance
	// maintenanceCursor lets maintenance leave the waits' current link as it is.
	maintenanceCursor wait.Hint[int]

	// Switching goroutines costs several times as much as a round trip through shared memory. So a goroutine whose answers come
	// at once has a turn of a few of them, even while others are runnable.
	turnLeft wait.Hint[int]
	turns    wait.Backoff
}

// Effort is counted in polls of one link, which take a few nanoseconds each. It stands in for a clock, which costs more.
const (
	maintenanceEffort = 12 << 10 // about 70 µs
	serviceEffort     = 16
	batchEffort       = 1 << 10 // some dozens of messages that are read without a turn
	socketEffort      = 128     // a system call
)

// Init prepares p for use.
func (p *Poller) Init(e *Engine) {
	p.engine, p.policy.MaxSpin, p.policy.Yielder = e, e.maxSpin, &e.yielder
	p.budget.Store(rand.IntN(maintenanceEffort))
}

// An event is a word that has changed.
type event struct {
	word *atomic.Uint64
	was  uint64
}

func (ev event) happened() bool { return ev.word.Load() != ev.was }

var never = event{word: new(atomic.Uint64)}

// Current returns the link that p's waits most likely depend on, or nil.
func (p *Poller) Current() *Handle {
	if p.own != nil {
		return p.own
	}
	return p.engine.hot.at(p.cursor.Load())
}

// NextReady polls the hot links in turn, starting after the current one, and makes the first that is ready the current one.
// It returns nil if it finds none in one round, or, if it may spin and that pays, in about half a microsecond.
func (p *Poller) NextReady(spin bool) *Handle {
	polls := p.engine.hot.len()
	if spin && p.SpinsFirst() {
		polls = max(polls, spinPolls)
	}
	return p.findReady(&p.cursor, polls, never)
}

// spinPolls makes one spin last about half a microsecond.
const spinPolls = 128

func (p *Poller) findReady(cursor *wait.Hint[int], polls int, until event) (found *Handle) {
	e, left := p.engine, polls
	e.scanning.RLock()
	links, i := e.hot.all(), cursor.Load()
	for ; left > 0 && !until.happened(); left-- {
		if len(links) == 0 {
			sys.Pause()
			left -= 7
			continue
		}
		i++
		if i >= len(links) {
			i = 0
		}
		if h := links[i].Load(); h != nil && h.ready() {
			cursor.Store(i)
			found = h
			break
		}
	}
	e.scanning.RUnlock()
	p.budget.Add(left - polls)
	return found
}

// pass services the hot links that are ready, each about once, or stops at an event. It polls for so long to find the first.
func (p *Poller) pass(cursor *wait.Hint[int], polls int, turn Turn, until event) (status Status) {
	e := p.engine
	if e.hot.sockets.Load() > 0 {
		e.pollSockets()
		p.budget.Add(-socketEffort)
		polls = 0
	}
	left := e.hot.len()
	for polls = max(polls, left); polls > 0; polls = left {
		from := cursor.Load()
		h := p.findReady(cursor, polls, until)
		if h == nil {
			break
		}
		status |= p.service(h, turn)
		if until.happened() {
			break
		}
		if passed := cursor.Load() - from; passed > 0 {
			left -= passed
		} else {
			left -= max(1, passed+e.hot.len())
		}
	}
	return status
}

// service leaves a link to the goroutine that has its lock, or that waits for it.
func (p *Poller) service(h *Handle, turn Turn) Status {
	if !h.TryLock() {
		return contended
	}
	return p.serviceAndUnlock(h, turn)
}

func (p *Poller) serviceAndUnlock(h *Handle, turn Turn) Status {
	status := h.service(turn)
	h.Unlock()
	p.budget.Add(-serviceEffort)
	return status
}

// Poll services the links that are ready, once, for a caller that does not wait. It holds no lock.
func (p *Poller) Poll() {
	e := p.engine
	e.MarkCallerActive()
	if p.budget.Add(-serviceEffort) <= 0 {
		p.maintain(false)
	}
	if e.sleepers.Load() == 0 {
		e.disarmAll()
	}
	p.pass(&p.cursor, 0, 0, never)
	e.leave()
}

// SpinsFirst reports whether a caller should spin for a moment before it waits.
func (p *Poller) SpinsFirst() bool { return p.policy.SpinsFirst() && !p.turnIsOver() }

func (p *Poller) turnIsOver() bool { return p.engine.OthersRunnable() && p.turnLeft.Load() <= 0 }

const (
	// A turn is shorter the more goroutines wait for one, so that all have had theirs within about maxRound answers.
	minTurn, maxTurn = 3, 16
	maxRound         = 2048
	maxTurnSkips     = 64
)

// beginTurn follows each time that a goroutine has made room for others.
func (p *Poller) beginTurn() {
	if e := p.engine; e.hot.sockets.Load() == 0 && p.turns.Due() {
		p.turnLeft.Store(min(max(maxRound/(1+int(e.runnable.Load())), minTurn), maxTurn))
	}
}

// watchPolls is how often Watch polls: for about a microsecond, since it keeps the link's lock.
const watchPolls = 40

// Watch is for a caller that holds the lock of h, and has found its link empty. If that pays, it spins for a moment on a ring,
// until there is a frame or another goroutine wants the lock, or has a socket try one read. It reports whether to look again.
func (p *Poller) Watch(h *Handle) (again bool) {
	switch {
	case !p.SpinsFirst():
		return false
	case h.Socket != nil:
		h.Socket.Observe(transport.Readable)
		p.budget.Add(-socketEffort)
		return true
	case h.Ring == nil:
		return false
	}
	polled := h.Ring.Watch(watchPolls, h.Waiters())
	p.budget.Add(-8 * polled)
	if polled > 0 && polled < watchPolls {
		p.policy.Spun()
	}
	switch {
	case !p.engine.OthersRunnable():
	case polled < watchPolls:
		p.turnLeft.Add(-1)
		p.turns.Succeeded()
	default:
		p.turnLeft.Store(0)
		p.turns.Failed(maxTurnSkips)
	}
	return polled < watchPolls
}

// ReadBatch notes that a caller has read many messages from a link by itself. It holds no lock.
func (p *Poller) ReadBatch(mayBlock bool) {
	p.engine.MarkCallerActive()
	if p.budget.Add(-batchEffort) <= 0 {
		p.maintain(mayBlock)
		p.engine.setAlarmIfExposed()
	}
}

// maintain is what a goroutine that is kept busy does now and then, for the links that it does not poll. If it may block, it
// also lets the rest of the program run. It reports whether it has yielded the processor.
func (p *Poller) maintain(mayBlock bool) (yielded bool) {
	e := p.engine
	if e.Closed() {
		p.budget.Store(maintenanceEffort)
		return false
	}
	e.reactor.TryPoll()
	before := p.budget.Load()
	status := p.pass(&p.maintenanceCursor, 0, Maintenance, never)
	now := sys.Now()
	p.scheduleMaintenance(before-p.budget.Load(), status&Served != 0 || e.reactor.Contended(now))
	e.cool(now)
	e.postponeAlarm(now)
	if !mayBlock {
		return false
	}
	e.setAlarmIfExposed()
	if e.OthersRunnable() {
		e.Reschedule()
		return false
	}
	return e.reactor.YieldIfDue(&e.yielder)
}

// scheduleMaintenance follows one that has spent so much effort. The next is sooner if others are waiting for it, and later
// if many links were ready, so that it stays a small part of the work.
func (p *Poller) scheduleMaintenance(spent int, awaited bool) {
	effort := maintenanceEffort
	if awaited {
		effort /= 8
	}
	effort = max(effort, 64*(spent-socketEffort))
	p.budget.Store(effort/2 + rand.IntN(effort)) // or the pollers that one goroutine uses in turn would all be due together
}
