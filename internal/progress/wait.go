package progress

import (
	"context"
	"net"
	"runtime"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// Wait polls the links until a signal of c, the end of ctx or the engine's Close. The caller holds m, and no other lock.
// It is unlocked meanwhile. After an error there has been no signal.
func (p *Poller) Wait(ctx context.Context, m *Mutex, c *Cond) error {
	return p.wait(ctx, m, c, p.engine.done)
}

// WaitOpen is Wait for a condition that is signalled before the engine is closed. It parks at less cost.
func (p *Poller) WaitOpen(ctx context.Context, m *Mutex, c *Cond) error {
	return p.wait(ctx, m, c, nil)
}

// Park is Wait without polling, for a signal that a goroutine which is running or runnable is about to give.
func (e *Engine) Park(m *Mutex, c *Cond) { _ = c.sleep(context.Background(), m, e, nil) }

func (p *Poller) wait(ctx context.Context, m *Mutex, c *Cond, stop <-chan struct{}) error {
	e, signal := p.engine, event{&c.signals, c.signals.Load()}
	m.Unlock()
	p.watchCurrent()
	if !signal.happened() || e.sleepersExpectEvents() {
		return p.waitLonger(ctx, m, c, signal, stop)
	}
	m.Lock()
	e.MarkCallerActive()
	e.setAlarmIfExposed()
	return nil
}

// waitLonger is the rest of a wait whose signal has not come at once. It is called with m unlocked.
func (p *Poller) waitLonger(ctx context.Context, m *Mutex, c *Cond, signal event, stop <-chan struct{}) (err error) {
	e, current := p.engine, p.Current()
	sends, alone := current.sendsOrZero(), !e.OthersRunnable()
	if !signal.happened() {
		err = p.pollOrGiveWay(ctx, signal)
	}
	m.Lock()
	if signal.happened() {
		err = nil
	} else if err == nil {
		err = c.sleep(ctx, m, e, stop)
		p.beginTurn()
	}
	p.policy.SetRescheduleFirst(alone && !e.OthersRunnable() && current.sendsOrZero() != sends)
	e.MarkCallerActive()
	if (e.sleepersExpectEvents() || e.armOnExit.Load() > 0) && e.needsHandOver() {
		m.Unlock()
		e.leave()
		m.Lock()
		if signal.happened() {
			err = nil
		}
	}
	e.setAlarmIfExposed()
	return err
}

// fewLinks is how many links a goroutine checks before it gives way. With more, each of many goroutines would scan them all.
const fewLinks = 4

// pollOrGiveWay is poll, unless other goroutines are runnable. It then makes room for them, and the last of them polls for all.
// An answer in shared memory has usually come by the time that they have run, which costs less than parking.
func (p *Poller) pollOrGiveWay(ctx context.Context, until event) error {
	e := p.engine
	switch {
	case !e.OthersRunnable():
	case e.hot.sockets.Load() > 0: // only what needs no system call
		if h := p.findReady(&p.cursor, min(e.hot.len(), fewLinks), until); h != nil {
			p.service(h, 0)
		}
	default:
		e.setAlarmIfExposed()
		e.Reschedule()
		p.beginTurn()
		if !until.happened() {
			p.pass(&p.cursor, 0, 0, until)
		}
	}
	if until.happened() || e.OthersRunnable() {
		return nil
	}
	return p.poll(ctx, until)
}

// watchCurrent is the fast path of a wait that depends on one ring. It services that if it has a frame within a moment.
func (p *Poller) watchCurrent() {
	h := p.Current()
	if h == nil || h != p.own && !p.engine.OneLinkHot() || p.budget.Add(-serviceEffort) <= 0 || p.turnIsOver() || !h.TryLock() {
		return
	}
	switch {
	case h.Ring == nil || !h.Polled():
	case h.ready():
		h.service(0)
	case h.want.Load() == int(transport.Readable) && p.Watch(h):
		h.service(OneFrame)
	}
	h.Unlock()
}

func (h *Handle) sendsOrZero() int {
	if h == nil {
		return 0
	}
	return h.Sends()
}

// poll polls until an event or an error, or until it is time to park. In that case the links are armed, unless another
// goroutine is about to poll them.
func (p *Poller) poll(ctx context.Context, until event) (err error) {
	e, w := p.engine, pollState{Poller: p, until: until}
	if p.policy.SpinsFirst() && p.policy.Next(&w.State) == wait.Spin {
		w.polls = spinPolls
		e.disarmAll()
	}
	for awake := true; awake; {
		if err = ctx.Err(); err != nil {
			break
		} else if e.Closed() {
			err = net.ErrClosed
			break
		}
		awake = w.step()
	}
	if until.happened() {
		p.policy.Found(&w.State)
	}
	w.end()
	return err
}

// pollState is one call of poll.
type pollState struct {
	*Poller
	wait.State
	until    event
	polls    int  // how long the next pass spins
	spinning bool // it counts among the engine's spinners
}

// step makes one pass, and then spends some time as the policy says. It reports whether to go on.
func (w *pollState) step() bool {
	e := w.engine
	if w.Poller != &e.background {
		e.MarkCallerActive()
	}
	if w.budget.Load() <= 0 && w.maintain(true) {
		w.Yielded()
	}
	if w.Slow() {
		e.reactor.TryPoll()
	}
	status := w.pass(&w.cursor, w.polls, 0, w.until)
	w.polls = 0
	if status == contended && !w.until.happened() {
		status = w.serviceContended()
	}
	switch {
	case w.until.happened():
		return false
	case status&Worked != 0:
		w.policy.Found(&w.State)
		w.countSpinner()
		return !e.OthersRunnable()
	case e.OthersRunnable():
		return false
	}
	return w.idle()
}

// serviceContended competes for the lock of the link that was last found ready. A goroutine that sends without a pause hardly
// ever leaves it free, and one that waits for it may be runnable on this very P.
func (w *pollState) serviceContended() Status {
	h := w.engine.hot.at(w.cursor.Load())
	if h == nil {
		return 0
	}
	if h.Wanted() {
		w.reschedule()
	}
	if !h.TryLockSoon() {
		return 0
	}
	return w.serviceAndUnlock(h, 0)
}

func (w *pollState) idle() (awake bool) {
	e := w.engine
	w.Sockets = e.hot.sockets.Load() > 0
	step := w.policy.Next(&w.State)
	if step == wait.Park {
		return !w.prepareToPark()
	}
	w.countSpinner()
	e.disarmAll()
	switch step {
	case wait.Spin:
		w.polls = spinPolls
	case wait.Reschedule:
		w.reschedule()
	default:
		e.setAlarmIfExposed()
		if wait.OneP() {
			e.Reschedule()
		}
		e.yielder.Yield()
		w.budget.Add(-spinPolls)
	}
	return true
}

func (w *pollState) reschedule() {
	w.engine.setAlarmIfExposed()
	w.engine.Reschedule()
}

// prepareToPark reports false if there is work to do first.
func (w *pollState) prepareToPark() bool {
	e := w.engine
	w.end()
	if e.spinners.Load() > 0 {
		e.setAlarmIfExposed()
		return true
	}
	idle := e.armAll(w.own)
	e.setAlarmIfExposed()
	if idle && w.Poller != &e.background {
		e.callerActive.Store(0)
	}
	return idle
}

func (w *pollState) countSpinner() {
	switch {
	case w.spinning == w.Admitted():
		return
	case w.spinning:
		w.engine.spinners.Add(-1)
	default:
		w.engine.spinners.Add(1)
	}
	w.spinning = !w.spinning
}

func (w *pollState) end() {
	w.End()
	w.countSpinner()
}

// Reschedule lets other goroutines run, and counts the caller among those that will soon poll. It holds no lock.
func (e *Engine) Reschedule() {
	e.runnable.Add(1)
	runtime.Gosched()
	e.runnable.Add(-1)
}

// RunOthers is Reschedule until no goroutine has yet to return from its wait or waits for m, or until a deadline. With several
// Ps the caller often comes back at once, on one that was idle.
func (e *Engine) RunOthers(m *Mutex, deadline time.Duration) {
	for e.Reschedule(); (e.woken.Load() > 0 || m.Wanted()) && sys.Now() < deadline; e.Reschedule() {
		if !wait.OneP() {
			e.yielder.Yield()
		}
	}
}

// sleepersExpectEvents reports whether some goroutine has parked lately. Many programs have one that waits for something rare.
// The alarm is enough for that one, and setting the timer for it would slow every other wait.
func (e *Engine) sleepersExpectEvents() bool {
	return e.sleepers.Load() > 0 && e.sleepIsFresh.Load() > 0
}

// needsHandOver reports whether a caller that stops polling may leave others waiting for links that are exposed.
func (e *Engine) needsHandOver() bool {
	return (e.sleepers.Load() > 0 || e.armOnExit.Load() > 0) && e.exposed.Load() && e.runnable.Load() == 0 && e.spinners.Load() == 0
}

// leave follows a caller's last poll. It wakes nobody, which would cost more than the wait did: the caller usually comes
// back. In case it does not, the background goroutine takes over, and does so soon if others are parked. If that has lately
// been needed, the links are armed instead.
func (e *Engine) leave() {
	if e.needsHandOver() && (e.armOnExit.Add(-1) < 0 || !e.armAll(nil)) {
		e.armOnExit.Store(max(e.armOnExit.Load(), 0))
		e.WakeSoon(sys.Now())
	}
	e.setAlarmIfExposed()
}
