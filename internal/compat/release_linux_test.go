package compat

import (
	"flag"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

// A route is a way for two peers on this host to connect.
type route struct {
	name      string
	listen    string // the address to listen on
	transport string // what the connections must use
	secret    string
}

const secret = "known to both versions of the peer"

var routes = []route{
	{name: "shm", listen: "shm://", transport: "shm"},
	{name: "tcp", listen: "tcp://127.0.0.1:0", transport: "tcp"},
	{name: "tcp to shm with a secret", listen: "127.0.0.1:0", transport: "shm", secret: secret},
}

// scenarios are the names that the peer program takes.
var scenarios = []string{"messages", "memory", "vectors", "streams", "queues", "later calls"}

func TestTheWorkingTreeTalksToTheFirstRelease(t *testing.T) {
	if testing.Short() {
		t.Skip("this test compiles two programs, which -short leaves out")
	}
	if Repeated() {
		t.Skip("this test runs programs that it compiles itself, so the ordinary run covers it")
	}
	needHistory(t)
	exchangeAll(t, buildRelease(t), buildWorkingTree(t), routes...)
}

// The programs are built outside the guest, where compiling would take many minutes.
var (
	releasePath = flag.String("release", "", "in the guest, the peer program of the first release")
	todayPath   = flag.String("today", "", "in the guest, the peer program of the working tree")
)

func TestTheWorkingTreeTalksToTheFirstReleaseOverRDMA(t *testing.T) {
	if InGuest() {
		overRDMA := route{name: "rdma", listen: "rdma://" + RDMAHost() + ":0", transport: "rdma", secret: secret}
		exchangeAll(t, program{*releasePath, releaseVersion}, program{*todayPath, laterVersion}, overRDMA)
		return
	}
	NeedGuest(t)
	needHistory(t)
	RunInGuest(t, 5*time.Minute, "-test.run=^"+t.Name()+"$", "-release="+buildRelease(t).path, "-today="+buildWorkingTree(t).path)
}

// exchangeAll runs every scenario over the routes, with each program in each role.
func exchangeAll(t *testing.T, release, today program, routes ...route) {
	for _, scenario := range scenarios {
		for _, r := range routes {
			name := scenario + "/" + r.name
			t.Run(name+"/release listens", func(t *testing.T) { exchange(t, scenario, r, release, today) })
			t.Run(name+"/release dials", func(t *testing.T) { exchange(t, scenario, r, today, release) })
		}
	}
}

// exchange runs a scenario between two programs. They check the traffic themselves.
func exchange(t *testing.T, scenario string, r route, listens, dials program) {
	listener := listens.start(t, scenario, r)
	addr := listener.Line()
	if addr == "" {
		t.Fatal("the listener ended before it gave its address")
	}
	dialler := dials.start(t, scenario, r, "-dial", addr)
	dialler.Expect("done")
	listener.Expect("done")
	for _, p := range []*Process{dialler, listener} {
		p.Tell("exit")
		p.Wait()
	}
}

// start runs the program, and checks which library it was linked with.
func (p program) start(t *testing.T, scenario string, r route, flags ...string) *Process {
	t.Helper()
	args := []string{"-scenario", scenario, "-listen", r.listen, "-transport", r.transport, "-secret", r.secret}
	cmd := exec.CommandContext(t.Context(), p.path, append(args, flags...)...)
	cmd.Env = append(os.Environ(), "WEFT_TRANSPORTS=")
	cmd.Stderr = t.Output()
	process := Run(t, cmd)
	process.Expect(p.version)
	return process
}
