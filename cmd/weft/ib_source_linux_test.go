package main

import (
	"os"
	"strings"
	"testing"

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
	offline(t, report, "check --from - --expect good.net", 0, "note: the file cannot show", "No findings in 11 nodes, 13 cables (13 expected)")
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
