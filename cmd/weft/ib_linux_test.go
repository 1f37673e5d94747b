package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// simulate starts a simulator for the commands of this test, which then runs in an empty directory.
func simulate(t *testing.T, fabric string, options ...string) *ibsim.Simulator {
	Need(t, ibsim.Missing() == "", ibsim.Missing())
	t.Chdir(t.TempDir())
	sim := Must(ibsim.Start(t.Context(), ".", fabric, options...))
	t.Cleanup(sim.Stop)
	t.Setenv("IBSIM_SOCKNAME", sim.Socket)
	return sim
}

// manage has OpenSM run until the test ends, and waits until the fabric is up.
func manage(t *testing.T, sim *ibsim.Simulator) {
	manager := sim.Manager(t.Context())
	NoError(t, manager.Start())
	t.Cleanup(func() { _, _ = manager.Process.Kill(), manager.Wait() })
	awaitManager(t)
}

func awaitManager(t *testing.T) {
	Eventually(t, "the subnet manager is done", func() bool {
		out, _, _ := command(t, "ib", "check", "--sim")
		return !strings.Contains(out, "no_master") && !strings.Contains(out, "inactive_link") && !strings.Contains(out, "not checked")
	})
}

// onFabric runs a command, checks its status and that it says all these things, and returns its output.
func onFabric(t *testing.T, args string, status int, says ...string) string {
	t.Helper()
	stdout, stderr, got := command(t, strings.Fields("ib "+args+" --sim")...)
	for _, part := range append(says, "") {
		if got != status || !strings.Contains(stdout+stderr, part) {
			t.Fatalf("%s: got status %d, want %d and %q in\n%s%s", args, got, status, part, stdout, stderr)
		}
	}
	return stdout
}

func save(t *testing.T, name, content string) { NoError(t, os.WriteFile(name, []byte(content), 0o600)) }

func TestTheManualsFabric(t *testing.T) {
	sim := simulate(t, string(Must(os.ReadFile("../../examples/fabric.net"))))
	onFabric(t, "discover", 0, "6 adapters, 5 switches, 13 links", "No subnet manager")
	onFabric(t, "check", 1, "no_master")
	onFabric(t, "counters", 1, "is a subnet manager running?")
	onFabric(t, "trace node1 node5", 1, "no LID")
	manage(t, sim)
	onFabric(t, "check", 1, "leaf-3[8] to spine-2[3] runs at 1x", "1 finding")
	onFabric(t, "trace node1 storage/2", 0, "node1[1] -> leaf-1[1]", "-> storage[2]")
	onFabric(t, "trace node1[1] storage[2]", 0, "-> storage[2]")
	onFabric(t, "counters storage[3]", 1, `no port 3 of "storage"`)
	onFabric(t, "discover --json", 0, `"local":{"guid":`)
	onFabric(t, "discover --json --format dot", 2)
	onFabric(t, "trace node1 nobody", 1, `no LID, GUID or description "nobody"`)
	onFabric(t, "discover --format dot", 0, "leaf-3")
	onFabric(t, "discover --format html", 0, "runs at 1x")
	save(t, "names", "# the storage\r\n0x000000000010000A \"the filer\"\r\n")
	onFabric(t, "counters the/2 --node-name-map names", 0, "the filer[2]", "PortXmitWait=0")
	onFabric(t, "discover --format xml", 2, `"dot" "html"`)
	onFabric(t, "discover --window 0", 2, "--window")
	onFabric(t, "discover --time-limit 1ns", 1, "--time-limit")
}

func TestCheckFindsWhatHasChanged(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	tell := func(commands ...string) { NoError(t, sim.Tell(Context(t), commands...)) }
	manage(t, sim)
	onFabric(t, "counters --reset", 0) // bringing a fabric up drops a few packets
	save(t, "theirs.net", string(Must(sim.Tool(Context(t), "ibnetdiscover").Output())))
	tell(`PerformanceSet "L1"[3] PortCounters.SymbolErrorCounter=77`)
	save(t, "ours.json", onFabric(t, "discover --format json --counters", 0))
	save(t, "lenient", "SymbolErrorCounter=77\n")
	onFabric(t, "check", 1, "port_errors", "L1[3]", "77")
	onFabric(t, "check --thresholds lenient --expect theirs.net", 0)
	onFabric(t, "check --since ours.json --expect ours.json", 0)
	tell(`PerformanceSet "L1"[3] PortCounters.SymbolErrorCounter=65535`)
	onFabric(t, "check --since ours.json --json", 1, `"port_errors"`)
	onFabric(t, "counters L1/3", 0, "SymbolErrorCounter=65535(saturated)")
	onFabric(t, "counters L1/3 --reset --json", 0, `"saturated":["SymbolErrorCounter"]`)
	onFabric(t, "check", 0)

	tell(`Error "H5" 100 18`)
	onFabric(t, "check", 3, "not checked", "H5")
	tell(`Error "H5" 100`)
	onFabric(t, "discover", 1, "7 adapters", "no reply")
	tell(`Error "H5" 0`, `Unlink "L2"[3]`, `Unlink "L3"[1]`, `Unlink "L3"[2]`, `Link "L3"[2] "H6"[1]`)
	for _, file := range []string{"ours.json", "theirs.net"} {
		onFabric(t, "check --expect "+file, 1, "missing_cable", "moved_cable", "missing_node")
	}
	save(t, "broken", "\n\nSwitch x\n")
	onFabric(t, "check --expect broken", 3, "broken:3")
	sim.Stop()
	onFabric(t, "check", 3, "not running")
}

func TestWhatIsOutOfSightIsSaidToBe(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	tell := func(commands ...string) { NoError(t, sim.Tell(Context(t), commands...)) }
	manage(t, sim)
	save(t, "good.json", onFabric(t, "discover --json", 0))
	t.Setenv("SIM_HOST", "H7")
	tell(`Error "H0" 100`) // the manager's
	onFabric(t, "counters --reset", 1, "L0[1]", "not all of the fabric")
	if out := onFabric(t, "check", 3, "not checked: the master"); strings.Contains(out, "no_master") {
		t.Error(out)
	}
	onFabric(t, "trace H7 H1", 0, "-> H1[1]", "weft: L0[1]", "no reply")
	onFabric(t, "trace H7 H0", 1, "weft: L0[1]", "no reply")
	onFabric(t, "counters H1", 0, "H1[1]", "weft: L0[1]", "no reply")
	onFabric(t, "counters H0", 1, "weft: L0[1]", "no reply")
	tell(`Error "H0" 0`, `Error "H2" 100 18`)
	onFabric(t, "counters H1 H2", 1, "H1[1]", "weft: H2[1]")

	tell(`Unlink "H7"[1]`)
	for args, status := range map[string]int{
		"check": 3, "check --expect good.json": 3, "discover": 1, "discover --counters": 1, "counters": 1, "trace H7 H1": 1,
	} {
		stdout, stderr, got := command(t, strings.Fields("ib "+args+" --sim")...)
		if out := stdout + stderr; got != status || !strings.Contains(out, "the local port has no link") || strings.Contains(out, "manager") {
			t.Errorf("%s: got status %d, want %d, and\n%s", args, got, status, out)
		}
	}
}

func TestTheSimulatorLoadsWhatWasDiscovered(t *testing.T) {
	simulate(t, string(Must(os.ReadFile("../../examples/fabric.net"))))
	first := onFabric(t, "discover --format net", 0)
	simulate(t, first)
	withoutComments := func(net string) (lines []string) {
		for line := range strings.Lines(net) {
			if !strings.HasPrefix(line, "#") {
				lines = append(lines, line)
			}
		}
		return lines
	}
	Equal(t, "the second fabric", fmt.Sprint(withoutComments(onFabric(t, "discover --format net", 0, "1xHDR"))), fmt.Sprint(withoutComments(first)))
}

func TestOddDescriptionsStayTextEverywhere(t *testing.T) {
	odd := []string{"<img src=x onerror=alert(1)></script>", "\x1b[2J\a\\", "\xff\xc2\x9b2J", strings.Repeat("6", 63)}
	plan := new(ibsim.Plan)
	plan.AddHosts(plan.Add("Switch", "L0", 8), 1, 1)
	for i, description := range odd {
		plan.Cable(plan.Add("Hca", fmt.Sprint("odd", i), 1), 1, "L0", 2+i, "1xEDR")
		odd[i] = fmt.Sprintf("1 \"odd%d\"\t# \"%s\"\n", i, description)
	}
	fabric := plan.String()
	for i, line := range odd {
		fabric = strings.Replace(fabric, fmt.Sprintf("1 \"odd%d\"\n", i), line, 1)
	}
	manage(t, simulate(t, fabric))
	outputs := []string{onFabric(t, "check", 1, `\x1b[2J`), onFabric(t, "counters", 0, `\xff`), onFabric(t, "counters --json", 0), scrape(t)}
	for _, format := range fabricFormats {
		outputs = append(outputs, onFabric(t, "discover --format "+format, 0, strings.Repeat("6", 63)))
		if format == "html" && strings.Contains(outputs[len(outputs)-1], "<img") {
			t.Error("the page has markup from the fabric")
		}
	}
	for _, output := range outputs {
		if strings.ContainsAny(output, "\x1b\a\u009b") || strings.Contains(output, "\xff") {
			t.Errorf("this has raw bytes from the fabric:\n%.2000q", output)
		}
	}
	Equal(t, "the JSON is valid", json.Valid([]byte(onFabric(t, "discover --format json", 0))), true)
}

// scrape starts an exporter, and returns its first sweep.
func scrape(t *testing.T) string { return scrapeUntil(t, "\nweft_ib_sweep_success 1") }

func scrapeUntil(t *testing.T, part string) (text string) {
	url := strings.TrimPrefix(Start(t, "weft", "ib", "exporter", "--sim", "--metrics", "127.0.0.1:0").Line(), "metrics at ")
	defer http.DefaultClient.CloseIdleConnections()
	Eventually(t, "there is a sweep", func() bool {
		response := Must(http.Get(url))
		defer func() { _ = response.Body.Close() }()
		text = string(Must(io.ReadAll(response.Body)))
		return strings.Contains(text, part)
	})
	if problems := Must(promlint.New(strings.NewReader(text)).Lint()); len(problems) > 0 {
		t.Fatal(problems)
	}
	return text
}

func TestTheExporterServesItsSweep(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	manage(t, sim)
	NoError(t, sim.Tell(Context(t), `PerformanceSet "C0"[2] PortCounters.PortXmitWait=4242`))
	text := scrape(t)
	for _, want := range []string{`port="2"} 4242`, "weft_ib_master_managers 1", "weft_ib_sweep_problems 0", "weft_ib_sweep_age_seconds"} {
		Equal(t, "the metrics have "+want, strings.Contains(text, want), true)
	}
}

func TestASweepFailsWithoutRoutesButNotForOnePort(t *testing.T) {
	sim := simulate(t, ibsim.TwoLevels(4).String())
	sweepHas := func(lines ...string) {
		text := scrapeUntil(t, "\nweft_ib_sweeps_total 1\n")
		for _, line := range lines {
			Equal(t, "the metrics have "+line, strings.Contains(text, "\nweft_ib_"+line+"\n"), true)
		}
	}
	sweepHas("sweep_success 0", "sweep_failures_total 1")
	NoError(t, sim.Manager(Context(t), "-o").Run())
	NoError(t, sim.Tell(Context(t), `Error "H5" 100 18`))
	sweepHas("sweep_success 1", "sweep_problems 1")
}
