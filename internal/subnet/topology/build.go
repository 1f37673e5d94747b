package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

const maxPort = 255

// A builder puts a fabric together, and holds both formats to the same rules. K is what a format knows a node by.
type builder[K comparable] struct {
	fabric ib.Fabric
	nodes  map[K]*ib.Node
	lines  map[ib.GUID]int // where each node is
	cables []cable[K]
	size   int
}

// A cable is what the file says at one end of it.
type cable[K comparable] struct {
	line int
	from *ib.Port
	node K
	port int
}

func newBuilder[K comparable]() *builder[K] {
	return &builder[K]{nodes: map[K]*ib.Node{}, lines: map[ib.GUID]int{}}
}

func (b *builder[K]) grow(entries int) error {
	if b.size += entries; b.size > maxCount {
		return errCount
	}
	return nil
}

// addNode takes a node that has no ports yet.
func (b *builder[K]) addNode(line int, key K, n *ib.Node) error {
	if first, ok := b.lines[n.GUID]; ok {
		return fmt.Errorf("node %v is already on line %d", n.GUID, first)
	}
	if other := b.nodes[key]; other != nil {
		return fmt.Errorf("node %.80q is already on line %d", fmt.Sprint(key), b.lines[other.GUID])
	}
	if n.NumPorts < 0 || n.NumPorts > maxPort {
		return fmt.Errorf("a node has up to %d ports, not %d", maxPort, n.NumPorts)
	}
	b.nodes[key], b.lines[n.GUID] = n, line
	b.fabric.Nodes = append(b.fabric.Nodes, n)
	if n.Type == ib.Switch {
		return b.grow(2 + n.NumPorts)
	}
	return b.grow(1)
}

// addPort gives p to its node.
func (b *builder[K]) addPort(p *ib.Port) error {
	n := p.Node
	if p.Number < 0 || p.Number > n.NumPorts || p.Number == 0 && n.Type != ib.Switch {
		return fmt.Errorf("there is no port %d on this %v, whose last is %d", p.Number, n.Type, n.NumPorts)
	}
	if p.LMC > 7 {
		return fmt.Errorf("an LMC is up to 7, not %d", p.LMC)
	}
	i, twice := slices.BinarySearchFunc(n.Ports, p.Number, func(q *ib.Port, number int) int { return cmp.Compare(q.Number, number) })
	if twice {
		return fmt.Errorf("port %d of this node is listed twice", p.Number)
	}
	n.Ports = slices.Insert(n.Ports, i, p)
	if n.Type == ib.Switch { // counted with the node
		return nil
	}
	return b.grow(1)
}

// finish completes the switches and joins the cables, once all nodes are known.
func (b *builder[K]) finish() (*ib.Fabric, error) {
	for _, n := range b.fabric.Nodes {
		if n.Type == ib.Switch {
			fillPorts(n)
		}
	}
	for _, c := range b.cables {
		if err := b.plug(c); err != nil {
			return nil, atLine(c.line, err)
		}
	}
	for _, c := range b.cables {
		if p, q := c.from, c.from.Peer; q.Peer != p {
			back := "has no cable"
			if q.Peer != nil {
				back = "leads to " + render.PortName(q.Peer)
			}
			return nil, atLine(c.line, fmt.Errorf("%s leads to %s, which %s (see the node on line %d)",
				render.PortName(p), render.PortName(q), back, b.lines[q.Node.GUID]))
		}
	}
	f := b.fabric // a copy, so that the builder can be collected
	slices.SortFunc(f.Nodes, func(m, n *ib.Node) int { return cmp.Compare(m.GUID, n.GUID) })
	return &f, nil
}

func (b *builder[K]) plug(c cable[K]) error {
	peer, err := b.port(c.node, c.port)
	switch {
	case err != nil:
		return fmt.Errorf("%s leads to %w", render.PortName(c.from), err)
	case peer == c.from:
		return fmt.Errorf("%s leads to itself", render.PortName(peer))
	case peer.Number == 0 || c.from.Number == 0:
		return errors.New("port 0 cannot have a cable")
	}
	c.from.Peer = peer
	return nil
}

// port finds a port that the file refers to. Its error continues a sentence.
func (b *builder[K]) port(key K, number int) (*ib.Port, error) {
	n := b.nodes[key]
	if n == nil {
		return nil, fmt.Errorf("node %.80q, which is not in the file", fmt.Sprint(key))
	}
	p := n.Port(number)
	if p == nil {
		return nil, fmt.Errorf("port %d of the node on line %d, which lists no such port", number, b.lines[n.GUID])
	}
	return p, nil
}

// fillPorts gives a switch the ports that the file left out.
func fillPorts(n *ib.Node) {
	if len(n.Ports) == n.NumPorts+1 {
		return
	}
	ports := make([]*ib.Port, n.NumPorts+1)
	for _, p := range n.Ports {
		ports[p.Number] = p
	}
	own := cmp.Or(ports[0], &ib.Port{})
	for i, p := range ports {
		if p == nil {
			ports[i] = &ib.Port{Node: n, Number: i, GUID: own.GUID, LID: own.LID, LMC: own.LMC}
		}
	}
	n.Ports = ports
}
