package msg

import (
	"slices"

	"github.com/weft/weft/internal/msg/match"
)

// checkStalls frees the wildcard receives that the peer has kept waiting for more than so many sweeps. A piece of any
// message counts for all, since they take turns. It reports whether any such receive was waiting.
func (c *Conn[P]) checkStalls(maxSweeps int) (waiting bool) {
	due := false
	for r := range c.pulls.All() {
		if r.from != nil {
			continue
		}
		a := r.message
		if waiting = true; a.pieces != c.pieces {
			a.pieces, a.quiet = c.pieces, 0
		}
		a.quiet++
		due = due || int(a.quiet) > maxSweeps
	}
	if due {
		c.conn.AfterMoves(func() { c.stallQuiet(maxSweeps) })
	}
	return waiting
}

func (c *Conn[P]) stallQuiet(maxSweeps int) {
	var stalled []*arrival[P]
	for r := range c.pulls.All() {
		if a := r.message; r.from == nil && a.pieces == c.pieces && int(a.quiet) > maxSweeps {
			stalled = append(stalled, a)
		}
	}
	if stalled != nil {
		c.stall(stalled)
	}
}

// stall hides messages from wildcard receives until the peer is heard from, and asks it for a frame.
func (c *Conn[P]) stall(messages []*arrival[P]) {
	slices.SortFunc(messages, func(a, b *arrival[P]) int { return int(a.id - b.id) })
	if !c.stalled {
		c.stalled = true
		c.ping()
		c.ep.cfg.OnStall(c.peer)
	}
	for _, a := range messages {
		a.quiet = 0
		a.pause()
	}
	var receives []*receive[P]
	var returned []*match.Message[arrival[P]]
	c.ep.mu.Lock()
	c.ep.matcher.Hide(&messages[0].entry)
	for _, a := range messages {
		receives, returned = append(receives, a.unpair()), append(returned, &a.entry)
	}
	c.ep.restoreMessages(returned)
	c.ep.restoreReceives(receives)
	c.unlockEndpoint()
	c.conn.TransmitLater()
}

// endStall undoes stall.
func (c *Conn[P]) endStall() {
	c.ep.mu.Lock()
	c.showMessages()
	c.unlockEndpoint()
}

func (c *Conn[P]) showMessages() {
	c.stalled = false
	for _, m := range c.ep.matcher.Show(c.source) {
		m.Value.seekReceive()
	}
}

// silence is how Stats learns that the peer has stopped in a large message, also if the receive names the peer.
type silence struct {
	pieces uint32 // the connection's count at the latest sweep
	sweeps uint8  // in a row that have found a pull, and the same count
}

// silentSweeps are at least one whole period apart.
const silentSweeps = 2

// checkSilence reports whether it needs another sweep.
func (c *Conn[P]) checkSilence() (waiting bool) {
	s := &c.silence
	if c.pulls.Empty() || s.pieces != c.pieces {
		*s = silence{pieces: c.pieces}
	}
	if c.pulls.Empty() {
		return false
	}
	s.sweeps = min(s.sweeps+1, silentSweeps)
	return s.sweeps < silentSweeps
}

func (c *Conn[P]) isSilent() bool {
	return c.silence == silence{c.pieces, silentSweeps} && !c.pulls.Empty()
}
