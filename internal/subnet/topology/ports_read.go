package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
)

const endPattern = `(SW|CA|RT)~(\d+)~(\d+)~(0x[0-9a-f]+)` // type, LID, port number, port GUID

var (
	portsStart = pattern(`^` + endPattern)
	portsLine  = pattern(`^` + endPattern + `~(\d+x|\?+)~(\w+|\?+)~(?:-~` + endPattern + `~\( '(.*)' - '.*' \)|'(.*)')$`)

	endTypes = map[string]ib.NodeType{"SW": ib.Switch, "CA": ib.Adapter, "RT": ib.Router}
)

// A portsReader reads the report of "ibnetdiscover -p", which has a line for each port and no GUIDs of nodes. A node gets the
// GUID of its first port, and has as many ports as the highest number among them.
type portsReader struct {
	nodes     []*reportedNode
	byGUID    map[ib.GUID]*reportedNode
	byAdapter map[adapterKey]*reportedNode
	last      *ib.Port
	ports     int
}

type reportedNode struct {
	node  *ib.Node
	ports []cable[ib.GUID] // with port 0 at the far end if there is no cable
}

// An adapterKey is the same for the ports of one adapter. They have GUIDs of their own, and are known to belong together only if
// those rise with the port numbers and the descriptions are equal.
type adapterKey struct {
	guid        ib.GUID
	description string
}

func newPortsReader() *portsReader {
	return &portsReader{byGUID: map[ib.GUID]*reportedNode{}, byAdapter: map[adapterKey]*reportedNode{}}
}

func (r *portsReader) readLine(line int, text string) error {
	m := portsLine.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf("%.60q is not a whole line of ibnetdiscover -p", text)
	}
	if r.ports++; r.ports > maxCount {
		return errCount
	}
	p := new(ib.Port)
	var number, peerNumber uint8
	var peer ib.GUID
	err := cmp.Or(parseNumber("LID", m[2], &p.LID), parseNumber("port", m[3], &number), parseGUID(m[4], &p.GUID),
		parseNumber("port", cmp.Or(m[9], "0"), &peerNumber), parseGUID(m[10], &peer))
	if err != nil {
		return err
	}
	if peerNumber != 0 { // the rate of a port without a cable means nothing
		parseRate(m[5], m[6], p)
	}
	p.Number = int(number)
	n := r.nodeOf(p, endTypes[strings.ToUpper(m[1])], m[11]+m[12])
	p.Node, n.node.NumPorts = n.node, max(n.node.NumPorts, p.Number)
	n.ports, r.last = append(n.ports, cable[ib.GUID]{line, p, peer, int(peerNumber)}), p
	return nil
}

func (r *portsReader) nodeOf(p *ib.Port, t ib.NodeType, description string) *reportedNode {
	key := adapterKey{usualNodeGUID(p), description}
	n := r.byGUID[p.GUID]
	if n == nil && t != ib.Switch {
		n = r.byAdapter[key]
	}
	if n == nil {
		n = &reportedNode{node: &ib.Node{Type: t, GUID: p.GUID, Description: description}}
		r.nodes = append(r.nodes, n)
	}
	if t != ib.Switch {
		r.byAdapter[key] = n
	}
	r.byGUID[p.GUID] = n
	n.node.GUID = min(n.node.GUID, p.GUID)
	return n
}

func (r *portsReader) result() (*ib.Fabric, *ib.Node, error) {
	b := newBuilder[ib.GUID]()
	for _, n := range r.nodes {
		if err := n.addTo(b); err != nil {
			return nil, nil, err
		}
	}
	f, err := b.finish()
	if err != nil {
		return nil, nil, err
	}
	// The report ends with the lowest port of the node at which the walk began, unless someone has sorted it.
	origin := r.last.Node
	if slices.ContainsFunc(origin.Ports, func(p *ib.Port) bool { return p.Peer != nil && p.Number < r.last.Number }) {
		origin = nil
	}
	return f, origin, nil
}

func (n *reportedNode) addTo(b *builder[ib.GUID]) error {
	first := n.ports[0]
	err := b.addNode(first.line, n.node.GUID, n.node)
	if err == nil && n.node.Type == ib.Switch {
		err = b.addPort(&ib.Port{Node: n.node, GUID: first.from.GUID, LID: first.from.LID})
	}
	if err != nil {
		return atLine(first.line, err)
	}
	for _, c := range n.ports {
		if err := b.addPort(c.from); err != nil {
			return atLine(c.line, err)
		}
		b.nodes[c.from.GUID] = n.node // cables name it by any of its ports
		if c.port != 0 {
			b.cables = append(b.cables, c)
		}
	}
	return nil
}
