package manager

import (
	"testing"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

func TestAnEndThatDoesNotSayItsSpeedHasThatOfTheOther(t *testing.T) {
	f := new(ib.Fabric)
	for i, speed := range []ib.Speed{ib.QDR, 0} {
		n := &ib.Node{GUID: ib.GUID(i + 1)}
		n.Ports = []*ib.Port{{Node: n, Number: 1, Width: ib.Width4x, Speed: speed}}
		f.Nodes = append(f.Nodes, n)
	}
	known, silent := f.Nodes[0].Ports[0], f.Nodes[1].Ports[0]
	f.Local, known.Peer, silent.Peer = known, silent, known
	_, ports := subnetOf(f, nil)
	Equal(t, "the rate", ports[silent].gbps, 40)
}
