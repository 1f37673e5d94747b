package msg

import (
	"slices"
	"time"

	"github.com/weft/weft/internal/list"
)

// A sweeper looks for stalled transfers and gives back idle memory. Its timer runs only while there is
// something to look at.
type sweeper[P any] struct {
	timer    *time.Timer
	sweeping bool
	stirred  bool // spares were used since the last sweep
	active   list.List[Conn[P]]
	visiting []*Conn[P]
}

// used notes that something was sent on c.
func (c *Conn[P]) used() {
	c.engine.Touch(&c.handle)
	c.markActive()
}

// markActive has the sweeps visit c until its link has nothing more to give back.
func (c *Conn[P]) markActive() {
	if !c.active.Linked() {
		c.activate()
	}
}

// activate is apart from markActive so that the compiler inlines the check.
func (c *Conn[P]) activate() {
	c.ep.active.Push(&c.active)
	c.ep.startSweeping()
}

func (e *Endpoint[P]) stir() {
	if !e.stirred {
		e.stirred = true
		e.startSweeping()
	}
}

func (e *Endpoint[P]) sweepPeriod() time.Duration {
	return max(time.Millisecond, min(time.Second, e.cfg.PeerTimeout/4))
}

func (e *Endpoint[P]) startSweeping() {
	switch {
	case e.sweeping || e.closed:
		return
	case e.timer == nil:
		e.timer = time.AfterFunc(e.sweepPeriod(), e.sweep)
	default:
		e.timer.Reset(e.sweepPeriod())
	}
	e.sweeping = true
}

func (e *Endpoint[P]) stopSweeping() {
	if e.timer != nil {
		e.timer.Stop()
	}
	e.trim()
}

func (e *Endpoint[P]) sweep() {
	e.engine.Lock()
	defer e.engine.Unlock()
	// Stalls are counted in sweeps rather than by the clock, which also runs while this process is stopped.
	patience := int((e.cfg.PeerTimeout-1)/e.sweepPeriod()) + 1
	e.visiting = slices.AppendSeq(e.visiting, e.active.All())
	for _, c := range e.visiting {
		waiting, linkIdle, riderIdle := c.checkStalls(patience), c.link.Trim(false), c.rider.Trim()
		e.stirred = e.stirred || !riderIdle // remote memory operations use the endpoint's table of posted operations too
		if linkIdle && riderIdle && !waiting {
			e.active.Remove(&c.active)
			c.trim()
			c.clearBelow = 0 // its next send goes the general way, which lists it again
		}
	}
	clear(e.visiting)
	e.visiting = e.visiting[:0]

	e.sweeping = false
	if e.stirred || !e.active.Empty() {
		e.startSweeping()
	}
	if !e.stirred {
		e.trim()
	}
	e.stirred = false
}

func (c *Conn[P]) trim() {
	c.offered.Trim()
	c.announced.Trim()
	c.control.trim()
}

func (e *Endpoint[P]) trim() {
	e.spares = spares[P]{}
	e.matcher.Trim()
	e.scope.Trim()
}
