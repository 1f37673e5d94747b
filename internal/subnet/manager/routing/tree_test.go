package routing

import (
	"maps"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTreeJoinsExactlyTheMembers(t *testing.T) {
	for seed := range uint64(300) {
		rng := seeded(seed)
		g := randomGraph(rng)
		if seed%10 == 0 {
			g = recabled(threeLevels(6), rng)
		}
		lids, want := lidsOf(g), map[uint16]bool{}
		members := []uint16{0, 0xbfff}
		for range rng.IntN(8) {
			lid := uint16(lids[rng.IntN(len(lids))])
			members, want[lid] = append(members, lid), true
		}
		tree := Route(g, nil).Tree(members)
		Equal(t, "switches", len(tree), len(g))
		got, visited := map[uint16]bool{}, map[int32]bool{}
		if first := slices.IndexFunc(tree, func(ports []uint8) bool { return ports != nil }); first >= 0 {
			flood(t, g, tree, int32(first), none, got, visited)
		}
		if !maps.Equal(got, want) {
			t.Fatalf("seed %d: the tree reaches %v, want %v", seed, got, want)
		}
		for s, ports := range tree {
			Equal(t, "on the tree", ports != nil, visited[int32(s)])
			if len(ports) == 1 && g[s].Ports[ports[0]].toSwitch() {
				t.Fatalf("seed %d: the branch to switch %d leads to no member", seed, s)
			}
		}
	}
}

// flood forwards a packet that has come in by a port, as a switch would.
func flood(t *testing.T, g Graph, tree [][]uint8, s int32, in int, got map[uint16]bool, visited map[int32]bool) {
	if visited[s] || in != none && !slices.Contains(tree[s], uint8(in)) {
		t.Fatalf("switch %d is reached twice, or by a port that it does not send to", s)
	}
	visited[s] = true
	for _, port := range tree[s] {
		switch p := g[s].Ports[port]; {
		case int(port) == in:
		case port == 0:
			got[g[s].LID] = true
		case p.toSwitch():
			flood(t, g, tree, p.Switch, int(p.PeerPort), got, visited)
		default:
			got[p.LID] = true
		}
	}
}
