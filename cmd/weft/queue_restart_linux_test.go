package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/atomicfile"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// A restartingHost is `weft queue serve --state`.
type restartingHost struct {
	*testing.T
	addr      string
	processes []*Process
}

func (h *restartingHost) start() {
	cmd := Command(h, "weft", "queue", "serve", "--addr", h.addr, "--state", "state")
	cmd.Stderr = nil
	p := Run(h, cmd)
	h.addr, h.processes = strings.TrimPrefix(p.Line(), "listening on "), append(h.processes, p)
}

// stop returns once the state is saved. The process may still wait a while for stopped clients to answer its goodbye.
func (h *restartingHost) stop() {
	NoError(h, syscall.Kill(h.processes[len(h.processes)-1].PID(), syscall.SIGTERM))
	Eventually(h, "the host has saved", func() bool {
		lock, err := atomicfile.Lock("state")
		return err == nil && lock.Close() == nil
	})
}

// A pipeline is a host, a producer and some workers, each in a process of its own.
type pipeline struct {
	*testing.T
	host     *restartingHost
	observer *queue.Queue
	workers  [4]*Process
	stopped  int  // the worker that is, or -1
	missing  bool // it has been stopped since before the last restart
}

// Every 50th job fails the first time. A job's line is one write, which a kill cannot cut.
const journalJob = `[ $(($0 % 50)) != 0 -o $WEFT_ITEM_DELIVERIES != 1 ] && echo "$0" >> journal`

func (p *pipeline) status() queue.Status { return Must(p.observer.Status(Context(p))) }

// awaitClients waits until all processes that can be are attached, but for so many.
func (p *pipeline) awaitClients(fewer int) {
	if p.missing {
		fewer++
	}
	Eventually(p, "the clients are attached", func() bool { return p.status().Clients == len(p.workers)+2-fewer })
}

func (p *pipeline) replaceWorker(i int) {
	p.workers[i].Kill()
	if i == p.stopped {
		p.stopped, p.missing = -1, false
	}
	p.awaitClients(1)
	p.workers[i] = startWorker(p.T, "-j 3 --arg", journalJob)
}

// stopWorker continues the one that was stopped before.
func (p *pipeline) stopWorker(i int) {
	if p.stopped >= 0 {
		p.workers[p.stopped].Continue()
	}
	p.missing = false
	p.awaitClients(0)
	p.workers[i].Stop()
	p.stopped = i
}

func runJobs(t *testing.T, jobs, restarts int) {
	t.Chdir(t.TempDir())
	p := &pipeline{T: t, host: &restartingHost{T: t, addr: "shm://"}, stopped: -1}
	p.host.start()
	t.Setenv(queueAddrVariable, p.host.addr)
	succeeds(t, "", "create q --max-items 50 --max-hold 300ms")
	domain := Must(weft.Open(nil))
	defer func() { NoError(t, domain.Close()) }()
	p.observer = Must(Must(queue.Dial(Context(t), domain, p.host.addr, &queue.ClientConfig{Reconnect: Patience})).Attach(Context(t), "q"))
	put := weftCommand(t, "queue put q --reconnect 1m")
	put.Stderr = nil
	producer := Run(t, put)
	for i := range p.workers {
		p.workers[i] = startWorker(t, "-j 3 --arg", journalJob)
	}

	const stepsPerRestart = 5
	random, steps := rand.New(rand.NewPCG(1, 2)), restarts*stepsPerRestart
	for step := range steps {
		p.awaitClients(0)
		first, n := step*jobs/steps, jobs/steps
		for job := range n {
			producer.Tell(strconv.Itoa(first + job))
		}
		Eventually(t, "some of these jobs are done", func() bool { return int(p.status().Acks) >= first+n/4 })
		switch i := random.IntN(len(p.workers)); {
		case step%stepsPerRestart == stepsPerRestart-1:
			p.host.stop()
			p.host.start()
			p.missing = p.stopped >= 0
		case random.IntN(2) == 0:
			p.replaceWorker(i)
		default:
			p.stopWorker(i)
		}
	}
	Eventually(t, "all jobs are put", func() bool { return int(p.status().Puts) >= jobs })
	p.finish(jobs)
}

// finish lets the others end the queue before the stopped worker continues.
func (p *pipeline) finish(jobs int) {
	NoError(p, p.observer.CloseWrite(Context(p)))
	for i, worker := range p.workers {
		if i != p.stopped {
			worker.Wait()
		}
	}
	checkJournal(p.T, jobs, p.status())
	if p.stopped >= 0 {
		p.workers[p.stopped].Continue()
		p.workers[p.stopped].Wait()
	}
	p.host.stop()
	for _, host := range p.host.processes {
		host.Wait()
	}
}

func checkJournal(t *testing.T, jobs int, s queue.Status) {
	times, lines := make([]int, jobs), strings.Fields(string(Must(os.ReadFile("journal"))))
	for _, line := range lines {
		times[Must(strconv.Atoi(line))]++
	}
	t.Logf("%d jobs ran %d times, with %d redeliveries and %d expired holds", jobs, len(lines), s.Redeliveries, s.HoldsExpired)
	Equal(t, "the first job that was never done", slices.Index(times, 0), -1)
	Equal(t, "the puts and acknowledgements", fmt.Sprint(s.Puts, s.Acks), fmt.Sprint(jobs, jobs))
}

func TestNoJobIsLostThroughKillsStopsAndRestarts(t *testing.T) { runJobs(t, 400, 2) }

func TestNoneOfTenThousandJobsIsLostThroughTenRestarts(t *testing.T) {
	if Repeated() {
		t.Skip("the shorter test covers this build")
	}
	Long(t)
	runJobs(t, 10_000, 10)
}

// stopHost runs `weft queue serve` with these flags until it has done as told, and returns what it has logged.
func stopHost(t *testing.T, flags string, meanwhile func(*Process)) (stderr string, status int) {
	var log strings.Builder
	cmd := Command(t, "weft", strings.Fields("queue serve --addr shm:// "+flags)...)
	cmd.Stderr = &log
	host := Run(t, cmd)
	t.Setenv(queueAddrVariable, strings.TrimPrefix(host.Line(), "listening on "))
	meanwhile(host)
	_ = cmd.Process.Signal(syscall.SIGTERM) // unless it was killed
	_ = cmd.Wait()                          // the status tells
	return log.String(), cmd.ProcessState.ExitCode()
}

func TestAHostSaysWhatBecomesOfItsItems(t *testing.T) {
	t.Chdir(t.TempDir())
	fill := func(*Process) {
		succeeds(t, "", "create q --exist-ok")
		succeeds(t, "a\nb\n", "put q")
	}
	expect := func(flags string, meanwhile func(*Process), want int, says ...string) {
		t.Helper()
		stderr, status := stopHost(t, flags, meanwhile)
		Equal(t, "the status, with "+stderr, status, want)
		ErrorSays(t, errors.New(stderr), says...)
	}
	expect("", fill, 0, "dropped", "items=2")
	expect("--state dir/state", fill, 0, "state saved", "items=2")
	expect("--state dir/state --save-every 1ms", func(host *Process) {
		fill(host)
		for range 2 { // the first may have begun too early
			before := Must(os.ReadFile("dir/state"))
			Eventually(t, "the host has saved", func() bool { return !slices.Equal(Must(os.ReadFile("dir/state")), before) })
		}
		host.Kill()
	}, -1, "state loaded", "items=2")
	expect("--state dir/state", func(*Process) {
		NoError(t, os.Rename("dir", "moved"))
		NoError(t, os.WriteFile("dir", nil, 0o600))
	}, 1, "items=4", "weft: queue: saving the state to")

	NoError(t, os.Truncate("moved/state", 100))
	fails(t, "", "serve --addr shm:// --state moved/state", 1, "damaged")
	Equal(t, "the damaged file's size", Must(os.Stat("moved/state")).Size(), 100)
	fails(t, "", "serve --save-every 1m", 2, "needs --state")
}
