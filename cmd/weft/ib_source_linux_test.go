package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// offline is onFabric without a fabric. input is the command's standard input.
func offline(t *testing.T, input, args string, status int, says ...string) string {
	t.Helper()
	cmd := Command(t, "weft", strings.Fields("ib "+args)...)
	var out strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &out
	_ = cmd.Run() // the status tells
	for _, part := range append(says, "") {
		if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(out.String(), part) {
			t.Fatalf("%s: got status %d, want %d and %q in\n%s", args, got, status, part, &out)
		}
	}
	return out.String()
}

func TestCheckReadsWhatIbnetdiscoverLeaves(t *testing.T) {
	plan := string(Must(os.ReadFile("../../examples/fabric.net")))
	sim := simulate(t, plan)
	ibnetdiscover := func(options ...string) string {
		return string(Must(sim.Tool(Context(t), append([]string{"ibnetdiscover"}, options...)...).CombinedOutput()))
	}
	good, report := ibnetdiscover("-s", "-f", "-g"), ibnetdiscover("-p")
	save(t, "good.net", good)
	save(t, "plan.net", plan)
	save(t, "names", `0x10000a "the filer"`)
	onFabric(t, "check --expect plan.net --node-name-map names", 1, "2 findings", "no_master", "degraded_link")
	offline(t, report, "check --from - --expect good.net", 0, "note: file_limits: the file cannot show", "No findings in 11 nodes, 13 cables (13 expected)")
	offline(t, "", "check --from good.net --since good.net", 3, "no counters")
	offline(t, "", "check --from good.net --sim", 2, "from")
	offline(t, "", "check --from names", 3, "names:1: ", "ibnetdiscover -p")

	slow := strings.ReplaceAll(report, "4x HDR", "4x EDR")
	save(t, "known", offline(t, slow, "check --from - --expect plan.net --node-name-map names", 1, "slower_link", "the filer[2]", "12 findings"))
	offline(t, slow, "check --from - --expect plan.net --accept known", 0, "accepted: slower_link", "12 accepted")

	NoError(t, sim.Tell(Context(t), `Error "node4" 100`))
	save(t, "partial.net", ibnetdiscover("-s"))
	offline(t, ibnetdiscover("-p"), "check --from - --expect good.net", 3, "not checked: leaf-2[2]: ibnetdiscover could not read")
	offline(t, "", "check --from good.net --expect partial.net --json", 0, `"kind": "incomplete_baseline"`)
}

func TestAFileIsDrawnConvertedAndChecked(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := ibsim.Rails(2, 4, 8).WithHostsOn(3, "spine0").WithAggregationNodes().String()
	save(t, "plan.net", plan)
	offline(t, "", "discover --from plan.net", 0, "67 adapters, 12 switches, 12 aggregation nodes", "Tier 2: 4 switches", "no GUID")
	offline(t, plan, "discover --from - --format dot", 0, `label="leaf1-3`)
	offline(t, plan, "discover --from - --format slurm", 0, "Nodes=gpu[001-008]\n", "Nodes=gpu[009-016]\n", "Nodes=H[64-66]\n")
	for _, format := range []string{"json", "net"} {
		save(t, "converted", offline(t, plan, "discover --from - --format "+format, 0))
		if out := offline(t, "", "discover --from converted", 0, "67 adapters"); strings.Contains(out, "subnet manager") {
			t.Errorf("a file without managers says:\n%s", out)
		}
		offline(t, "", "check --from converted --expect plan.net", 0, "No findings")
	}
	offline(t, plan, "discover --from - --counters", 1, "--counters: the file has none")
	offline(t, plan, "discover --from - --expect plan.net", 2, "--expect is for --format html")
	offline(t, "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,7 Attr 0x11:0) bad status 110; Connection timed out\n"+plan,
		"discover --from -", 0, "67 adapters", "the saved walk was incomplete")

	save(t, "roots", "leaf0-0\nspine9\n")
	offline(t, "", "discover --from plan.net --roots roots", 0, `--roots: the fabric has no switch "spine9"`, "Tier 3: 1 switch\n  leaf0-0 ")
}

func TestIrregularCablingIsNotedOrFoundAndDrawn(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := ibsim.Rails(2, 4, 8).String()
	save(t, "plan.net", plan)
	offline(t, plan, "check --from -", 0, "error counters\nNo findings")

	swapped := strings.NewReplacer("gpu003 mlx5_1", "gpu003 mlx5_2", "gpu003 mlx5_2", "gpu003 mlx5_1").Replace(plan)
	changed := regexp.MustCompile(`(?m)^.*("spine3"\[16\]|"leaf1-3"\[16\]).*\n`).ReplaceAllString(swapped, "")
	offline(t, changed, "check --from - --json", 0, `"findings": []`, `"kind": "few_uplinks"`, `"text": "leaf1-3 `, `"kind": "broken_rail"`, `"text": "gpu003`)
	save(t, "known", "missing_cable leaf1-3[16]\n")
	out := offline(t, changed, "check --from - --expect plan.net --accept known", 1, "2 findings", "moved_cable", "accepted: missing_cable")

	page := offline(t, changed, "discover --from - --format html --expect plan.net --accept known", 0)
	lines := regexp.MustCompile(`(?m)^(?:moved_cable|accepted: missing_cable|note: file_limits): (.*)$`).FindAllStringSubmatch(out, -1)
	Equal(t, "lines of the check", len(lines), 4)
	for _, line := range lines {
		if !strings.Contains(page, line[1]) {
			t.Errorf("the map lacks %q", line[1])
		}
	}
}

func TestTheMapCountsErrorsSinceASnapshot(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	onFabric(t, "sm --once --lid-file lids", 0)
	NoError(t, sim.Tell(Context(t), `PerformanceSet "L0"[1] PortCounters.SymbolErrorCounter=70`))
	save(t, "before.json", onFabric(t, "discover --json --counters", 0))
	NoError(t, sim.Tell(Context(t), `PerformanceSet "L0"[1] PortCounters.SymbolErrorCounter=77`))
	save(t, "thresholds", "SymbolErrorCounter=5\n")
	onFabric(t, "discover --format html --since before.json --thresholds thresholds", 0, "rose by 7 to 77, above the threshold of 5", "no_master")
}

func TestPKeysAreShownOnRequest(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	save(t, "partitions.conf", "Default=0x7fff: ALL=limited, SELF=full;\nblue=0x12: ALL_CAS=full;\n")
	NoError(t, sim.Manager(Context(t), "-o", "-P", "partitions.conf").Run())
	const line = "\n  H1[1] 0x0000000000100002/1: [0] 0x7fff limited, [1] 0x8012 full\n"
	onFabric(t, "discover --p-keys", 0, line)
	offline(t, onFabric(t, "discover --p-keys --json", 0, `"p_keys":["0x7fff","0x8012"]`), "discover --from - --p-keys", 0, line)
	offline(t, onFabric(t, "discover --json", 0), "discover --from - --p-keys", 1, "--p-keys: the file has none")
}
