package check

import (
	"fmt"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

func (c *checker) states() {
	if c.cablesOnly {
		return
	}
	var unknown []string
	for a, b := range c.fabric.Links() {
		switch {
		case c.stuck(a) || c.stuck(b):
			c.find(InactiveLink, a, "%s is not active: %s", ends(a), linkState(a, b))
		case a.State == 0 || b.State == 0:
			unknown = append(unknown, ends(a)+": the state is unknown")
		}
	}
	c.unchecked(unknown, "cables have an unknown state")
	c.looseEnds()
}

// looseEnds checks the ports whose link is up although nothing was found behind them.
func (c *checker) looseEnds() {
	troubled := troubledPorts(c.fabric)
	var unknown []string
	for p := range c.fabric.Ports() {
		switch {
		case p.Peer != nil || !cabled(p):
		case c.stuck(p):
			c.find(InactiveLink, p, "%s to an unknown peer is not active: %s", render.PortName(p), portState(p))
		case !troubled[p]:
			unknown = append(unknown, render.PortName(p)+": the link is up, but its other end is unknown")
		}
	}
	c.unchecked(unknown, "links have an unknown other end")
}

// stuck reports whether p is known not to be active, other than for want of a manager.
func (c *checker) stuck(p *ib.Port) bool {
	return p.State == ib.Down || !c.unmanaged && (p.State == ib.Initializing || p.State == ib.Armed)
}

func linkState(a, b *ib.Port) string {
	if portState(a) == portState(b) {
		return "both ends are " + portState(a)
	}
	return "the first end is " + portState(a) + ", the second " + portState(b)
}

func portState(p *ib.Port) string { return fmt.Sprintf("%v (physically %v)", p.State, p.Physical) }

func troubledPorts(f *ib.Fabric) map[*ib.Port]bool {
	troubled := make(map[*ib.Port]bool, len(f.Problems))
	for _, p := range f.Problems {
		troubled[p.Port] = true
	}
	return troubled
}
