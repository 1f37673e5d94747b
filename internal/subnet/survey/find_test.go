package survey

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
	. "github.com/weft/weft/internal/testenv"
)

// fabricOf returns switches with the ports 0 and 1, and adapters with port 1. GUIDs and LIDs count from 1.
func fabricOf(switches, adapters []string) *ib.Fabric {
	f := new(ib.Fabric)
	for i, description := range append(switches, adapters...) {
		n, first := &ib.Node{GUID: ib.GUID(i + 1), Type: ib.Adapter, Description: description}, 1
		if i < len(switches) {
			n.Type, first = ib.Switch, 0
		}
		for number := first; number <= 1; number++ {
			n.Ports = append(n.Ports, &ib.Port{Node: n, Number: number, LID: uint16(i + 1)})
		}
		f.Nodes = append(f.Nodes, n)
	}
	return f
}

func TestFindTakesRealNames(t *testing.T) {
	f := fabricOf(
		[]string{"MF0;leaf:MQM9701/U1", "MF0;core:MCS8500/L01/U1", "MF0;core:MCS8500/S01/U1", "MF0;old:SX6036/U1", "MF0;both:SX6036/U1"},
		[]string{
			"gpu1 mlx5_10", "gpu1 mlx5_2", "gpu10 mlx5_2", "cpu.a.org HCA-1", "cpu.a.org HCA-2", "old HCA-1", "both HCA-1", "both HCA-2",
			"twin.a.org HCA-1", "twin.b.org HCA-2", "ubuntu mlx5_0", "ubuntu mlx5_0", "bare", "bare",
			"MT4129 ConnectX7 Mellanox Technologies", "MT4129 ConnectX7 Mellanox Technologies",
		})
	const gpu1, cpu = "gpu1 mlx5_2[1], gpu1 mlx5_10[1]", "cpu.a.org HCA-1[1], cpu.a.org HCA-2[1]"
	for name, want := range map[string]string{
		"leaf": "MF0;leaf:MQM9701/U1[0], MF0;leaf:MQM9701/U1[1]", "leaf/1": "MF0;leaf:MQM9701/U1[1]", "leaf[0]": "MF0;leaf:MQM9701/U1[0]",
		"MF0;leaf:MQM9701/U1/1": "MF0;leaf:MQM9701/U1[1]", "core/S01/U1/1": "MF0;core:MCS8500/S01/U1[1]",
		"gpu1": gpu1, "gpu1/1": gpu1, "gpu1.a.org": gpu1, "gpu1.a.org/1": gpu1, "gpu1 mlx5_10": "gpu1 mlx5_10[1]",
		"cpu": cpu, "cpu.a.org": cpu, "cpu HCA-2": "cpu.a.org HCA-2[1]", "bare": "bare[1], bare[1]",
		"old": "old HCA-1[1]", "twin.b.org": "twin.b.org HCA-2[1]", "6": "gpu1 mlx5_10[1]", "0x7": "gpu1 mlx5_2[1]",
	} {
		ports, err := Find(f, name)
		NoError(t, err)
		var got []string
		for _, p := range ports {
			got = append(got, render.PortName(p))
		}
		Equal(t, name, strings.Join(got, ", "), want)
	}
	for name, says := range map[string][]string{
		"core": {"could be", "L01", "S01"}, "both": {"could be", "MF0;both", "both HCA-1", "both HCA-2"},
		"twin": {"twin.a.org", "twin.b.org"}, "ubuntu": {"0x0000000000000010", "0x0000000000000011"}, "MT4129": {"could be"},
		"cpu.b.org": {"has no"}, "gpu": {"has no"}, "": {"has no"}, "gpu1/2": {`no port 2 of "gpu1"`},
	} {
		_, err := Find(f, name)
		ErrorSays(t, err, says...)
	}
}

func TestPairsFollowTheRails(t *testing.T) {
	f := fabricOf(nil, []string{
		"a mlx5_0", "a mlx5_1", "a mlx5_2", "b mlx5_2", "b mlx5_1", "b mlx5_0", "c HCA-1", "c HCA-2", "c HCA-10", "d mlx5_1", "d mlx5_2", "e",
	})
	for names, want := range map[[2]string]string{
		{"a", "b"}:        "[a mlx5_0[1] to b mlx5_0[1] a mlx5_1[1] to b mlx5_1[1] a mlx5_2[1] to b mlx5_2[1]]",
		{"a", "c"}:        "[a mlx5_0[1] to c HCA-1[1] a mlx5_1[1] to c HCA-2[1] a mlx5_2[1] to c HCA-10[1]]",
		{"a", "d"}:        "[a mlx5_0[1] to d mlx5_1[1] a mlx5_1[1] to d mlx5_1[1] a mlx5_2[1] to d mlx5_2[1]]",
		{"e", "d"}:        "[e[1] to d mlx5_1[1] e[1] to d mlx5_2[1]]",
		{"a mlx5_0", "4"}: "[a mlx5_0[1] to b mlx5_2[1]]",
	} {
		Equal(t, fmt.Sprint(names), fmt.Sprint(Must(Pairs(f, names[0], names[1]))), want)
	}
}
