package render

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestTiers(t *testing.T) {
	b := fatTree(3)
	b.join("agg0.0", "h-manager")
	b.join("island", "islet")
	got := tiersOf(b.structure())
	for name, want := range map[string]int{"h0.0.0": 0, "leaf1.2": 1, "agg0.0": 2, "core0.0": 3, "island": 1} {
		Equal(t, name, got.Tier(b.named[name]), want)
	}
}

func TestPodsStayTogether(t *testing.T) {
	b := fatTree(3)
	l := layOut(b.structure())
	for pod := range 6 {
		for i := range 3 {
			x := (pod*3+i)*columnWidth + columnWidth/2
			Equal(t, "a leaf", l.at[b.named[fmt.Sprintf("leaf%d.%d", i, pod)]], point{x, 2 * tierHeight})
			Equal(t, "the switch above it", l.at[b.named[fmt.Sprintf("agg%d.%d", i, pod)]], point{x, tierHeight})
			Equal(t, "its host", l.at[b.named[fmt.Sprintf("h%d.%d.0", pod, i)]], point{x, 2*tierHeight + hostsOffset})
		}
	}
}

func TestTorusIsAGrid(t *testing.T) {
	b := torus(5, 3)
	l := layOut(b.structure())
	step := l.at[b.named["s1.1"]]
	for x := range 5 {
		for y := range 3 {
			Equal(t, "a switch", l.at[b.named[fmt.Sprintf("s%d.%d", x, y)]], point{x * step.x, y * step.y})
		}
	}
}

func TestHostsOfASpineAreBesideIt(t *testing.T) {
	b := fatTree(6)
	b.join("h-a", "agg0.1")
	b.join("h-b", "agg0.1")
	b.join("h-both", "agg0.0")
	b.join("h-both", "leaf0.0")
	l := layOut(b.structure())
	spine := l.at[b.named["agg0.1"]]
	Equal(t, "the first host", l.at[b.named["h-a"]], point{spine.x + columnWidth, spine.y - hostHeight})
	Equal(t, "the last host", l.at[b.named["h-b"]], point{spine.x + columnWidth, spine.y})
	Equal(t, "the next spine", l.at[b.named["agg1.1"]], point{spine.x + 2*columnWidth, spine.y})
	Equal(t, "the switch of a host that is on a leaf too", l.home[b.named["h-both"]].Description, "leaf0.0")
}

func TestEveryNodeHasItsOwnPlace(t *testing.T) {
	pair := newBench()
	pair.join("h1", "h2")
	for _, b := range []*bench{fatTree(3), torus(3, 4), pair} {
		if b != pair {
			b.join("agg0.0", "h-manager")
			b.join("loop", "loop")
			b.join("loop", "h0.0.0")
			b.join("loop", "h0.0.0")
		}
		b.newPort("h-alone")
		places := map[point]bool{}
		for _, at := range layOut(b.structure()).at {
			places[at] = true
		}
		Equal(t, "places", len(places), len(b.Nodes))
	}
}
