package render

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/weft/weft/ib"
	. "github.com/weft/weft/internal/testenv"
)

func TestLabels(t *testing.T) {
	for _, c := range []struct {
		nodeType     ib.NodeType
		names, wants string
	}{
		{ib.Switch, "leaf-1|leaf-2|", "leaf-1|leaf-2|0x0002c90300a1b202"},
		{ib.Switch, "MF0;core:CS7500/L05/U1|MF0;core:CS7500/S05/U1|MF0;edge:MQM8700/U1", "core/L05/U1|core/S05/U1|edge"},
		{
			ib.Switch, "MF0;dc1-row04-rack12-ib-leaf-017:MQM9701/U1|MF0;dc1-row04-rack12-ib-leaf-018:MQM9701/U1",
			"…rack12-ib-leaf-017|…rack12-ib-leaf-018",
		},
		{ib.Switch, "ib-leaf-017-datacenter-north-east|ib-leaf-018-datacenter-north-east", "ib-leaf-017-datacenter…|ib-leaf-018-datacenter…"},
		{
			ib.Switch, "row1-training-fabric-leaf-1|row1-training-fabric-leaf-2|row2-training-fabric-leaf-1",
			"row1…fabric-leaf-1|…training-fabric-leaf-2|row2…fabric-leaf-1",
		},
		{ib.Switch, "northcomputetrainingrack12leaf|northcomputetrainingrack13leaf", "…trainingrack12…|…trainingrack13…"},
		{ib.Switch, "Quantum-2 Mellanox Technologies|Quantum-2 Mellanox Technologies|leaf", "Quantum-2 · a1b200|Quantum-2 · a1b201|leaf"},
		{ib.Switch, "MF0;sw:MQM8700/U1|MF0;sw:MQM9700/U1", "MF0;sw:MQM8700/U1|MF0;sw:MQM9700/U1"},
		{ib.Switch, "x|x |x · a1b200", "x · a1b200|x · a1b201|x · a1b200 · a1b202"},
		{ib.Adapter, "gpu1.example.org mlx5_0|gpu1.example.org mlx5_1|gpu2 mlx5_0", "gpu1 mlx5_0|gpu1 mlx5_1|gpu2 mlx5_0"},
		{ib.Adapter, "gpu1.east mlx5_0|gpu1.west mlx5_0", "gpu1.east mlx5_0|gpu1.west mlx5_0"},
		{
			ib.Adapter, "cluster-north-gpu-017 mlx5_0|cluster-north-gpu-017 mlx5_1|cluster-north-gpu-018 mlx5_0",
			"…north-gpu-017 mlx5_0|…north-gpu-017 mlx5_1|…north-gpu-018 mlx5_0",
		},
	} {
		var nodes []*ib.Node
		for i, name := range strings.Split(c.names, "|") {
			nodes = append(nodes, &ib.Node{GUID: 0x2c90300a1b200 + ib.GUID(i), Type: c.nodeType, Description: name})
		}
		labels := labelsOf(nodes)
		for i, want := range strings.Split(c.wants, "|") {
			Equal(t, "the label of "+nodes[i].Description, labels[nodes[i]], want)
		}
	}
}

func TestLabelsAreShortAndDistinct(t *testing.T) {
	words := rapid.SampledFrom([]string{"leaf", "-", " ", ".", "1", "17", "MF0;", ":", "…", " · ", "000001", "\xff", strings.Repeat("é", 25)})
	guids := rapid.Custom(func(t *rapid.T) ib.GUID { return 1<<rapid.IntRange(0, 63).Draw(t, "bit") | 1 })
	rapid.Check(t, func(t *rapid.T) {
		var nodes []*ib.Node
		for _, guid := range rapid.SliceOfDistinct(guids, rapid.ID).Draw(t, "GUIDs") {
			name := strings.Join(rapid.SliceOfN(words, 0, 8).Draw(t, "name"), "")
			nodes = append(nodes, &ib.Node{GUID: guid, Type: rapid.SampledFrom([]ib.NodeType{ib.Switch, ib.Adapter}).Draw(t, "type"), Description: name})
		}
		var seen []string
		for _, label := range labelsOf(nodes) {
			if label == "" || utf8.RuneCountInString(label) > maxLabel || slices.Contains(seen, label) {
				t.Fatalf("%q after %q", label, seen)
			}
			seen = append(seen, label)
		}
	})
}
