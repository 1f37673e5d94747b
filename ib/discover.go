package ib

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/ib/mad"
)

const (
	// maxWalks bounds the walks of one Discover.
	maxWalks = 3
	// maxNodes is more than a subnet has LIDs for.
	maxNodes = 1 << 16
)

// found is what a Port has only if it was discovered.
type found struct {
	route      mad.Route // to the agent that answers for it
	discovered bool
	hasManager bool
}

// Discover walks the fabric by directed route, which needs no subnet manager. What does not answer is among the Problems
// of the result, and costs the client's tries. A cable that is pulled meanwhile cuts off all that was reached through it,
// so a walk that meets problems is made again, up to twice, until two meet the same.
//
// An error means that ctx or the client's port has ended, or that the local node has not answered. If that has answered once,
// there is a partial result too, with [ErrCutShort] as the first of its Problems.
func Discover(ctx context.Context, c *mad.Client) (*Fabric, error) {
	f, err := walkUntilSettled(ctx, c)
	if err == nil {
		err = f.findManagers(ctx, c)
	}
	if err != nil && f != nil {
		f.Problems = slices.Insert(f.Problems, 0, Problem{Port: f.Local, Err: fmt.Errorf("%w: %w", ErrCutShort, err)})
	}
	return f, err
}

func walkUntilSettled(ctx context.Context, c *mad.Client) (*Fabric, error) {
	var f *Fabric
	for range maxWalks {
		next, err := walkFabric(ctx, c)
		if err != nil {
			return cmp.Or(f, next), err
		}
		settled := len(next.Problems) == 0 || f != nil && slices.EqualFunc(f.Problems, next.Problems, sameProblem)
		if f = next; settled {
			break
		}
	}
	return f, nil
}

func sameProblem(a, b Problem) bool {
	return a.Port.Node.GUID == b.Port.Node.GUID && a.Port.Number == b.Port.Number
}

// A walk goes out from the local port, one cable further in each round, so that the result does not depend on the order of
// the replies. It follows all active links before any other: of two nodes with one GUID, the newcomer is left out.
type walk struct {
	*Fabric
	client *mad.Client
	nodes  map[GUID]*Node
	// reached has the ports at which this round has arrived for the first time, but only one of a switch.
	reached []*Port
	// idle has the ports whose links are not active, and have yet to be followed.
	idle []*Port
}

func walkFabric(ctx context.Context, c *mad.Client) (*Fabric, error) {
	w := &walk{Fabric: &Fabric{Time: time.Now()}, client: c, nodes: map[GUID]*Node{}}
	var info mad.NodeInfo
	err := c.Get(ctx, mad.Address{}, &info, 0)
	if err == nil {
		w.Local, err = w.arrive(mad.Route{}, &info)
	}
	if err != nil {
		return nil, fmt.Errorf("ib: the local port: %w", err)
	}
	for len(w.reached)+len(w.idle) > 0 && err == nil {
		err = w.round(ctx)
	}
	w.Nodes = slices.SortedFunc(maps.Values(w.nodes), func(a, b *Node) int { return cmp.Compare(a.GUID, b.GUID) })
	w.checkCables()
	if w.Local.unplugged() {
		w.note(w.Local, ErrNoLink)
	}
	return w.Fabric, err
}

// These bound the memory of the calls in progress.
const (
	nodesAtOnce  = 256
	cablesAtOnce = 4096
)

// round describes the nodes reached, and looks behind their cables. It does so from both ends of those that are no part of a
// route, since that is what tells two switches with one GUID apart.
func (w *walk) round(ctx context.Context) error {
	for some := range slices.Chunk(w.reached, nodesAtOnce) {
		if err := w.describe(ctx, some); err != nil {
			return err
		}
	}
	var next []*Port
	for _, entry := range w.reached {
		for _, p := range within(entry) {
			switch {
			case p.Number == 0 || p.State <= Down || p == entry && p != w.Local:
			case p.State == Active:
				next = append(next, p)
			default:
				w.idle = append(w.idle, p)
			}
		}
	}
	if w.reached = nil; len(next) == 0 {
		next, w.idle = w.idle, nil
	}
	for some := range slices.Chunk(next, cablesAtOnce) {
		if err := w.probe(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fabric) note(p *Port, err error) {
	f.Problems = append(f.Problems, Problem{Port: p, Err: err})
}

// arrive returns the port at the end of a route.
func (w *walk) arrive(route mad.Route, info *mad.NodeInfo) (*Port, error) {
	kind, number := NodeType(info.Type), int(info.LocalPort)
	n := w.nodes[GUID(info.NodeGUID)]
	switch {
	case kind < Adapter || kind > Router || number > int(info.NumPorts) || number == 0 && route.Hops() > 0:
		return nil, fmt.Errorf("a node says that it is of type %d, and was reached by port %d of %d", info.Type, number, info.NumPorts)
	case n == nil && len(w.nodes) == maxNodes:
		return nil, fmt.Errorf("there are more than %d nodes", maxNodes)
	case n == nil:
		n = w.addNode(route, info)
	case n.Type != kind || n.NumPorts != int(info.NumPorts):
		return nil, duplicate(n)
	}
	p := n.Port(number)
	if p == nil {
		p = &Port{Node: n, Number: number, GUID: GUID(info.PortGUID), found: found{route: route, discovered: true}}
		at, _ := slices.BinarySearchFunc(n.Ports, number, func(p *Port, number int) int { return p.Number - number })
		n.Ports, w.reached = slices.Insert(n.Ports, at, p), append(w.reached, p)
	}
	return p, nil
}

func duplicate(n *Node) error {
	return fmt.Errorf("%w: the node there has %v, as another does", ErrDuplicateGUID, n.GUID)
}

func (w *walk) addNode(route mad.Route, info *mad.NodeInfo) *Node {
	n := &Node{
		GUID: GUID(info.NodeGUID), SystemGUID: GUID(info.SystemGUID), Type: NodeType(info.Type),
		VendorID: info.VendorID, DeviceID: info.DeviceID, NumPorts: int(info.NumPorts),
	}
	if w.nodes[n.GUID] = n; n.Type == Switch {
		ports := make([]Port, n.NumPorts+1)
		n.Ports = make([]*Port, len(ports))
		for i := range ports {
			ports[i] = Port{Node: n, Number: i, GUID: GUID(info.PortGUID), found: found{route: route, discovered: true}}
			n.Ports[i] = &ports[i]
		}
		w.reached = append(w.reached, n.Ports[info.LocalPort])
	}
	return n
}

// within returns the ports for which the agent at p answers.
func within(p *Port) []*Port {
	if p.Node.Type == Switch {
		return p.Node.Ports
	}
	return []*Port{p}
}

func (w *walk) probe(ctx context.Context, from []*Port) error {
	calls, infos := make([]mad.Call, len(from)), make([]mad.NodeInfo, len(from))
	for i, p := range from {
		calls[i] = mad.Call{To: mad.ByRoute(p.route.Then(uint8(p.Number))), Attribute: &infos[i]}
	}
	if err := w.client.Do(ctx, calls); err != nil {
		return err
	}
	for i, p := range from {
		err := calls[i].Err
		if err == nil {
			err = w.connect(p, calls[i].To.Route, &infos[i])
		} else if p.Peer != nil {
			continue // the cable is known from its other end
		}
		if err != nil {
			w.note(p, fmt.Errorf("the node behind it, at %v: %w", calls[i].To, err))
		}
	}
	return nil
}

func (w *walk) connect(p *Port, route mad.Route, info *mad.NodeInfo) error {
	q, err := w.arrive(route, info)
	if err != nil {
		return err
	}
	if claimant := p.Peer; claimant != nil && claimant != q { // what that has seen was not this node
		claimant.Peer, p.Peer = nil, nil
		w.note(claimant, duplicate(p.Node))
	}
	if q == p || q.Peer != nil && q.Peer != p {
		return duplicate(q.Node)
	}
	p.Peer, q.Peer = q, p
	return nil
}

// checkCables finds those with an end that is down. If that is so in the next walk too, it was not that a cable was
// pulled, but that another node has answered in the place of this one.
func (w *walk) checkCables() {
	for p := range w.Ports() {
		if q := p.Peer; q != nil && p.State == Down {
			p.Peer, q.Peer = nil, nil
			w.note(q, duplicate(p.Node))
		}
	}
}

func (f *Fabric) findManagers(ctx context.Context, c *mad.Client) error {
	const master = 3
	var ports []*Port
	var calls []mad.Call
	for p := range f.Ports() {
		if p.hasManager {
			ports, calls = append(ports, p), append(calls, mad.Call{To: mad.ByRoute(p.route), Attribute: new(mad.SMInfo)})
		}
	}
	err := c.Do(ctx, calls)
	for i, p := range ports {
		if info := calls[i].Attribute.(*mad.SMInfo); calls[i].Err == nil {
			f.Managers = append(f.Managers, Manager{Port: p, Master: info.State == master, Priority: info.Priority})
		} else {
			f.note(p, fmt.Errorf("its subnet manager: %w", calls[i].Err))
		}
	}
	return err
}
