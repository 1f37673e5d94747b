package naming_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	. "github.com/weft/weft/internal/testenv"
)

func TestShortNames(t *testing.T) {
	for description, want := range map[string]string{
		"MF0;leaf-3:MQM9701/U1":             "leaf-3",
		"MF0;leaf-3:Q3400_RA/U2":            "leaf-3/U2",
		"MF0;core:MCS8500/L05/U1":           "core/L05/U1",
		"MF0;leaf-3":                        "leaf-3",
		"Voltaire 4036 # rack7":             "rack7",
		"SUN DCS 36P QDR sw-ib2 192.0.2.7":  "sw-ib2",
		"SUN IB QDR GW switch gw1 10.0.0.1": "gw1",
		" spine-2 ":                         "spine-2",
		"Quantum Mellanox Technologies":     "Quantum Mellanox Technologies",
		"":                                  "",
	} {
		Equal(t, description, naming.Short(&ib.Node{Type: ib.Switch, Description: description}), want)
	}
}

func TestAdapterNames(t *testing.T) {
	for description, want := range map[string][3]string{
		"node1 mlx5_0":                {"node1", "", "mlx5_0"},
		" node1  mlx5_10 ":            {"node1", "", "mlx5_10"},
		"node1.example.org. HCA-2":    {"node1", "example.org", "HCA-2"},
		"node1 ibp26s0":               {"node1", "", "ibp26s0"},
		"node1":                       {"node1", "", ""},
		"node1 left card":             {"node1", "", "left card"},
		"db01 S 192.0.2.7 HCA-1":      {"db01", "", "HCA-1"},
		"sun mlx4_0":                  {"sun", "", "mlx4_0"},
		"mt4 HCA-1":                   {"mt4", "", "HCA-1"},
		"localhost-2 mlx5_bond_0":     {"localhost-2", "", "mlx5_bond_0"},
		"localhost.localdomain HCA-1": {}, "localhost mlx5_0": {}, "(none) HCA-1": {}, " HCA-1": {}, "mlx5_0": {}, "": {},
		"192.0.2.7 HCA-1": {}, "node[1] mlx5_0": {}, "-node mlx5_0": {}, "node1.a/2": {},
		"MT4129 ConnectX7   Mellanox Technologies":   {},
		"MT41692 BlueField3 Mellanox Technologies":   {},
		"ConnectX Mellanox Technologies":             {},
		"Mellanox Technologies Aggregation Node":     {},
		"QLogic Infiniband HCA":                      {},
		"SUN IB QDR GW switch gw1 10.0.0.1 Bridge 0": {},
		"MF0;gw1:SX6036G/GW":                         {},
	} {
		got := naming.Of(&ib.Node{Type: ib.Adapter, Description: description})
		Equal(t, description, [3]string{got.Host, got.Domain, got.Adapter}, want)
	}
	Equal(t, "a switch's host", naming.Host(&ib.Node{Type: ib.Switch, Description: "leaf 3"}), "")
}

func TestNamesAreOrderedAsPeopleCount(t *testing.T) {
	const want = "a mlx5_2 mlx5_10 n9 n09 n10 n10a"
	names := strings.Fields(want)
	slices.Reverse(names)
	slices.SortFunc(names, naming.Compare)
	Equal(t, "the order", strings.Join(names, " "), want)
}
