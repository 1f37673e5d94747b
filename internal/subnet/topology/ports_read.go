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
	portsLine  = pattern(`^` + endPattern + `~(\d+x|\?+)~(\w+|\?+)~(?:-~` + endPattern + `~\( '(.*)' - '(.*)' \)|'(.*)')$`)

	endTypes = map[string]ib.NodeType{"SW": ib.Switch, "CA": ib.Adapter, "RT": ib.Router}
)

// A portsReader reads the report of "ibnetdiscover -p", which has a line for each port and no GUIDs of nodes. A node gets the
// GUID of its first port, and has as many ports as the highest number among them.
type portsReader struct {
	nodes     []*reportedNode
	byGUID    map[ib.GUID]*reportedNode
	byAdapter map[adapterKey]*reportedNode
	last      *ib.Port
	listed    map[portKey]bool
	farEnds   []reportedPort // as the lines of the near ends describe them
}

type portKey struct {
	guid   ib.GUID
	number int
}

// A reportedPort is one end of a line.
type reportedPort struct {
	cable[ib.GUID]
	kind        ib.NodeType
	description string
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
	return &portsReader{byGUID: map[ib.GUID]*reportedNode{}, byAdapter: map[adapterKey]*reportedNode{}, listed: map[portKey]bool{}}
}

func (r *portsReader) readLine(line int, text string) error {
	m := portsLine.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf("%.60q is not a whole line of ibnetdiscover -p", text)
	}
	if len(r.listed)+len(r.farEnds) > 2*maxCount {
		return errCount
	}
	near, err := parseEnd(line, m[1:5], m[11]+m[13])
	if err != nil {
		return err
	}
	if m[7] != "" { // the rate of a port without a cable means nothing
		far, err := parseEnd(line, m[7:11], m[12])
		if err != nil {
			return err
		}
		near.leadTo(far.from, m[5], m[6])
		far.leadTo(near.from, m[5], m[6])
		r.farEnds = append(r.farEnds, far)
	}
	if r.listed[near.key()] {
		return fmt.Errorf("port %d of this node is listed twice", near.from.Number)
	}
	r.last = near.from
	r.add(near)
	return nil
}

// parseEnd takes the fields of endPattern.
func parseEnd(line int, fields []string, description string) (reportedPort, error) {
	p := new(ib.Port)
	var number uint8
	err := cmp.Or(parseNumber("LID", fields[1], &p.LID), parseNumber("port", fields[2], &number), parseGUID(fields[3], &p.GUID))
	p.Number = int(number)
	return reportedPort{cable[ib.GUID]{line: line, from: p}, endTypes[strings.ToUpper(fields[0])], description}, err
}

func (p *reportedPort) leadTo(peer *ib.Port, width, speed string) {
	p.node, p.port = peer.GUID, peer.Number
	parseRate(width, speed, p.from)
}

func (p *reportedPort) key() portKey { return portKey{p.from.GUID, p.from.Number} }

func (r *portsReader) add(end reportedPort) {
	p := end.from
	r.listed[end.key()] = true
	n := r.nodeOf(p, end.kind, end.description)
	p.Node, n.node.NumPorts, n.ports = n.node, max(n.node.NumPorts, p.Number), append(n.ports, end.cable)
}

// addFarEnds adds the ports that have no line of their own, as in a report that has been through grep. It returns a problem if
// some are ports of switches, which may have other cables that the report lacks altogether.
func (r *portsReader) addFarEnds() []ib.Problem {
	ofSwitches := 0
	for _, end := range r.farEnds {
		if r.listed[end.key()] {
			continue
		}
		r.add(end)
		if end.kind == ib.Switch {
			ofSwitches++
		}
	}
	if ofSwitches == 0 {
		return nil
	}
	return []ib.Problem{{Err: fmt.Errorf("%w: the report lacks the lines of ports of switches (at least %d)", ib.ErrCutShort, ofSwitches)}}
}

func (r *portsReader) nodeOf(p *ib.Port, t ib.NodeType, description string) *reportedNode {
	key := adapterKey{UsualNodeGUID(p), description}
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
	b, listed := newBuilder[ib.GUID](), len(r.listed)
	problems := r.addFarEnds()
	for _, n := range r.nodes {
		if err := n.addTo(b); err != nil {
			return nil, nil, err
		}
	}
	f, err := b.finish()
	if err != nil {
		return nil, nil, err
	}
	f.Problems = problems
	// The report ends with the lowest port of the node at which the walk began, unless someone has sorted or filtered it.
	origin := r.last.Node
	if len(r.listed) > listed || slices.ContainsFunc(origin.Ports, func(p *ib.Port) bool { return p.Peer != nil && p.Number < r.last.Number }) {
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
