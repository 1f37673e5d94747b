package render

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

// Sizes in pixels, at the zoom at which all names can be read. The page's script has those of the boxes.
const (
	columnWidth = 170
	gridWidth   = 212 // leaves room for the cables between rows
	tierHeight  = 170
	hostHeight  = 22
	hostsOffset = 44 // from a switch to its first host
)

type point struct{ x, y int }

// A layout says where the center of each node is drawn. Hosts form a column below a leaf, as files do below a directory. Cables
// leave a higher switch both upward and downward, so its hosts form a column beside it.
type layout struct {
	tiers
	at    map[*ib.Node]point
	home  map[*ib.Node]*ib.Node   // the switch at which a host is drawn
	hosts map[*ib.Node][]*ib.Node // the reverse, by port
	rows  []int                   // the y of each tier; none for a grid
}

func layOut(f *fattree.Structure) *layout {
	l := &layout{tiers: drawnTiers(f), at: map[*ib.Node]point{}, home: map[*ib.Node]*ib.Node{}, hosts: map[*ib.Node][]*ib.Node{}}
	l.assignHosts()
	if !l.Layered {
		l.placeGrid()
	} else if len(l.nodes) > 1 {
		l.placeTree()
	}
	l.placeHosts()
	right := 0
	for _, at := range l.at {
		right = max(right, at.x+columnWidth)
	}
	l.placeStrays(right)
	return l
}

// assignHosts gives each host to the lowest switch to which it has a cable, and of several such to that at its first port.
func (l *layout) assignHosts() {
	for _, host := range l.nodes[0] {
		for n := range switchesNextTo(host) {
			if l.home[host] == nil || l.Tier(n) < l.Tier(l.home[host]) {
				l.home[host] = n
			}
		}
	}
	for _, n := range l.switches() {
		for _, p := range n.Ports {
			if p.Peer != nil && l.home[p.Peer.Node] == n && !slices.Contains(l.hosts[n], p.Peer.Node) {
				l.hosts[n] = append(l.hosts[n], p.Peer.Node)
			}
		}
	}
}

func (l *layout) hasHostsBeside(n *ib.Node) bool {
	return l.Layered && l.Tier(n) > 1 && len(l.hosts[n]) > 0
}

func (l *layout) placeHosts() {
	for n, hosts := range l.hosts {
		first := point{l.at[n].x, l.at[n].y + hostsOffset}
		if l.hasHostsBeside(n) { // the last is level with the switch
			first = point{l.at[n].x + columnWidth, l.at[n].y - (len(hosts)-1)*hostHeight}
		}
		for i, host := range hosts {
			l.at[host] = point{first.x, first.y + i*hostHeight}
		}
	}
}

// mostHosts returns the length of the longest column of hosts at these switches.
func (l *layout) mostHosts(switches []*ib.Node) (most int) {
	for _, n := range switches {
		most = max(most, len(l.hosts[n]))
	}
	return most
}

// columns returns how many columns these switches of a tree take.
func (l *layout) columns(switches ...*ib.Node) int {
	columns := len(switches)
	for _, n := range switches {
		if l.hasHostsBeside(n) {
			columns++
		}
	}
	return columns
}

// placeStrays puts the hosts that have no cable to a switch in columns from x on.
func (l *layout) placeStrays(x int) {
	const perColumn = 16
	y, i := 0, 0
	if len(l.rows) > 0 {
		y = l.rows[0]
	}
	for _, host := range l.nodes[0] {
		if l.home[host] == nil {
			l.at[host] = point{x + i/perColumn*columnWidth, y + i%perColumn*2*hostHeight}
			i++
		}
	}
}

// placeTree spreads each tier over the same width, in an order that keeps a pod's cables short.
func (l *layout) placeTree() {
	top, widest := len(l.nodes)-1, 0
	l.rows = make([]int, top+1)
	for tier, y := top, 0; tier > 0; tier-- {
		if tier > 1 {
			y += max(l.mostHosts(l.nodes[tier])-1, 0) * hostHeight
		}
		l.rows[tier], y = y, y+tierHeight
		widest = max(widest, l.columns(l.nodes[tier]...))
	}
	l.rows[0] = l.rows[1] + hostsOffset
	row := l.leavesByPod()
	for tier := 1; tier <= top; tier++ {
		if tier > 1 {
			row = l.overChildren(tier)
		}
		column, columns := 0, l.columns(row...)
		for _, n := range row {
			l.at[n] = point{(2*column + 1) * widest * columnWidth / (2 * columns), l.rows[tier]}
			column += l.columns(n)
		}
	}
}

// leavesByPod returns tier 1 with those leaves together that share a switch of tier 2.
func (l *layout) leavesByPod() (row []*ib.Node) {
	seen := map[*ib.Node]bool{}
	for _, first := range l.nodes[1] {
		if seen[first] {
			continue
		}
		seen[first] = true
		pod := []*ib.Node{first}
		for i := 0; i < len(pod); i++ {
			for next := range switchesNextTo(pod[i]) {
				if l.Tier(next) <= 2 && !seen[next] {
					seen[next] = true
					pod = append(pod, next)
				}
			}
		}
		pod = slices.DeleteFunc(pod, func(n *ib.Node) bool { return l.Tier(n) != 1 })
		slices.SortFunc(pod, byName)
		row = append(row, pod...)
	}
	return row
}

// overChildren returns a tier by the leftmost switch of the tier below that each has a cable to.
func (l *layout) overChildren(tier int) []*ib.Node {
	left := map[*ib.Node]int{}
	for _, n := range l.nodes[tier] {
		left[n] = math.MaxInt
		for next := range switchesNextTo(n) {
			if l.Tier(next) == tier-1 {
				left[n] = min(left[n], l.at[next].x)
			}
		}
	}
	return slices.SortedStableFunc(slices.Values(l.nodes[tier]), func(a, b *ib.Node) int { return cmp.Compare(left[a], left[b]) })
}

// placeGrid makes a row of each chain of switches. Chains too short to fill a row share one.
func (l *layout) placeGrid() {
	all := l.switches()
	chains := chainsOf(all)
	columns, tallest := int(math.Sqrt(float64(len(all)))), l.mostHosts(all)
	for _, chain := range chains {
		columns = max(columns, len(chain))
	}
	column, y := 0, 0
	for _, chain := range chains {
		if column+len(chain) > columns {
			column, y = 0, y+2*hostsOffset+tallest*hostHeight
		}
		for _, n := range chain {
			l.at[n] = point{column * gridWidth, y}
			column++
		}
	}
}

// chainsOf splits the switches into runs that each follow one port number: a ring, or a dimension of a torus. A run starts
// next to the start of the one before, so that the columns line up too.
func chainsOf(switches []*ib.Node) (chains [][]*ib.Node) {
	seen := map[*ib.Node]bool{}
	onward := func(n *ib.Node) *ib.Port {
		for _, p := range n.Ports {
			if p.Peer != nil && p.Peer.Node.Type == ib.Switch && !seen[p.Peer.Node] {
				return p
			}
		}
		return nil
	}
	for _, start := range switches {
		for !seen[start] {
			seen[start] = true
			chain := []*ib.Node{start}
			for p := onward(start); p != nil && p.Peer != nil && p.Peer.Node.Type == ib.Switch && !seen[p.Peer.Node]; {
				seen[p.Peer.Node] = true
				chain = append(chain, p.Peer.Node)
				p = p.Peer.Node.Port(p.Number)
			}
			chains = append(chains, chain)
			if p := onward(start); p != nil {
				start = p.Peer.Node
			}
		}
	}
	return chains
}
