package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

func TestHostsAndManagedSwitchesGoByTheirNames(t *testing.T) {
	sim := simulate(t, strings.ReplaceAll(ibsim.Rails(2, 2, 2).String(), `"leaf1-0"`, `"MF0;leaf1-0:MQM9701/U1"`))
	NoError(t, sim.Manager(Context(t), "-o").Run())

	Equal(t, "lines of counters", strings.Count(onFabric(t, "counters gpu003.example.org", 0, "gpu003 mlx5_0[1]", "gpu003 mlx5_1[1]"), "\n"), 2)
	onFabric(t, "counters leaf1-0/2", 0, "MF0;leaf1-0:MQM9701/U1[2]")
	onFabric(t, "trace gpu001 gpu003", 0, "gpu001 mlx5_0[1] to gpu003 mlx5_0[1]:\n 1 ", "leaf1-1[1] -> gpu003 mlx5_1[1]")

	var goals []string
	for routes := json.NewDecoder(strings.NewReader(onFabric(t, "trace gpu001 gpu003 --json", 0))); routes.More(); {
		var hops []struct{ To struct{ Description string } }
		NoError(t, routes.Decode(&hops))
		goals = append(goals, hops[len(hops)-1].To.Description)
	}
	Equal(t, "the ends of the routes", strings.Join(goals, ", "), "gpu003 mlx5_0, gpu003 mlx5_1")

	// No manager is left to repair the route of the first rail.
	NoError(t, sim.Tell(Context(t), `Unlink "leaf0-0"[2]`, `Link "leaf0-0"[11] "gpu002 mlx5_0"[1]`))
	onFabric(t, "trace gpu001 gpu002", 1, "gpu001 mlx5_0[1] to gpu002 mlx5_0[1]: ", "-> gpu002 mlx5_1[1]")
}
