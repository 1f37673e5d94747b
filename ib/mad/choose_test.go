package mad

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

const down, initializing, active = "1: DOWN", "2: INIT", "4: ACTIVE"

// multiPlane returns the ports of an adapter with four planes.
func multiPlane(ca, smi string, guid int, state string) []mockPort {
	ports := []mockPort{{ca: ca, number: 1, state: state, guid: guid, kind: gsiOnlyPort}}
	for plane := range 4 {
		ports = append(ports, mockPort{ca: smi, number: plane + 1, state: state, guid: guid, kind: planePort})
	}
	return ports
}

// checkChoices compares the port that is opened and those that are passed over, or the error.
func checkChoices(t *testing.T, ports []mockPort, choices map[KernelConfig]string) {
	t.Helper()
	for cfg, want := range choices {
		p, err := newMockKernel(ports...).openPort(cfg)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v %q", p, p.Skipped())
			NoError(t, p.Close())
		}
		Equal(t, fmt.Sprintf("%+v", cfg), got, want)
	}
}

func TestWhichPortIsTaken(t *testing.T) {
	checkChoices(t, []mockPort{
		{ca: "mlx5_0", number: 1, state: active, kind: ethernetPort}, {ca: "mlx5_1", number: 1, state: down},
		{ca: "mlx5_2", number: 1, state: initializing}, {ca: "mlx5_3", number: 1, state: active},
	}, map[KernelConfig]string{
		{}:                          `port 1 of mlx5_3 ["port 1 of mlx5_0 is Ethernet" "port 1 of mlx5_1 is down"]`,
		{Device: "mlx5_2"}:          "port 1 of mlx5_2 []",
		{Device: "mlx5_0", Port: 1}: "port 1 of mlx5_0 []",
		{Device: "mlx5_1"}:          "mad: no InfiniBand port can be used: port 1 of mlx5_1 is down",
		{Port: 2}:                   "mad: this machine has no such port, only port 1 of mlx5_0, port 1 of mlx5_1, port 1 of mlx5_2, port 1 of mlx5_3",
	})
	_, err := newMockKernel().openPort(KernelConfig{})
	ErrorSays(t, err, "modprobe ib_umad")
}

func TestTheDevicesOfAMultiPlaneAdapterArePairedByGUID(t *testing.T) {
	const first = "port 1 of mlx5_1 with port 1 of smi0 "
	ports := slices.Concat(multiPlane("mlx5_0", "smi2", 1, down), multiPlane("mlx5_1", "smi0", 2, active), multiPlane("mlx5_2", "a_smi", 3, initializing))
	checkChoices(t, ports, map[KernelConfig]string{
		{}:                          first + `["port 1 of mlx5_0 is down"]`,
		{Device: "mlx5_1"}:          first + "[]",
		{Device: "smi0"}:            first + "[]",
		{Device: "smi0", Port: 3}:   "port 1 of mlx5_1 with port 3 of smi0 []",
		{Device: "mlx5_2"}:          "port 1 of mlx5_2 with port 1 of a_smi []",
		{Device: "smi2"}:            "mad: no InfiniBand port can be used: port 1 of mlx5_0 is down",
		{Device: "mlx5_0", Port: 1}: "port 1 of mlx5_0 with port 1 of smi2 []",
	})
}

func TestAPortWithoutSubnetManagementIsTakenOnlyByName(t *testing.T) {
	const why = "port 1 of mlx5_0 has no subnet management (a virtual function never has; a multi-plane adapter needs `rdma dev add NAME type SMI parent mlx5_0`)"
	// GUIDs of 0 make no pair.
	ports := []mockPort{{ca: "mlx5_0", number: 1, state: active, kind: gsiOnlyPort}, {ca: "mlx5_1", number: 1, state: initializing}}
	checkChoices(t, ports, map[KernelConfig]string{{}: `port 1 of mlx5_1 ["` + why + `"]`, {Device: "mlx5_0"}: "port 1 of mlx5_0 []"})
	checkChoices(t, ports[:1], map[KernelConfig]string{{}: "mad: no InfiniBand port can be used: " + why})
}

func TestNVLinksManagementPortsAreTakenOnlyByName(t *testing.T) {
	const why = " manages this machine's NVLink switches"
	ports := []mockPort{
		{ca: "mlx5_0", number: 1, state: active, guid: 1, pci: "0000:05:00.0", vpd: "\x82\x06\x00Bridge\x90"}, // only its sibling has the mark
		{ca: "mlx5_1", number: 1, state: active, guid: 2, pci: "0000:05:00.1", vpd: "\x82\x06\x00Bridge\x90VA\x18MLX:MN=MLNX:SMDL=SW_MNG\x00\x78"},
		{ca: "mlx5_2", number: 1, state: initializing, guid: 3, pci: "0000:18:00.0", vpd: "\x82\x07\x00Adapter\x78"},
	}
	checkChoices(t, ports, map[KernelConfig]string{
		{}:                 `port 1 of mlx5_2 ["port 1 of mlx5_0` + why + `" "port 1 of mlx5_1` + why + `"]`,
		{Device: "mlx5_1"}: "port 1 of mlx5_1 []",
	})
	checkChoices(t, ports[1:2], map[KernelConfig]string{{}: "mad: no InfiniBand port can be used: port 1 of mlx5_1" + why})
}
