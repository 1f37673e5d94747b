package routing

import (
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestVerifyFindsBadEntries(t *testing.T) {
	// Leaf 0 is LID 1 and has hosts 2 and 3, leaf 1 is LID 4 and has 5 and 6. Their ports 3 and 4 lead to spines 2 and 3.
	b := twoLevels(2, 2, 2, 1)
	b.g[0].Ports = append(b.g[0].Ports, Port{})
	b.cable(0, 0)
	for name, c := range map[string]struct {
		spoil func(tables [][]uint8)
		says  []string
	}{
		"no route":     {func(t [][]uint8) { t[3][5] = NoRoute }, []string{"0x0000000000000103 has no route to LID 5"}},
		"no cable":     {func(t [][]uint8) { t[0][5] = 5 }, []string{"0100 sends LID 5 to port 5", "no cable"}},
		"no such port": {func(t [][]uint8) { t[1][2] = 200 }, []string{"0101 sends LID 2 to port 200"}},
		"wrong host":   {func(t [][]uint8) { t[1][5] = 2 }, []string{"0101 sends LID 5 to the host with LID 6"}},
		"wrong switch": {func(t [][]uint8) { t[2][8] = 0 }, []string{"0102 takes LID 8"}},
		"short table":  {func(t [][]uint8) { t[2] = t[2][:6] }, []string{"0102 ends before LID 6"}},
		"to and fro":   {func(t [][]uint8) { t[0][5], t[2][5] = 3, 1 }, []string{"forwarding loop for LID 5", "0100 port 3", "0102 port 1"}},
		"to itself":    {func(t [][]uint8) { t[0][5] = 6 }, []string{"forwarding loop for LID 5", "0100 port 6"}},
	} {
		t.Run(name, func(t *testing.T) {
			tables := routed(t, b.g, nil).Tables
			c.spoil(tables)
			ErrorSays(t, Verify(b.g, tables), c.says...)
		})
	}
	ErrorSays(t, Verify(b.g, nil), "0 tables for 4 switches")
}

func TestVerifyFindsCreditLoop(t *testing.T) {
	g := torus(1, 5, 1)
	tables := emptyTables(g)
	for to, sw := range g {
		distance, _ := g.structure().Distances(int32(to))
		host := sw.Ports[1].LID
		tables[to][sw.LID], tables[to][host] = 0, 1
		for s := range g {
			for port, p := range g[s].Ports {
				if p.toSwitch() && distance[p.Switch] < distance[s] {
					tables[s][sw.LID], tables[s][host] = uint8(port), uint8(port)
				}
			}
		}
	}
	ErrorSays(t, Verify(g, tables), "credit loop", "0100 port", "0101 port", "0102 port", "0103 port", "0104 port")
}

// A cable that only one end knows is not used, and what is cut off by that fails Verify.
func TestHalfCable(t *testing.T) {
	g := torus(1, 3, 1)
	g[0].Ports[2] = Port{}
	routed(t, g, nil)
	g[0].Ports[3] = Port{}
	ErrorSays(t, Verify(g, Route(g, nil).Tables), "no route")
}
