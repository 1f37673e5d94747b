package render

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Seed()
	m.Run()
}

// A bench builds a fabric from the names of its nodes. Those that begin with "h" are hosts.
type bench struct {
	ib.Fabric
	named map[string]*ib.Node
}

func newBench() *bench { return &bench{named: map[string]*ib.Node{}} }

func (b *bench) newPort(name string) *ib.Port {
	n, id := b.named[name], len(b.Nodes)+1
	if n == nil {
		n = &ib.Node{GUID: ib.GUID(id), Type: ib.Adapter, Description: name}
		if name[0] != 'h' {
			n.Type, n.Ports = ib.Switch, []*ib.Port{{Node: n, LID: uint16(id)}}
		}
		b.named[name], b.Nodes = n, append(b.Nodes, n)
	}
	n.NumPorts++
	p := &ib.Port{Node: n, Number: n.NumPorts, LID: uint16(n.GUID), State: ib.Active, Width: ib.Width4x, Speed: ib.HDR}
	n.Ports = append(n.Ports, p)
	return p
}

func (b *bench) join(x, y string) *ib.Port {
	p, q := b.newPort(x), b.newPort(y)
	p.Peer, q.Peer = q, p
	return p
}

// fatTree has three tiers of switches with 2k ports. The names of its leaves do not sort by pod.
func fatTree(k int) *bench {
	b := newBench()
	for pod := range 2 * k {
		for i := range k {
			for j := range k {
				b.join(fmt.Sprintf("leaf%d.%d", i, pod), fmt.Sprintf("h%d.%d.%d", pod, i, j))
				b.join(fmt.Sprintf("leaf%d.%d", i, pod), fmt.Sprintf("agg%d.%d", j, pod))
				b.join(fmt.Sprintf("agg%d.%d", i, pod), fmt.Sprintf("core%d.%d", i, j))
			}
		}
	}
	return b
}

// torus uses ports 1 and 2 of each switch for one dimension, and 3 and 4 for the other.
func torus(columns, rows int) *bench {
	b := newBench()
	name := func(x, y int) string { return fmt.Sprintf("s%d.%d", x%columns, y%rows) }
	for i := range columns * rows * 4 {
		b.newPort(name(i, i/columns))
	}
	for y := range rows {
		for x := range columns {
			n := b.named[name(x, y)]
			for port, q := range map[int]*ib.Port{1: b.named[name(x+1, y)].Port(2), 3: b.named[name(x, y+1)].Port(4)} {
				n.Port(port).Peer, q.Peer = q, n.Port(port)
			}
			b.join(name(x, y), "h"+name(x, y))
		}
	}
	return b
}

// gpuCluster has two tiers, an aggregation node in each switch, and storage on its first spine. Each host has an adapter on
// every leaf of its group. Its nodes are known to the bench as spine0, leaf0, h0.0 for an adapter, h-storage0 and h-in-leaf0.
func gpuCluster(groups, rails, hostsPerGroup, spines int) *bench {
	b := newBench()
	for leaf := range groups * rails {
		name := fmt.Sprint("leaf", leaf)
		for i := range hostsPerGroup {
			host := leaf/rails*hostsPerGroup + i
			b.join(fmt.Sprintf("h%d.%d", host, leaf%rails), name).Node.Description = fmt.Sprintf("gpu%d.example.org mlx5_%d", host, leaf%rails)
		}
		for spine := range spines {
			b.join(fmt.Sprint("spine", spine), name).Node.Description = "Quantum-2 Mellanox Technologies"
		}
		b.named[name].Description = fmt.Sprintf("MF0;dc1-row04-rack%02d-ib-leaf-%03d:MQM9701/U1", leaf/rails, leaf)
	}
	for i := range 2 {
		b.join(fmt.Sprint("h-storage", i), "spine0").Node.Description = fmt.Sprintf("storage%d HCA-1", i)
	}
	b.addAggregationNodes("leaf", groups*rails)
	b.addAggregationNodes("spine", spines)
	return b
}

func (b *bench) addAggregationNodes(prefix string, switches int) {
	for i := range switches {
		name := fmt.Sprint(prefix, i)
		b.join("h-in-"+name, name).Node.Description = "Mellanox Technologies Aggregation Node"
	}
}

func (b *bench) shownBy(write func(io.Writer, *fattree.Structure) error) string {
	var s strings.Builder
	if err := write(&s, b.structure()); err != nil {
		panic(err)
	}
	return s.String()
}

func htmlWith(entries ...Entry) func(io.Writer, *fattree.Structure) error {
	return func(w io.Writer, f *fattree.Structure) error { return HTML(w, f, entries) }
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %s in:\n%s", part, text)
		}
	}
}

func (b *bench) structure() *fattree.Structure { return fattree.StructureOf(&b.Fabric) }
