package mad

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhichPortIsTaken(t *testing.T) {
	class := fstest.MapFS{}
	for i, p := range [][3]string{
		{"mlx5_0", "4: ACTIVE", "Ethernet"}, {"mlx5_1", "1: DOWN", "InfiniBand"}, {"mlx5_2", "2: INIT", "InfiniBand"}, {"mlx5_3", "4: ACTIVE", "InfiniBand"},
	} {
		for name, text := range map[string]string{
			fmt.Sprintf("infiniband_mad/umad%d/ibdev", i): p[0], fmt.Sprintf("infiniband_mad/umad%d/port", i): "1",
			"infiniband/" + p[0] + "/ports/1/state": p[1], "infiniband/" + p[0] + "/ports/1/link_layer": p[2],
		} {
			class[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	for cfg, want := range map[KernelConfig]string{
		{}:                          "umad3 [port 1 of mlx5_0 is Ethernet port 1 of mlx5_1 is down]",
		{Device: "mlx5_2"}:          "umad2 []",
		{Device: "mlx5_0", Port: 1}: "umad0 []",
		{Device: "mlx5_1"}:          "no InfiniBand port has a link: port 1 of mlx5_1 is down",
		{Port: 2}:                   "no such port, only port 1 of mlx5_0, ",
	} {
		chosen, skipped, err := cfg.choose(listLocalPorts(class))
		if got := fmt.Sprint(chosen.file, " ", skipped, err); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q", cfg, got, want)
		}
	}
	if _, _, err := new(KernelConfig).choose(nil); err == nil || !strings.Contains(err.Error(), "modprobe ib_umad") {
		t.Errorf("with no device: %v", err)
	}
}
