package check

import (
	"fmt"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

func (c *checker) managers() {
	if c.cablesOnly {
		return
	}
	var masters, others []string
	var ports []*ib.Port
	for _, m := range c.fabric.Managers {
		name := "an unknown port"
		if m.Port != nil {
			name = render.PortName(m.Port)
		}
		if m.Master {
			masters, ports = append(masters, name), append(ports, m.Port)
		} else {
			others = append(others, name)
		}
	}
	switch {
	case len(masters) == 0:
		c.noMaster(others)
	case len(masters) > 1:
		text := fmt.Sprintf("%d subnet managers are master: %s", len(masters), list(masters))
		c.report(Finding{SeveralMasters, ports[len(ports)-1], text}, aboutPorts(ports...))
	}
}

func (c *checker) noMaster(others []string) {
	text := "no subnet manager answers"
	if others != nil {
		text = "no subnet manager is master, of those at " + list(others)
	}
	blind := c.fabric.Local != nil && c.fabric.Local.State == 0 // its own link may be active
	if c.unmanaged = !blind && !anyActive(c.fabric); c.unmanaged {
		text += ", and no link is active; start one, such as opensm"
	} else if partlyUnread(c.fabric) {
		c.Unchecked = append(c.Unchecked, "the master subnet manager: none was found, but it may be in what could not be read")
		return
	}
	c.find(NoMaster, nil, "%s", text)
}

// partlyUnread reports whether there is a port that discovery could not read, or look behind.
func partlyUnread(f *ib.Fabric) bool {
	return anyPortOf(f, func(p *ib.Port) bool { return p.State == 0 || p.Peer == nil && cabled(p) })
}

func anyActive(f *ib.Fabric) bool {
	return anyPortOf(f, func(p *ib.Port) bool { return cabled(p) && p.State == ib.Active })
}
