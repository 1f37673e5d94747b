package check

import (
	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// Exceptions are findings that an operator knows of, and accepts.
type Exceptions struct {
	lines   []string
	targets map[target][]int // indexes of lines
}

// A target is what an exception covers.
type target struct {
	kind Kind
	name string // canonical, or a GUID as it prints; "" for the whole fabric
	port int
}

const anyPort = -1

// A subject is what a finding is about, and so what an exception can name it by. Ports may be nil.
type subject struct {
	nodes []*ib.Node
	ports []*ib.Port
}

func aboutPorts(ports ...*ib.Port) subject {
	s := subject{ports: ports}
	for _, p := range ports {
		if p != nil {
			s.nodes = append(s.nodes, p.Node)
		}
	}
	return s
}

// aboutCable is about p, which may be nil, and its peer.
func aboutCable(p *ib.Port) subject {
	if p == nil {
		return subject{}
	}
	return aboutPorts(p, p.Peer)
}

// accepts reports whether an exception covers a finding, and records that all which do are in use.
func (c *checker) accepts(kind Kind, about subject) (accepted bool) {
	if c.Accept == nil {
		return false
	}
	try := func(port int, names ...string) {
		for _, name := range names {
			for _, i := range c.Accept.targets[target{kind, name, port}] {
				c.usedExceptions[i], accepted = true, true
			}
		}
	}
	try(anyPort, "")
	for _, n := range about.nodes {
		try(anyPort, c.namesAndGUID(n)...)
	}
	for _, p := range about.ports {
		if p == nil {
			continue
		}
		try(p.Number, append(c.namesAndGUID(p.Node), p.GUID.String())...)
		if p.Node.Type != ib.Switch { // all ports of a switch have one GUID
			try(anyPort, p.GUID.String())
		}
	}
	return accepted
}

func (c *checker) namesAndGUID(n *ib.Node) []string {
	names := c.namesOf(n).all()
	if naming.HasGUID(n) {
		names = append(names, n.GUID.String())
	}
	return names
}

func (c *checker) unusedExceptions() {
	if c.Accept == nil {
		return
	}
	for i, line := range c.Accept.lines {
		if !c.usedExceptions[i] {
			c.note(UnusedException, "this exception matches no finding: %s", line)
		}
	}
}
