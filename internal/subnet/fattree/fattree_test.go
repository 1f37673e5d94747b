package fattree_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/ibsim"
	"github.com/weft/weft/internal/subnet/topology"
	. "github.com/weft/weft/internal/testenv"
)

func read(plan *ibsim.Plan) *ib.Fabric {
	return Must(topology.Read("plan", strings.NewReader(plan.String())))
}

// tiers lists the tiers in which there are switches whose names begin with each letter.
func tiers(s *fattree.Structure) string {
	found := map[string]bool{}
	for _, n := range s.Nodes {
		if n.Type == ib.Switch {
			found[fmt.Sprint(n.Description[:1], s.Tier(n))] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(found)), " ")
}

func hosts(s *fattree.Structure) int {
	return len(slices.DeleteFunc(slices.Clone(s.Nodes), func(n *ib.Node) bool { return !s.IsHost(n) }))
}

// without takes the nodes away that a test picks.
func without(f *ib.Fabric, gone func(*ib.Node) bool) *ib.Fabric {
	f.Nodes = slices.DeleteFunc(f.Nodes, func(n *ib.Node) bool {
		if !gone(n) {
			return false
		}
		for _, p := range n.Ports {
			if p.Peer != nil {
				p.Peer.Peer = nil
			}
		}
		return true
	})
	return f
}

func hostOn(prefixes ...string) func(*ib.Node) bool {
	return func(n *ib.Node) bool {
		return n.Type == ib.Adapter && slices.ContainsFunc(prefixes, func(s string) bool { return strings.HasPrefix(n.Ports[0].Peer.Node.Description, s) })
	}
}

func inPods(pods string) func(*ib.Node) bool {
	return func(n *ib.Node) bool {
		return n.Type == ib.Switch && n.Description[0] != 'C' && strings.Contains(pods, n.Description[1:2])
	}
}

func switchNames(plan *ibsim.Plan) (names []string) {
	for _, n := range read(plan).Nodes {
		if n.Type == ib.Switch {
			names = append(names, n.Description)
		}
	}
	return names
}

func TestTiers(t *testing.T) {
	const two, three = "C2 L1", "A2 C3 L1"
	storageLeaf := func(hosts int) *ib.Fabric {
		p := ibsim.ThreeLevels(4)
		p.Add("Switch", "Lstore", 0)
		for i := range 4 {
			p.Cable("Lstore", p.AddPort("Lstore"), fmt.Sprint("C", i), p.AddPort(fmt.Sprint("C", i)), "4xEDR")
		}
		return read(p.WithHostsOn(hosts, "Lstore"))
	}
	edge := ibsim.TwoLevels(8)
	edge.Cable(edge.Add("Switch", "Ledge", 1), 1, "L0", edge.AddPort("L0"), "4xEDR")
	everywhere := ibsim.ThreeLevels(4)
	everywhere.WithHostsOn(1, switchNames(everywhere)...)
	large := ibsim.ThreeLevels(16)
	large.WithHostsOn(1, switchNames(large)...)
	for name, c := range map[string]struct {
		fabric *ib.Fabric
		want   string
	}{
		"two levels":                {read(ibsim.TwoLevels(8)), two},
		"storage on a spine":        {read(ibsim.TwoLevels(8).WithHostsOn(9, "C1")), two},
		"half the hosts on a spine": {read(ibsim.TwoLevels(4).WithHostsOn(7, "C1")), two},
		"hosts on every spine":      {read(ibsim.TwoLevels(8).WithHostsOn(4, "C0", "C1", "C2", "C3")), two},
		"two leaves":                {without(read(ibsim.TwoLevels(8).WithHostsOn(1, "C0", "C1", "C2")), inPods("234567")), two},
		"an empty leaf":             {without(read(ibsim.TwoLevels(8)), hostOn("L3")), two},
		"three levels":              {read(ibsim.ThreeLevels(4)), three},
		"aggregation nodes":         {read(ibsim.ThreeLevels(4).WithAggregationNodes()), three},
		"a host on every switch":    {read(everywhere), three},
		"the same, by a sample":     {read(large), three},
		"storage on a core":         {read(ibsim.ThreeLevels(4).WithHostsOn(3, "C2")), three},
		"storage in the middle":     {read(ibsim.ThreeLevels(4).WithHostsOn(6, "A1_1")), three},
		"a leaf on the cores":       {storageLeaf(2), three},
		"the same, with many hosts": {storageLeaf(14), three},
		"a switch below a leaf":     {read(edge.WithHostsOn(3, "Ledge")), two},
		"two pods":                  {without(read(ibsim.ThreeLevels(4).WithHostsOn(1, "C0")), inPods("23")), three},
		"two pods, one nearly bare": {without(without(read(ibsim.ThreeLevels(6)), hostOn("L1_0", "L1_1")), inPods("2345")), three},
		"hosts in one pod only":     {without(read(ibsim.ThreeLevels(4)), hostOn("L1", "L2", "L3")), three},
		"cables missing":            {read(ibsim.ThreeLevels(8).WithHostsOn(3, "C2", "A0_0").Without(rand.New(rand.NewPCG(1, 0)), 10)), three},
		"torus":                     {read(ibsim.Torus(4)), "S1"},
		"torus with a full switch":  {read(ibsim.Torus(4).WithHostsOn(1, "S0_0")), "S1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fattree.StructureOf(c.fabric)
			Equal(t, "tiers", tiers(s), c.want)
			Equal(t, "layered", s.Layered, c.want != "S1")
		})
	}
}

func TestNamedRootsAreTheTopTier(t *testing.T) {
	f := read(ibsim.TwoLevels(4).WithHostsOn(20, "C0", "C1"))
	Equal(t, "by the hosts", tiers(fattree.StructureOf(f)), "C1 L2")
	roots := slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ib.Node) bool { return n.Description[0] != 'C' })
	Equal(t, "by the roots", tiers(fattree.StructureOf(f, roots...)), "C2 L1")

	f = read(ibsim.ThreeLevels(4))
	core := f.Nodes[slices.IndexFunc(f.Nodes, func(n *ib.Node) bool { return n.Description == "C1" })]
	Equal(t, "by one of the roots", tiers(fattree.StructureOf(f, core)), "A2 C3 L1")
}

func TestRootsByNameAndGUID(t *testing.T) {
	f := read(ibsim.TwoLevels(8).WithHostsOn(1, "C3"))
	named := map[string]*ib.Node{}
	for _, n := range f.Nodes {
		named[n.Description] = n
	}
	named["H32"].Ports[0].GUID = 0x77
	named["C1"].Description = "MF0;spine-1:MQM9700/U1"
	found, missing := fattree.Roots{"C0", "spine-1", strings.ToUpper(named["C2"].GUID.String()), "0x77", "C9", "H0"}.In(f)
	Equal(t, "found", slices.Equal(found, []*ib.Node{named["C0"], named["C1"], named["C2"], named["C3"]}), true)
	Equal(t, "missing", fmt.Sprint(missing), "[C9 H0]")
}

func TestAggregationNodesAreNoHosts(t *testing.T) {
	Equal(t, "hosts, if every switch has one", hosts(fattree.StructureOf(read(ibsim.TwoLevels(4).WithAggregationNodes()))), 8)
	nearly := without(read(ibsim.ThreeLevels(4).WithAggregationNodes()), func(n *ib.Node) bool { return n.Description == "AN-C1" })
	Equal(t, "hosts, if all but one have", hosts(fattree.StructureOf(nearly)), 16)
	Equal(t, "hosts on the last ports of a ring", hosts(fattree.StructureOf(read(ibsim.Ring(4).WithHostsOn(1, "S0", "S1", "S2", "S3")))), 12)
	for name, mark := range map[string]func(inner, outer *ib.Node){
		"device ID":   func(inner, _ *ib.Node) { inner.VendorID, inner.DeviceID = 0x2c9, 0xcf09 },
		"description": func(inner, _ *ib.Node) { inner.Description = "Mellanox Technologies Aggregation Node" },
		"system GUID": func(inner, outer *ib.Node) { inner.SystemGUID, outer.SystemGUID = 7, 7 },
	} {
		f := read(ibsim.TwoLevels(4).WithHostsOn(1, "C0"))
		Equal(t, "hosts", hosts(fattree.StructureOf(f)), 9)
		inner := f.Nodes[slices.IndexFunc(f.Nodes, hostOn("C0"))]
		mark(inner, inner.Ports[0].Peer.Node)
		Equal(t, "hosts, if one is known by its "+name, hosts(fattree.StructureOf(f)), 8)
	}
}
