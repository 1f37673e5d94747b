package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

var shownSwitch = regexp.MustCompile(`(?m)^SwitchName=\S+ Level=(\d+) .*?Nodes=(\S+)`)

func TestSlurmctldSeesTheFabric(t *testing.T) {
	c := NewCluster(t, "munged", "slurmctld", "scontrol")
	plan := ibsim.Rails(4, 2, 8)
	attach(plan, "Hca", "login.example.org HCA-1", "spine0", 17)
	attach(plan, "Hca", "unknown HCA-1", "spine0", 18) // slurm.conf need not have every host
	attach(plan, "Hca", "hostile", "spine1", 17)
	padded := []string{"n9", "n09", "n10", "n010", "n011", "7"}
	plan.Cable(plan.Add("Switch", "store", 8), 8, "spine2", 17, "4xHDR")
	for i, name := range padded {
		attach(plan, "Hca", name+" mlx5_0", "store", i+1)
	}
	text, _ := write(load(plan, map[string]string{
		"leaf0-0": "a\nSwitchName=b Nodes=login \\", "leaf0-1": "z\r\x00\xff\\", "leaf1-0": "a[1-2],#=\"", "leaf2-0": strings.Repeat("a", 64),
		"leaf3-0": "a" + strings.Repeat("9", 30), "hostile": "x=y\nInclude missing", "store": "0123",
	}))
	Harmless(t, text)

	all := append([]string{"login"}, padded...)
	want := []string{level("0", []string{"login", "unknown"}), level("0", padded)}
	for unit := range 4 {
		var hosts []string
		for i := range 8 {
			hosts = append(hosts, fmt.Sprintf("gpu%03d", unit*8+i+1))
		}
		all, want = append(all, hosts...), append(want, level("0", hosts))
	}
	want = append(want, level("1", all))

	conf := "TopologyPlugin=topology/tree\n"
	for i, name := range all {
		conf += fmt.Sprintf("NodeName=%s NodeAddr=127.0.0.1 Port=%d State=DOWN\n", name, 7000+i)
	}
	c.StartSlurmController(conf, text)
	var got []string
	for _, m := range shownSwitch.FindAllStringSubmatch(Must(c.Output("scontrol", "show", "topology")), -1) {
		got = append(got, level(m[1], strings.Fields(Must(c.Output("scontrol", "show", "hostnames", m[2])))))
	}
	slices.Sort(got)
	slices.Sort(want)
	Equal(t, "Slurm's switches", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func level(number string, hosts []string) string {
	return fmt.Sprint("level ", number, slices.Sorted(slices.Values(hosts)))
}
