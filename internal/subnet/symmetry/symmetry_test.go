package symmetry

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/ibsim"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/topology"
	. "github.com/weft/weft/internal/testenv"
)

// A site is a fabric that a test changes.
type site struct{ *ib.Fabric }

func load(plan *ibsim.Plan) site {
	return site{Must(topology.Read("plan", strings.NewReader(plan.String())))}
}

// gpus has gpu001 to gpu016. Its leaves have hosts on ports 1 to 8, uplinks on 9 to 16, and 17 to 24 free.
func gpus(rails int) *ibsim.Plan { return ibsim.Rails(2, rails, 8) }

func (s site) node(name string) *ib.Node {
	return s.Nodes[slices.IndexFunc(s.Nodes, func(n *ib.Node) bool { return n.Description == name })]
}

func (s site) cut(name string, ports ...int) site {
	for _, number := range ports {
		p := s.node(name).Port(number)
		p.Peer.State, p.State = ib.Down, ib.Down
		p.Peer.Peer, p.Peer = nil, nil
	}
	return s
}

func (s site) move(adapter, leaf string, port int) site {
	p, q := s.cut(adapter, 1).node(adapter).Port(1), s.node(leaf).Port(port)
	p.Peer, q.Peer, p.State = q, p, q.State
	return s
}

func (s site) swap(a, b string) site {
	s.node(a).Description = ""
	return s.rename(b, a).rename("", b)
}

func (s site) rename(name, to string) site {
	s.node(name).Description = to
	return s
}

func (s site) run(width ib.Width, speed ib.Speed, name string, ports ...int) site {
	for _, number := range ports {
		p := s.node(name).Port(number)
		p.Width, p.Peer.Width, p.Speed, p.Peer.Speed = width, width, speed, speed
	}
	return s
}

// expect checks the notes, each given as its kind, its port and its text.
func (s site) expect(t *testing.T, what string, want ...string) {
	t.Helper()
	var got []string
	for _, n := range Notes(fattree.StructureOf(s.Fabric)) {
		got = append(got, fmt.Sprintf("%s at %s: %s", n.Kind, render.PortName(n.Port), n.Text))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func attach(p *ibsim.Plan, adapter, leaf string, port int) {
	p.Cable(p.Add("Hca", adapter, 1), 1, leaf, port, "4xHDR")
}

// withLeaf adds a leaf of the same model to gpus(2), with so many hosts and so many cables to each spine.
func withLeaf(series string, hosts int, cables ...int) site {
	p, port := gpus(2), 8
	p.Add("Switch", "extra", 24)
	for i := range hosts {
		attach(p, fmt.Sprint(series, 100+i, " mlx5_0"), "extra", i+1)
	}
	for spine, count := range cables {
		for i := range count {
			port++
			p.Cable("extra", port, fmt.Sprint("spine", spine), 9+i, "4xHDR")
		}
	}
	return load(p)
}

func TestRegularFabricsGetNoNotes(t *testing.T) {
	for name, plan := range map[string]*ibsim.Plan{
		"rails": gpus(8), "two tiers": ibsim.TwoLevels(8), "three tiers": ibsim.ThreeLevels(4), "torus": ibsim.Torus(4), "ring": ibsim.Ring(5),
	} {
		load(plan).expect(t, name)
	}
}

func TestFewUplinks(t *testing.T) {
	load(gpus(2)).cut("leaf1-0", 11).expect(t, "one cable",
		"few_uplinks at leaf1-0[0]: leaf1-0 has 7 uplinks where like switches have 8: 1 of 2 to spine1")
	load(gpus(2)).cut("leaf1-0", 9, 10, 11, 12).expect(t, "two spines",
		"few_uplinks at leaf1-0[0]: leaf1-0 has 4 uplinks where like switches have 8: 0 of 2 to spine0, 0 of 2 to spine1")
	load(ibsim.ThreeLevels(4)).cut("A1_1", 3).cut("L2_0", 4).expect(t, "three tiers",
		"few_uplinks at A1_1[0]: A1_1 has 1 uplink where like switches have 2: 0 of 1 to C2",
		"few_uplinks at L2_0[0]: L2_0 has 1 uplink where like switches have 2: 0 of 1 to A2_1")
	withLeaf("store", 4, 2, 2, 2, 1).rename("spine3", "x\x1b").rename("spine2", "x\x1b").expect(t, "the only leaf of its kind",
		`few_uplinks at extra[0]: extra has 7 uplinks where like switches have 8: 1 of 2 to x\x1b 0xffffff0000000028`)

	load(ibsim.Rails(2, 4, 8)).cut("leaf0-0", 11, 12, 13, 14, 15, 16).cut("leaf1-0", 11, 12, 13, 14, 15, 16).expect(t, "two leaves alike",
		"few_uplinks at leaf0-0[0]: leaf0-0 has 2 uplinks where like switches have 8: 0 of 2 to spine1, 0 of 2 to spine2, 0 of 2 to spine3",
		"few_uplinks at leaf1-0[0]: leaf1-0 has 2 uplinks where like switches have 8: 0 of 2 to spine1, 0 of 2 to spine2, 0 of 2 to spine3")

	withLeaf("store", 8, 2, 2).expect(t, "a storage leaf")
	withLeaf("gpu", 8, 1, 1, 1, 1).expect(t, "a full leaf with one cable to each spine",
		"few_uplinks at extra[0]: extra has 4 uplinks where like switches have 8: 1 of 2 to spine0, 1 of 2 to spine1, 1 of 2 to spine2, 1 of 2 to spine3")
	withLeaf("gpu", 2, 1, 1).expect(t, "a small leaf")
	withLeaf("gpu", 8, 3, 3, 3, 3).expect(t, "a leaf with more")
	load(gpus(2)).cut("leaf0-0", 9).cut("leaf0-1", 9).cut("leaf1-0", 9).expect(t, "the majority")
	load(ibsim.Torus(4)).cut("S1_1", 1).expect(t, "a torus")
	silent := load(gpus(2)).cut("leaf1-0", 11)
	silent.node("leaf1-0").Port(11).State = ib.Active
	silent.expect(t, "a spine that has not answered")
}

func TestBrokenRails(t *testing.T) {
	const gpu2 = "gpu002 is not cabled like 7 other hosts, such as gpu001: "
	for _, rails := range []int{2, 8} {
		load(gpus(rails)).swap("gpu002 mlx5_0", "gpu002 mlx5_1").expect(t, "swapped", "broken_rail at gpu002 mlx5_0[1]: "+gpu2+
			"mlx5_0 is on leaf0-1[2] instead of leaf0-0; mlx5_1 is on leaf0-0[2] instead of leaf0-1")
		load(gpus(rails)).move("gpu002 mlx5_0", "leaf1-0", 20).expect(t, "in another unit",
			"broken_rail at gpu002 mlx5_0[1]: "+gpu2+"mlx5_0 is on leaf1-0[20] instead of leaf0-0")
		load(gpus(rails)).move("gpu002 mlx5_1", "leaf0-0", 20).expect(t, "on another rail",
			"broken_rail at gpu002 mlx5_1[1]: "+gpu2+"mlx5_1 is on leaf0-0[20] instead of leaf0-1")
		load(gpus(rails)).cut("gpu002 mlx5_1", 1).expect(t, "missing",
			"broken_rail at gpu002 mlx5_0[1]: "+gpu2+"mlx5_1 is missing from leaf0-1")
		load(gpus(rails)).rename("gpu002 mlx5_1", "localhost mlx5_1").expect(t, "an adapter without a name")
		load(gpus(rails)).rename("gpu002 mlx5_0", "gpu002 mlx5_9").expect(t, "other names")
	}

	rack := load(gpus(4))
	var notes []string
	for host := 5; host <= 8; host++ {
		name := fmt.Sprint("gpu00", host)
		rack.swap(name+" mlx5_0", name+" mlx5_1")
		notes = append(notes, fmt.Sprintf("broken_rail at %s mlx5_0[1]: %[1]s is not cabled like 4 other hosts, such as gpu001: "+
			"mlx5_0 is on leaf0-1[%d] instead of leaf0-0; mlx5_1 is on leaf0-0[%[2]d] instead of leaf0-1", name, host))
	}
	rack.expect(t, "one mistake on half of a unit", notes...)

	mixed := gpus(4)
	attach(mixed, "gpu001 mlx5_8", "leaf1-3", 17)
	attach(mixed, "login mlx5_0", "leaf0-1", 17)
	attach(mixed, "login mlx5_1", "leaf0-0", 17)
	for rail := range 4 {
		attach(mixed, fmt.Sprint("gpu10", rail, " mlx5_0"), fmt.Sprint("leaf1-", rail), 18)
	}
	load(mixed).expect(t, "other hosts on spare ports")

	small := load(gpus(4))
	for rail := range 4 {
		small.cut(fmt.Sprint("leaf1-", rail), 4, 5, 6, 7, 8)
	}
	small.expect(t, "a unit that is not full")

	// The first unit alone would pass for rails with one fault.
	unordered := load(ibsim.Rails(3, 2, 8))
	for _, host := range []int{1, 9, 11, 12, 18, 20, 21, 24} {
		unordered.swap(fmt.Sprintf("gpu%03d mlx5_0", host), fmt.Sprintf("gpu%03d mlx5_1", host))
	}
	unordered.expect(t, "two adapters in any order")
}

func TestSlowLinks(t *testing.T) {
	const like = " where like cables run at 4x HDR"
	load(gpus(2)).run(ib.Width2x, ib.HDR, "leaf0-0", 3).run(ib.Width4x, ib.EDR, "leaf1-1", 9).expect(t, "a host's cable and an uplink",
		"slow_link at leaf0-0[3]: leaf0-0[3] to gpu003 mlx5_0[1] runs at 2x HDR"+like,
		"slow_link at spine0[7]: spine0[7] to leaf1-1[9] runs at 4x EDR"+like)
	load(ibsim.TwoLevels(4)).run(ib.Width4x, ib.QDR, "L0", 1).expect(t, "a small switch",
		"slow_link at L0[1]: L0[1] to H0[1] runs at 4x QDR where like cables run at 4x EDR")
	withLeaf("store", 1, 1, 1).run(ib.Width1x, ib.HDR, "extra", 1).expect(t, "one lane",
		"slow_link at extra[1]: extra[1] to store100 mlx5_0[1] runs at 1x HDR"+like)

	load(gpus(2)).run(ib.Width2x, ib.HDR, "leaf0-0", 3, 4).expect(t, "a splitter")
	load(gpus(2)).run(ib.Width4x, ib.EDR, "leaf0-0", 1, 2, 3, 4, 5, 6, 7).expect(t, "the majority")
	load(gpus(2)).run(ib.Width4x, ib.EDR, "spine0", 1, 2, 3, 4, 5, 6, 7, 8).expect(t, "an older spine")
	load(gpus(1)).rename("gpu001 mlx5_0", "login mlx5_0").run(ib.Width4x, ib.EDR, "leaf0-0", 1).expect(t, "another kind of host")
	load(gpus(2)).run(0, 0, "leaf0-0", 1).expect(t, "an unknown rate")
	live := load(gpus(2)).run(ib.Width1x, ib.HDR, "leaf0-0", 1)
	for p := range live.Ports() {
		p.SupportedWidths, p.SupportedSpeeds = ib.Width4x, ib.HDR
	}
	live.expect(t, "ports that say what they support")
}
