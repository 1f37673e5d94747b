package slurm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/ibsim"
	"github.com/weft/weft/internal/subnet/topology"
	. "github.com/weft/weft/internal/testenv"
)

// load reads a plan, and replaces some descriptions.
func load(plan *ibsim.Plan, descriptions map[string]string) *ib.Fabric {
	f := Must(topology.Read("plan", strings.NewReader(plan.String())))
	for _, n := range f.Nodes {
		if description, ok := descriptions[n.Description]; ok {
			n.Description = description
		}
	}
	return f
}

func write(f *ib.Fabric) (text string, warnings []string) {
	var out strings.Builder
	warnings = Must(Write(&out, fattree.StructureOf(f)))
	return out.String(), warnings
}

// settings returns the lines that are no comments, without "SwitchName=".
func settings(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if line != "" && line[0] != '#' {
			lines = append(lines, strings.TrimPrefix(line, "SwitchName="))
		}
	}
	return lines
}

func attach(p *ibsim.Plan, kind, name, to string, port int) {
	p.Cable(p.Add(kind, name, 1), 1, to, port, "4xHDR")
}

func TestTrees(t *testing.T) {
	const units = "leaf0-0 Nodes=gpu[001-008]; leaf1-0 Nodes=gpu[009-016]; "
	onSpine := ibsim.Rails(2, 4, 8)
	attach(onSpine, "Hca", "login HCA-1", "spine0", 17)
	attach(onSpine, "Hca", "gpu001 mlx5_9", "spine1", 17)
	single := new(ibsim.Plan)
	single.AddHosts(single.Add("Switch", "only", 8), 1, 3)
	apart := ibsim.Ring(2)
	apart.AddHosts(apart.Add("Switch", "far", 8), 1, 2)
	for name, c := range map[string]struct {
		plan         *ibsim.Plan
		descriptions map[string]string
		want         string
	}{
		"rails": {ibsim.Rails(2, 4, 8), nil, units + "spine0 Switches=leaf0-0,leaf1-0"},
		"cables swapped between units": {
			ibsim.Rails(2, 4, 8), map[string]string{"gpu001 mlx5_0": "gpu009 mlx5_0", "gpu009 mlx5_0": "gpu001 mlx5_0"},
			units + "spine0 Switches=leaf0-0,leaf1-0",
		},
		"hosts on spines": {onSpine, nil, units + "spine0-hosts Nodes=login; spine0 Switches=leaf0-0,leaf1-0,spine0-hosts"},
		"a leaf without named hosts": {
			ibsim.TwoLevels(4), map[string]string{"H2": "localhost HCA-1", "H3": ""},
			"L0 Nodes=H[0-1]; L2 Nodes=H[4-5]; L3 Nodes=H[6-7]; C0 Switches=L[0,2-3]",
		},
		"three tiers": {ibsim.ThreeLevels(4), nil, "L0_0 Nodes=H[0-1]; L0_1 Nodes=H[2-3]; L1_0 Nodes=H[4-5]; L1_1 Nodes=H[6-7]; " +
			"L2_0 Nodes=H[8-9]; L2_1 Nodes=H[10-11]; L3_0 Nodes=H[12-13]; L3_1 Nodes=H[14-15]; A0_0 Switches=L0_[0-1]; " +
			"A1_0 Switches=L1_[0-1]; A2_0 Switches=L2_[0-1]; A3_0 Switches=L3_[0-1]; C0 Switches=A0_0,A1_0,A2_0,A3_0"},
		"a ring":            {ibsim.Ring(3), nil, "S0 Nodes=H[0-1]; S1 Nodes=H[2-3]; S2 Nodes=H[4-5]; fabric Switches=S[0-2]"},
		"one switch":        {single, nil, "only Nodes=H[0-2]"},
		"unconnected parts": {apart, nil, "S0 Nodes=H[0-1]; S1 Nodes=H[2-3]; far Nodes=H[4-5]; fabric Switches=S[0-1]"},
		"names that clash": {
			ibsim.Ring(3), map[string]string{"S0": "MF0;fabric:MQM8700/U1", "S1": "a b", "S2": "a,b"},
			"switch-ffffff0000000008 Nodes=H[2-3]; switch-ffffff0000000009 Nodes=H[4-5]; fabric Nodes=H[0-1]; " +
				"fabric-2 Switches=fabric,switch-ffffff[0000000008-0000000009]",
		},
	} {
		text, _ := write(load(c.plan, c.descriptions))
		Equal(t, name, strings.Join(settings(text), "; "), c.want)
	}
}

func TestAnyFabricGivesOneTreeWithEachHostOnce(t *testing.T) {
	for seed := range uint64(20) {
		plan := ibsim.Random(rand.New(rand.NewPCG(seed, 0)), 12)
		s := fattree.StructureOf(load(plan, nil))
		hosts, _ := findHosts(s)
		entries, roots := buildTree(s, hosts)
		names := roots
		for _, e := range entries {
			names = append(names, e.children...)
		}
		slices.Sort(names)
		Equal(t, "roots", len(roots), 1)
		Equal(t, "children", len(names), plan.Hosts+len(entries))
		Equal(t, "different children", len(slices.Compact(names)), plan.Hosts+len(entries))
	}
}

func TestWhatIsLeftOutIsReported(t *testing.T) {
	plan := ibsim.Ring(2)
	plan.AddHosts(plan.Add("Switch", "far", 8), 1, 2)
	attach(plan, "Hca", "Mellanox Technologies Aggregation Node", "far", 3)
	attach(plan, "Rt", "gateway", "far", 4)
	attach(plan, "Hca", "left", plan.Add("Hca", "right", 1), 1)
	text, warnings := write(load(plan, map[string]string{"H0": "MT4123 ConnectX6 Mellanox Technologies", "H1": "n mlx5_0", "H2": "n mlx5_0"}))
	want := []string{"no host's name: 1", "no cable to a switch: 2", "routers left out: 1", "wrong switch: 1", "span them: 2"}
	Equal(t, "warnings", len(warnings), len(want))
	for i, warning := range warnings {
		if !strings.HasSuffix(warning, want[i]) || !strings.Contains(text, "\n# "+warning+"\n#   ") {
			t.Errorf("the warning %q should end in %q, and be in\n%s", warning, want[i], text)
		}
	}

	pair := new(ibsim.Plan)
	attach(pair, "Hca", "left", pair.Add("Hca", "right", 1), 1)
	var out strings.Builder
	_, err := Write(&out, fattree.StructureOf(load(pair, nil)))
	ErrorSays(t, err, "cabled to a switch")
	Equal(t, "the output", out.String(), "")
}

func TestHostlistsKeepPadding(t *testing.T) {
	for names, want := range map[string]string{
		"gpu002 gpu001 gpu004 login":       "gpu[001-002,004],login",
		"n8 n9 n10 n11":                    "n[8-11]",
		"n9 n09 n10 n010":                  "n[9,09-10,010]",
		"n099 n100 n0101":                  "n[099-100,0101]",
		"r1n1 r1n2 r2n1 7 8":               "7,8,r1n[1-2],r2n1",
		fmt.Sprintf("n%020d n%020d", 1, 2): fmt.Sprintf("n%020d,n%020d", 1, 2),
	} {
		Equal(t, names, hostlist(strings.Fields(names)), want)
	}
}
