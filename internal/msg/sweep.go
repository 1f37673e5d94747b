package msg

import (
	"time"

	"github.com/weft/weft/internal/list"
)

// Sweeps look for stalled transfers and give back idle memory. They run only while there is something to look at.
func (e *Endpoint[P]) sweepPeriod() time.Duration {
	return max(time.Millisecond, min(time.Second, e.cfg.PeerTimeout/4))
}

// Sweep implements conn.Protocol.
func (c *Conn[P]) Sweep() (idle bool) {
	// Stalls are counted in sweeps rather than by the clock, which also runs while this process is stopped.
	waiting := c.checkStalls(int((c.ep.cfg.PeerTimeout-1)/c.ep.sweepPeriod()) + 1)
	waiting = c.checkSilence() || waiting
	traffic := c.stats.MessagesSent + c.stats.MessagesReceived
	idle, c.sweptAt = !waiting && traffic == c.sweptAt, traffic
	if idle {
		c.trim()
	}
	return idle
}

func (c *Conn[P]) trim() {
	c.offered.Trim()
	c.announced.Trim()
	c.control.trim()
	if len(c.loans) == 0 {
		c.loans = nil
	}
	c.spareSends = list.Spares[send[P]]{}
}

func (e *Endpoint[P]) markSparesUsed() {
	if !e.spares.used {
		e.spares.used = true
		e.sweeper.Start()
	}
}

func (e *Endpoint[P]) sweep() (done bool) {
	done, e.spares.used = !e.spares.used, false
	if done {
		e.trim()
	}
	return done
}

func (e *Endpoint[P]) trim() {
	e.spares, e.loans = spares[P]{}, loans{borrowed: e.loans.borrowed}
	e.matcher.Trim()
}
