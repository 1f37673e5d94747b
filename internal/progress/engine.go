// Package progress decides which goroutine polls which link, and lets goroutines wait for what that brings.
//
// Each link has a lock of its own, and whoever holds it may service the link. A caller that waits does so for every link
// that it finds ready. A background goroutine does so when no caller has for a while.
//
// Only hot links, those used lately, are polled. A link that is not hot is armed: its peer rings its doorbell. A hot link
// that is not armed is exposed, and while there is one, an alarm is set for the background goroutine.
package progress

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/wait"
)

// An Engine drives the links of one domain. It is safe for concurrent use.
type Engine struct {
	// Every caller reads these, and they seldom change.
	reactor  *wait.Reactor
	maxSpin  time.Duration
	hot      hotList
	exposed  atomic.Bool // some hot link may need service without ringing
	hotArmed atomic.Bool // some hot link may be armed
	alarmSet atomic.Bool
	// callerActive is 1 if a caller has polled, or taken what polling brought, since the background goroutine last looked.
	callerActive atomic.Uint64
	closed       atomic.Bool
	done         chan struct{}
	_            [cacheLine]byte

	// The goroutines in a wait: those that are parked, those that can run and are about to, and those that spin for long.
	// woken counts those of the runnable ones that were parked.
	sleepers, runnable, woken, spinners atomic.Int32
	_                                   [cacheLine]byte

	// scanning is held for reading by a goroutine that looks at links without their locks. A link is closed only once it has
	// left the hot list, and scanning has been locked since.
	scanning sync.RWMutex
	_        [cacheLine]byte

	yielder   wait.Yielder
	alarmAt   wait.Hint[time.Duration]
	cooledAt  wait.Hint[time.Duration]
	armOnExit wait.Hint[int] // for how many more waits
	// sleepIsFresh is above 0 for two cooling periods after a goroutine has parked.
	sleepIsFresh wait.Hint[int]

	// Poller is for the waits that have none of their own.
	Poller     Poller
	background Poller
	callerSeen time.Duration // when the background goroutine last found callerActive set
	running    sync.WaitGroup
}

const cacheLine = 64

// New starts an engine. maxSpin is that of weft.Config.
func New(maxSpin time.Duration) (*Engine, error) {
	reactor, err := wait.NewReactor()
	if err != nil {
		return nil, err
	}
	e := &Engine{reactor: reactor, maxSpin: maxSpin, done: make(chan struct{})}
	e.hot.init()
	e.Poller.Init(e)
	e.background.Init(e)
	e.running.Go(func() { reactor.Run(e.runBackground) })
	return e, nil
}

// Close stops an engine whose links have all been closed. Every wait, now or later, gets net.ErrClosed. It is called once.
func (e *Engine) Close() error {
	e.closed.Store(true)
	close(e.done)
	err := e.reactor.Close()
	e.running.Wait()
	return err
}

// Closed reports whether Close was called.
func (e *Engine) Closed() bool { return e.closed.Load() }

// MarkCallerActive defers background polling: a caller is taking what has arrived, and will poll when that runs out.
func (e *Engine) MarkCallerActive() {
	if e.callerActive.Load() == 0 {
		e.callerActive.Store(1)
	}
}

// OthersRunnable reports whether a goroutine whose wait has ended has yet to run. Nobody should spin meanwhile.
func (e *Engine) OthersRunnable() bool { return e.runnable.Load() > 0 }

// Runnable returns how many such goroutines there are.
func (e *Engine) Runnable() int { return int(e.runnable.Load()) }

// HotLinks returns the number of links that are polled.
func (e *Engine) HotLinks() int { return e.hot.len() }

// OneLinkHot reports whether polling one link neglects no other.
func (e *Engine) OneLinkHot() bool { return e.hot.len() == 1 }

// OnlyHot reports whether h is the one link that is polled.
func (e *Engine) OnlyHot(h *Handle) bool { return e.OneLinkHot() && h.hot.Load() }

// OnlyRingsHot reports whether some links are polled, and none of them needs a system call for that.
func (e *Engine) OnlyRingsHot() bool { return e.hot.len() > 0 && e.hot.sockets.Load() == 0 }

// WakeSoon has the background goroutine poll in a moment, unless this is called again. It is for frames that are held back
// for more, whose caller may be about to do something else. now is from sys.Now.
func (e *Engine) WakeSoon(now time.Duration) { e.reactor.WakeSoon(now) }

// HearDoorbells makes sure that a link whose other end has gone learns of it in its next turn.
func (e *Engine) HearDoorbells() {
	e.reactor.Poll()
	e.setAlarmIfExposed()
}

func setFlag(flag *atomic.Bool) {
	if !flag.Load() { // a store would take the cache line from every other processor
		flag.Store(true)
	}
}
