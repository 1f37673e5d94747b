package stream

import (
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// A side is what the two directions of a Conn have in common: how a call waits.
type side struct {
	state condition
	want  transport.Events

	turn   sync.Mutex // held by the call that may wait; taken before the Conn's lock
	policy wait.StreamPolicy
	parked bool
	wakeup chan struct{}

	deadline       time.Time
	timer          *timer
	expiryReported bool // a Poller has reported that this deadline has passed
}

func (s *side) init(want transport.Events, t *timer, maxSpin time.Duration) {
	s.want, s.timer, s.wakeup = want, t, make(chan struct{}, 1)
	s.policy.Init(maxSpin)
}

func (s *side) wake() (wasParked bool) {
	if wasParked = s.parked; wasParked {
		s.parked = false
		s.wakeup <- struct{}{}
	}
	return wasParked
}

// enter takes the turn on a side, for a caller that has the lock. It may let go of that meanwhile.
func (c *Conn) enter(s *side) {
	if !s.turn.TryLock() {
		c.mu.Unlock()
		s.turn.Lock()
		c.mu.Lock()
	}
	s.state |= busy
}

// leave undoes enter, and lets go of the lock.
func (c *Conn) leave(s *side, moved int) {
	s.state &^= busy
	c.trimLater()
	s.turn.Unlock()
	c.unlock(moved)
}

// Effort is counted in short calls, and stands in for a clock.
const (
	maintenanceEffort = 512
	bytesPerEffort    = 4 << 10
)

// unlock ends a call that has moved so many bytes. A caller that never has to sleep keeps Go's poller from running, so
// now and then it looks after the other connections itself.
func (c *Conn) unlock(moved int) {
	c.effort += 1 + moved/bytesPerEffort
	if c.effort < maintenanceEffort {
		c.mu.Unlock()
		return
	}
	c.effort = 0
	c.mu.Unlock()
	if woke := c.owned.reactor.TryPoll(); !c.owned.reactor.YieldIfDue(nil) && woke {
		runtime.Gosched()
	}
}

const (
	// spinPolls makes one spin last about a microsecond.
	spinPolls = 32
	// stepsPerPoll is how often a waiter that is awake hears the other connections.
	stepsPerPoll = 8
)

// pause passes some time after a poll that found nothing. It lets go of the lock meanwhile.
func (c *Conn) pause(s *side, waiting *wait.State) {
	step := wait.Park // a writer leaves the kernel megabytes to go on with
	if s.want == transport.Readable || c.socket == nil {
		step = s.policy.Next(waiting)
	}
	if step == wait.Park {
		c.park(s)
		return
	}
	// The first step is for the goroutine that this one has probably just woken.
	if step == wait.Spin && waiting.Steps() > 1 && c.socket == nil && c.spin(s) {
		return
	}
	c.effort++
	c.mu.Unlock()
	runtime.Gosched()
	if waiting.Steps()%stepsPerPoll == 0 {
		c.owned.reactor.TryPoll()
	}
	var took time.Duration
	if step == wait.Yield {
		took = s.policy.Yield()
	}
	c.mu.Lock()
	if step == wait.Yield {
		s.policy.Yielded(took)
	}
}

// spin reports whether the link has become ready.
func (c *Conn) spin(s *side) bool {
	for i := 0; i < spinPolls && !c.mu.Wanted(); i++ {
		if c.link.Ready(s.want) {
			return true
		}
		sys.Pause()
	}
	return false
}

func (c *Conn) giveWay() {
	c.mu.Unlock()
	runtime.Gosched()
	c.mu.Lock()
}

func (c *Conn) park(s *side) {
	if c.arm(s.want) {
		c.trimLater()
		s.parked = true
		if s.want == transport.Writable {
			c.owned.totals.stalls++
		}
		c.mu.Unlock()
		<-s.wakeup
		c.mu.Lock()
	}
}

// arm has the reactor tell when the link is what is wanted. It reports false if it is already.
func (c *Conn) arm(want transport.Events) bool {
	armed := c.owned.doorbell.Arm(want)
	if armed {
		c.armed |= want
	}
	return armed
}

// notice handles an event of the link's descriptor, and reports whether that has woken a call.
func (c *Conn) notice(events transport.Events) (woke bool) {
	c.mu.Lock()
	if c.in.state&closed != 0 {
		c.mu.Unlock()
		return false
	}
	c.owned.doorbell.Notice(events)
	for _, s := range [...]*side{&c.in.side, &c.out.side} {
		// A ring can be late, for something that is already taken. It has used up the request all the same.
		if c.link.Ready(s.want) || c.armed&s.want != 0 && !c.arm(s.want) {
			c.armed &^= s.want
			woke = s.wake() || woke
		}
	}
	c.serviceUnattended()
	c.unlockAndMark(true)
	return woke
}

// serviceUnattended does what no call is there for: it drops what comes after CloseRead, and writes what a full socket has left.
func (c *Conn) serviceUnattended() {
	c.trimLater()
	c.announce()
	var want transport.Events
	if c.in.state&(shut|lent) == shut {
		c.discard()
		if c.in.state&ended == 0 {
			want |= transport.Readable
		}
	}
	if c.socket != nil && c.out.state&busy == 0 {
		if sent, err := c.link.Flush(); !sent && err == nil {
			want |= transport.Writable
		}
	}
	if want != 0 && !c.arm(want) {
		go func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.in.state&closed == 0 {
				c.serviceUnattended()
			}
		}()
	}
}
