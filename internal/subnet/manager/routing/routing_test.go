package routing

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// routed returns routes that Verify accepts, in tables of the promised shape.
func routed(t *testing.T, g Graph, previous *Routes) *Routes {
	t.Helper()
	r, lids := Route(g, previous), lidsOf(g)
	NoError(t, Verify(g, r.Tables))
	Equal(t, "the busiest link", r.Busiest, trafficOf(g, r.Tables).routes)
	atMost(t, "the even load", r.Even, r.Busiest)
	for _, table := range r.Tables {
		used := 0
		for _, port := range table {
			if port != NoRoute {
				used++
			}
		}
		Equal(t, "entries in use", used, len(lids))
		Equal(t, "length of a table", len(table), (slices.Max(lids)+64)/64*64)
	}
	return r
}

func atMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: %d, want at most %d", what, got, limit)
	}
}

// A leaf's hosts have to share its uplinks to reach all other hosts, so no routing does better than these figures.
func TestFullFatTreesAreBalanced(t *testing.T) {
	for _, c := range []struct {
		name                   string
		g                      Graph
		leaves, hosts, uplinks int
	}{
		{"two levels", twoLevels(36, 18, 18, 1).g, 36, 18, 18},
		{"parallel cables", twoLevels(12, 12, 4, 3).g, 12, 12, 12},
		{"oversubscribed", twoLevels(8, 24, 6, 2).g, 8, 24, 12},
		{"254 ports", twoLevels(2, 127, 1, 127).g, 2, 127, 127},
		{"k=4", threeLevels(4), 8, 2, 2},
		{"k=6", threeLevels(6), 18, 3, 3},
		{"k=12", threeLevels(12), 72, 6, 6},
	} {
		t.Run(c.name, func(t *testing.T) {
			destinations := (c.leaves - 1) * c.hosts / c.uplinks
			for _, g := range []Graph{c.g, recabled(c.g, seeded(1)), recabled(c.g, seeded(2))} {
				r := routed(t, g, nil)
				Equal(t, "method", r.Method, "fat-tree")
				Equal(t, "traffic", trafficOf(g, r.Tables), traffic{routes: c.hosts * destinations, destinations: destinations})
			}
		})
	}
}

// In threeLevels, a hop to a lower index is toward the hosts.
func TestEachLinkDownServesOneHost(t *testing.T) {
	g := threeLevels(8)
	r, serves := routed(t, g, nil), map[outlet]uint16{}
	for lid, to := range r.net.byLID {
		for s := int32(0); to.port != 0 && g[s].hosts() > 0; s++ {
			for at := s; g[at].Ports[r.Tables[at][lid]].toSwitch(); {
				o := outlet{at, r.Tables[at][lid]}
				if at = g[at].Ports[o.port].Switch; at > o.sw {
					continue
				}
				if other := serves[o]; other != 0 && other != lid {
					t.Fatalf("LIDs %d and %d come down by %v", other, lid, o)
				}
				serves[o] = lid
			}
		}
	}
	Equal(t, "links down in use", len(serves), len(cables(g)))
}

// The routes from a leaf to a host cannot be split, so the load grows in steps of a leaf's hosts.
func TestHostsOnSpinesCostLittle(t *testing.T) {
	for _, c := range []struct {
		name  string
		plain Graph
		hosts map[int]int // by switch
	}{
		{"one spine of two", twoLevels(4, 8, 2, 1).g, map[int]int{4: 3}},
		{"as many as a leaf has", twoLevels(8, 8, 8, 1).g, map[int]int{8: 8}},
		{"two spines", twoLevels(8, 8, 8, 1).g, map[int]int{8: 1, 10: 2}},
		{"two leaves", twoLevels(2, 8, 4, 2).g, map[int]int{2: 3}},
		{"a core", threeLevels(12), map[int]int{150: 5}},
		{"the middle tier", threeLevels(8), map[int]int{40: 3}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := &builder{g: c.plain, lids: 1000}
			for _, s := range slices.Sorted(maps.Keys(c.hosts)) {
				b.hosts(s, c.hosts[s])
			}
			for _, g := range []Graph{b.g, recabled(b.g, seeded(1))} {
				r := routed(t, g, nil)
				Equal(t, "method", r.Method, "fat-tree")
				Equal(t, "detours", trafficOf(g, r.Tables).detours, 0)
				atMost(t, "routes on a link", r.Busiest, r.Even+g[0].hosts()*3)
			}
		})
	}
}

func TestAnAdapterInEverySwitch(t *testing.T) {
	known := &builder{g: threeLevels(12), lids: 1000}
	for s := range known.g {
		known.hosts(s, 1)
	}
	unknown := clone(known.g)
	for _, s := range known.g {
		s.Ports[len(s.Ports)-1].Aggregation = true
	}
	const plain = 6 * 71
	Equal(t, "routes on a link, if they are known for aggregation nodes", routed(t, known.g, nil).Busiest, plain)
	r := routed(t, unknown, nil)
	Equal(t, "method, if they pass for hosts", r.Method, "fat-tree")
	atMost(t, "routes between the real hosts on a link", trafficOf(known.g, r.Tables).routes, 2*plain)
}

// With more hosts on the cores than on the leaves, the structure alone would take the tree for upside down.
func TestNamedRoots(t *testing.T) {
	b := &builder{g: threeLevels(4), lids: 1000}
	for core := 16; core < 20; core++ {
		b.hosts(core, 9)
	}
	Equal(t, "the root without names is a core", Route(b.g, nil).net.nodes[0].index >= 16, true)
	for core := 16; core < 20; core++ {
		b.g[core].Root = true
	}
	r := routed(t, b.g, nil)
	Equal(t, "method", r.Method, "fat-tree")
	Equal(t, "the root is a leaf", r.net.nodes[0].index < 8, true)

	ring := torus(1, 9, 1)
	ring[2].Root = true
	r = routed(t, ring, nil)
	Equal(t, "the ring's method and root", fmt.Sprint(r.Method, r.net.nodes[0].index), "up/down2")
}

func TestTheEvenLoadAllowsForANarrowCore(t *testing.T) {
	keep := make([]int, 32+32+1)
	for i := range keep {
		keep[i] = i
	}
	r := routed(t, subset(threeLevels(8), keep), nil)
	Equal(t, "the even load with one cable out of each pod", r.Even, 16*112)
	Equal(t, "the busiest link", r.Busiest, r.Even)
}

// The routes to one host converge, so after a repair a link that stands in for another carries twice its share.
func TestDamagedFatTreesStaySpread(t *testing.T) {
	for _, full := range []Graph{twoLevels(36, 18, 18, 1).g, threeLevels(12)} {
		before := routed(t, full, nil)
		share := trafficOf(full, before.Tables).routes
		for seed := range uint64(4) {
			g := damaged(full, len(cables(full))/20, seeded(seed))
			afresh := Route(g, nil)
			atMost(t, "routes on a link, afresh", afresh.Busiest, afresh.Even*5/4)
			for _, previous := range []*Routes{nil, before} {
				r := routed(t, g, previous)
				got := trafficOf(g, r.Tables)
				Equal(t, "method", r.Method, "fat-tree")
				atMost(t, "routes on a link", got.routes, share*5/2)
				atMost(t, "detours", got.detours, 0)
			}
		}
	}
}

func TestOtherTopologies(t *testing.T) {
	for name, g := range map[string]Graph{
		"empty": nil, "one switch": twoLevels(1, 3, 0, 0).g, "ring": torus(1, 9, 2), "torus": torus(6, 6, 1),
		"no hosts": twoLevels(4, 0, 2, 2).g,
	} {
		t.Run(name, func(t *testing.T) {
			r := routed(t, g, nil)
			Equal(t, "method", r.Method, "up/down")
			Equal(t, "tables", len(r.Tables), len(g))
			routed(t, threeLevels(4), r)
			routed(t, g, routed(t, threeLevels(4), nil))
		})
	}
}

func TestHighestLID(t *testing.T) {
	for _, lid := range []uint16{63, 64, 0xbfff} {
		g := torus(1, 3, 1)
		small := routed(t, g, nil)
		g[1].Ports[1].LID = lid
		routed(t, torus(1, 3, 1), routed(t, g, small))
	}
}

func TestRandomGraphs(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			g := randomGraph(rng)
			r := routed(t, g, nil)
			order := rng.Perm(len(g))
			for _, previous := range []*Routes{nil, r} {
				for i, table := range Route(subset(g, order), previous).Tables {
					if !slices.Equal(table, r.Tables[order[i]]) {
						t.Fatalf("switch %d has another table in another order", order[i])
					}
				}
			}
		})
	}
}

func TestRandomChanges(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			full := randomGraph(rng)
			if seed%4 == 0 {
				full = recabled(threeLevels(4), rng)
			}
			g, r := full, routed(t, full, nil)
			for range 12 {
				switch s := rng.IntN(len(g)); rng.IntN(6) {
				case 0:
					g = damaged(full, rng.IntN(3), rng)
				case 1:
					if less := subset(g, rng.Perm(len(g))[1:]); len(less) > 0 && connected(less) {
						g = less
					}
				case 2:
					g = withoutHosts(g, s)
				case 3:
					g = clone(g)
					g[0].LID, g[s].LID = g[s].LID, g[0].LID
				default:
					g = damaged(g, 1, rng)
				}
				r = routed(t, g, r)
			}
		})
	}
}

func withoutHosts(g Graph, s int) Graph {
	g = clone(g)
	for i, p := range g[s].Ports {
		if p.LID != 0 {
			g[s].Ports[i] = Port{}
		}
	}
	return g
}

// crosses reports whether the route from a switch to a LID uses a cable that g has and less has not.
func crosses(g, less Graph, tables [][]uint8, s int, lid int) bool {
	for ; g[s].Ports[tables[s][lid]].toSwitch(); s = int(g[s].Ports[tables[s][lid]].Switch) {
		if !less[s].Ports[tables[s][lid]].toSwitch() {
			return true
		}
	}
	return false
}

func TestLostCableChangesLittle(t *testing.T) {
	full := threeLevels(6)
	before := routed(t, full, nil)
	for _, o := range cables(full) {
		g := without(full, o)
		r := routed(t, g, before)
		Equal(t, "detours", trafficOf(g, r.Tables).detours, 0)
		entries, _ := changes(before.Tables, r.Tables)
		atMost(t, "changed entries", entries, len(g)*len(lidsOf(g))/20)
		for lid := range before.Tables[0] {
			if e, ok := r.net.byLID[uint16(lid)]; !ok || e.port == 0 {
				continue
			}
			for leaf := range 18 {
				if r.Tables[leaf][lid] != before.Tables[leaf][lid] && !crosses(full, g, before.Tables, leaf, lid) {
					t.Fatalf("without %v, leaf %d has left a sound route to LID %d", o, leaf, lid)
				}
			}
		}
		if !reflect.DeepEqual(routed(t, full, r).Tables, before.Tables) {
			t.Fatalf("the routes have not come back with cable %v", o)
		}
	}
	if !reflect.DeepEqual(before, Route(full, nil)) {
		t.Fatal("the previous routes were modified")
	}
}

func TestLostSwitch(t *testing.T) {
	full := threeLevels(6)
	before := routed(t, full, nil)
	for lost := range full {
		g := subset(full, slices.DeleteFunc(seeded(1).Perm(len(full)), func(s int) bool { return s == lost }))
		r := routed(t, g, before)
		got := trafficOf(g, r.Tables)
		Equal(t, "method", r.Method, "fat-tree")
		Equal(t, "detours", got.detours, 0)
		atMost(t, "routes on a link", got.routes, 2*51)
	}
}

func TestHostsThatComeOneByOne(t *testing.T) {
	full := threeLevels(8)
	for seed := range uint64(4) {
		g := full
		var hosts []outlet
		for s := range 32 {
			g = withoutHosts(g, s)
			for port := range uint8(4) {
				hosts = append(hosts, outlet{int32(s), port + 1})
			}
		}
		if seed > 0 {
			seeded(seed).Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
		}
		var r *Routes
		for _, o := range hosts {
			g[o.sw].Ports[o.port] = full[o.sw].Ports[o.port]
			r = Route(g, r)
		}
		NoError(t, Verify(g, r.Tables))
		atMost(t, "routes on a link", trafficOf(g, r.Tables).routes, 2*124)
	}
}

func TestHostsThatBootLaterAreSpreadToo(t *testing.T) {
	full := twoLevels(16, 8, 8, 1).g
	half := clone(full)
	for _, i := range seeded(1).Perm(128)[:60] {
		half[i/8].Ports[1+i%8] = Port{}
	}
	r := routed(t, full, routed(t, half, nil))
	atMost(t, "routes on a link", r.Busiest, r.Even+2*8)
}

func BenchmarkFromScratch(b *testing.B) {
	for _, k := range []int{20, 36} {
		b.Run(fmt.Sprint("k=", k), func(b *testing.B) {
			g := threeLevels(k)
			b.ReportAllocs()
			for b.Loop() {
				NoError(b, Verify(g, Route(g, nil).Tables))
			}
		})
	}
}

func BenchmarkLostCable(b *testing.B) {
	full := threeLevels(20)
	before, g := Route(full, nil), without(full, outlet{77, 13})
	var r *Routes
	b.ReportAllocs()
	for b.Loop() {
		r = Route(g, before)
		NoError(b, Verify(g, r.Tables))
	}
	entries, blocks := changes(before.Tables, r.Tables)
	b.ReportMetric(float64(entries), "entries")
	b.ReportMetric(float64(blocks), "blocks")
}
