package check

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
)

// A lab is a fabric under construction. Its ports go by names such as "s1/3".
type lab struct{ *ib.Fabric }

// newLab returns a healthy fabric: h1 and h2 on s1, h3 on s2, and two cables between the switches.
func newLab() lab {
	l := lab{&ib.Fabric{}}
	l.add("s1", ib.Switch, 8)
	l.add("s2", ib.Switch, 8)
	for _, name := range []string{"h1", "h2", "h3"} {
		l.add(name, ib.Adapter, 1)
	}
	l.plug("s1/1 h1/1", "s1/2 h2/1", "s2/1 h3/1", "s1/7 s2/7", "s1/8 s2/8")
	l.Managers = []ib.Manager{{Port: l.at("h1/1"), Master: true}}
	return l
}

func (l lab) add(name string, typ ib.NodeType, ports int) *ib.Node {
	n := &ib.Node{GUID: 1, Type: typ, Description: name, NumPorts: ports}
	if len(l.Nodes) > 0 {
		n.GUID += l.Nodes[len(l.Nodes)-1].GUID
	}
	for i := range ports + 1 {
		p := &ib.Port{Node: n, Number: i, GUID: n.GUID, LID: uint16(n.GUID) * 4, State: ib.Down, Physical: ib.Polling}
		if i == 0 {
			p.State, p.Physical = ib.Active, ib.LinkUp
		}
		if i > 0 || typ == ib.Switch {
			n.Ports = append(n.Ports, p)
		}
	}
	l.Nodes = append(l.Nodes, n)
	return n
}

func (l lab) node(name string) *ib.Node {
	return l.Nodes[slices.IndexFunc(l.Nodes, func(n *ib.Node) bool { return n.Description == name })]
}

func (l lab) at(name string) *ib.Port {
	node, port, _ := strings.Cut(name, "/")
	number, _ := strconv.Atoi(port)
	return l.node(node).Port(number)
}

// plug lays cables, and pulls those that are in their way.
func (l lab) plug(cables ...string) {
	for _, cable := range cables {
		a, b, _ := strings.Cut(cable, " ")
		l.pull(a, b)
		connect(l.at(a), l.at(b))
	}
}

func connect(a, b *ib.Port) {
	a.Peer, b.Peer = b, a
	for _, p := range []*ib.Port{a, b} {
		p.State, p.Physical = ib.Active, ib.LinkUp
		p.Width, p.SupportedWidths, p.EnabledWidths = ib.Width4x, ib.Width1x|ib.Width4x, ib.Width1x|ib.Width4x
		p.Speed, p.SupportedSpeeds, p.EnabledSpeeds = ib.HDR, ib.SDR|ib.EDR|ib.HDR, ib.SDR|ib.EDR|ib.HDR
		p.Counters = []ib.Reading{{Counter: ib.SymbolErrors}, {Counter: ib.XmitData, Value: 1 << 40}}
	}
}

func (l lab) both(name string, change func(*ib.Port)) {
	p := l.at(name)
	q := p.Peer
	change(p)
	if q != nil {
		change(q)
	}
}

func (l lab) pull(names ...string) {
	for _, name := range names {
		l.both(name, func(p *ib.Port) { p.Peer, p.State, p.Physical, p.Counters = nil, ib.Down, ib.Polling, nil })
	}
}

func (l lab) remove(names ...string) {
	for _, name := range names {
		n := l.node(name)
		for _, p := range n.Ports {
			l.pull(name + "/" + strconv.Itoa(p.Number))
		}
		l.Nodes = slices.DeleteFunc(l.Nodes, func(m *ib.Node) bool { return m == n })
	}
}

func (l lab) fail(names ...string) {
	for _, name := range names {
		l.Problems = append(l.Problems, ib.Problem{Port: l.at(name), Err: errors.New("no reply")})
	}
}

func (l lab) reads(name string, c ib.Counter, value uint64, saturated bool) {
	l.at(name).Counters = []ib.Reading{{Counter: c, Value: value, Saturated: saturated}}
}
