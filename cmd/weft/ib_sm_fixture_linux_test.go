package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weft/weft/internal/subnet/ibsim"
	. "github.com/weft/weft/internal/testenv"
)

// A fabric is a simulated one for a subnet manager. The tools sit on its first host.
type fabric struct {
	*testing.T
	sim  *ibsim.Simulator
	plan *ibsim.Plan
}

func newFabric(t *testing.T, plan *ibsim.Plan, options ...string) fabric {
	return fabric{t, simulate(t, plan.String(), options...), plan}
}

func (f fabric) tell(commands ...string) { NoError(f, f.sim.Tell(Context(f), commands...)) }

// tool runs one of infiniband-diags, and checks that it says all these things.
func (f fabric) tool(line string, says ...string) string {
	f.Helper()
	out, err := f.sim.Tool(Context(f), strings.Fields(line)...).CombinedOutput()
	for _, part := range says {
		if !strings.Contains(string(out), part) {
			f.Fatalf("%s: %v, and no %q in\n%s", line, err, part, out)
		}
	}
	return string(out)
}

// sm runs the manager to its end, with the LID file "lids".
func (f fabric) sm(args string, status int, says ...string) {
	f.Helper()
	onFabric(f.T, "sm --lid-file lids "+args, status, says...)
}

func (f fabric) readBack() *ibsim.Readback { return Must(f.sim.ReadBack(Context(f))) }
func (f fabric) lids() string              { return fmt.Sprint(f.readBack().LIDs()) }
func (f fabric) activeLinks() int          { return strings.Count(f.tool("iblinkinfo -l"), "Active/") / 2 }

// state returns all that a manager would change.
func (f fabric) state() string {
	return regexp.MustCompile(`ibwarn.*`).ReplaceAllString(f.tool("dump_fts -n")+f.tool("iblinkinfo -l"), "")
}

// unchanged checks that do leaves the fabric as it was.
func (f fabric) unchanged(do func()) {
	f.Helper()
	before := f.state()
	do()
	Equal(f, "the fabric", f.state(), before)
}

// works checks that all of the plan's links but so many are active, and has ibdmchk judge the tables.
func (f fabric) works(linksGone int) {
	f.Helper()
	Equal(f, "active links", f.activeLinks(), f.plan.Links-linksGone)
	NoError(f, f.readBack().Judge(Context(f)))
}

// A resident is a manager that stays.
type resident struct {
	fabric
	*Process
	log, metrics string
	heard        int // of the log
}

// start starts one on a host.
func (f fabric) start(host, args string) *resident {
	cmd := Command(f, "weft", strings.Fields("ib sm --sim --metrics 127.0.0.1:0 --lid-file lids."+host+" "+args)...)
	log := Must(os.CreateTemp(".", "log"))
	cmd.Env, cmd.Stderr = append(cmd.Env, "SIM_HOST="+host), log
	r := &resident{fabric: f, Process: Run(f, cmd), log: log.Name()}
	NoError(f, log.Close())
	f.Cleanup(func() {
		if text := r.said(); f.Failed() || strings.Contains(text, "DATA RACE") {
			f.Errorf("the manager on %s has said:\n%s", host, text)
		}
	})
	r.metrics = strings.TrimPrefix(r.Line(), "metrics at ")
	return r
}

func (r *resident) said() string { return string(Must(os.ReadFile(r.log))) }

// await waits for a match in the log behind the last one, and returns its groups.
func (r *resident) await(pattern string) (match []string) {
	r.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(r.T, "the manager says "+pattern, func() bool {
		rest := r.said()[r.heard:]
		if match = re.FindStringSubmatch(rest); match != nil {
			r.heard += re.FindStringIndex(rest)[1]
		}
		return match != nil
	})
	return match
}

func (r *resident) awaitSweep(switches, hosts int) {
	r.Helper()
	r.await(fmt.Sprintf(`is up" after=sweep switches=%d hosts=%d `, switches, hosts))
}

// metric returns one value of a page that passes promlint.
func (r *resident) metric(name string) float64 {
	r.Helper()
	defer http.DefaultClient.CloseIdleConnections()
	response := Must(http.Get(r.metrics))
	defer func() { _ = response.Body.Close() }()
	page := string(Must(io.ReadAll(response.Body)))
	Equal(r.T, "promlint's problems", fmt.Sprint(Must(promlint.New(strings.NewReader(page)).Lint())), "[]")
	_, rest, found := strings.Cut(page, "\nweft_ib_sm_"+name+" ")
	if !found {
		return 0
	}
	return Must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func (r *resident) terminate() {
	r.Helper()
	NoError(r.T, syscall.Kill(r.PID(), syscall.SIGTERM))
	r.Wait()
	r.await("the tables stay in place")
}

// openSM starts that manager on a host, with these lines as its configuration.
func (f fabric) openSM(host string, lines ...string) *Process {
	save(f.T, "opensm.conf", strings.Join(append(lines, "sminfo_polling_timeout 200", "polling_retry_number 3", ""), "\n"))
	cmd := f.sim.Manager(f.Context(), "-F", "opensm.conf")
	cmd.Env = append(cmd.Env, "SIM_HOST="+host)
	return Run(f, cmd)
}

// dieBehindTheBackOf kills the master between two polls of OpenSM. That leaves timeouts to the kernel, so on the simulator
// it would wait for ever for a poll that the master has taken with it.
func (r *resident) dieBehindTheBackOf(openSM *Process) {
	openSM.Stop()
	r.tool("sminfo", "MASTER")
	r.Kill()
	r.tool("sminfo -t 20") // by which the simulator notices
	openSM.Continue()
}

// awaitState waits until sminfo says that the manager on a host is in a state, such as MASTER.
func (f fabric) awaitState(host, state string) {
	f.Helper()
	Eventually(f, host+" is "+state, func() bool {
		lid := f.readBack().LIDs()[host]
		return lid != 0 && strings.Contains(f.tool(fmt.Sprint("sminfo ", lid)), "SMINFO_"+state)
	})
}

// awaitMaster also waits until that one answers as the administrator, with all links active.
func (f fabric) awaitMaster(host string) {
	f.Helper()
	f.awaitState(host, "MASTER")
	Eventually(f, host+" manages the fabric", func() bool {
		lid := f.readBack().LIDs()[host]
		return strings.Contains(f.tool("sminfo"), fmt.Sprintf("sm lid %d ", lid)) &&
			strings.Contains(f.tool("saquery -c"), "Capability mask") && f.activeLinks() == f.plan.Links
	})
}
