package stream

import (
	"bytes"
	"time"

	"github.com/weft/weft/internal/wait"
)

// trimEvery is how often a Conn that is in use tries to give back its memory.
const trimEvery = time.Second

// trimLater follows whatever may have taken memory, or let some become free.
func (c *Conn) trimLater() {
	if !c.trimming && c.in.state&closed == 0 {
		c.trimming = true
		c.owned.trimTimer.start(wait.Aligned(trimEvery), c, (*Conn).trim)
	}
}

func (c *Conn) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trimming = false
	if c.in.state&closed != 0 {
		return
	}
	if !c.link.Trim(c.out.state&lent != 0) {
		c.trimLater()
	} else if c.socket != nil {
		// A slice that the program still has keeps its buffer, since these go to the garbage collector and not to a pool.
		c.in.loan.own, c.out.loan.own, c.in.rest = nil, nil, bytes.Clone(c.in.rest)
	}
}
