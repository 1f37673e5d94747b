package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

// runScript returns the arguments that run a shell script as each rank.
func runScript(flags, script string) []string {
	return slices.Concat([]string{"run"}, strings.Fields(flags), []string{"sh", "-c", script})
}

// startJob starts weft run in its own process group, as a shell would, and collects its standard error.
func startJob(t *testing.T, flags, script string) (*exec.Cmd, *Process) {
	cmd := Command(t, "weft", runScript(flags, script)...)
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, new(strings.Builder)
	return cmd, Run(t, cmd)
}

func expectJobEnd(t *testing.T, cmd *exec.Cmd, status int, stderr string) {
	t.Helper()
	_ = Await(t, Go(cmd.Wait)) // the status tells
	Equal(t, "standard error", fmt.Sprint(cmd.Stderr), stderr)
	Equal(t, "the status", cmd.ProcessState.ExitCode(), status)
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

// readPIDs reads n lines that each hold a process ID.
func readPIDs(p *Process, n int) (pids []int) {
	for range n {
		pids = append(pids, Must(strconv.Atoi(p.Line())))
	}
	return pids
}

// processState returns the letter that ps shows, or "" if there is no such process.
func processState(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nState:\t")
	return rest[:min(1, len(rest))]
}

func awaitProcessState(t *testing.T, pids []int, states ...string) {
	t.Helper()
	for _, pid := range pids {
		Eventually(t, fmt.Sprintf("process %d has a state among %q", pid, states), func() bool { return slices.Contains(states, processState(pid)) })
	}
}

func TestRunStatusAndOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	NoError(t, errors.Join(os.WriteFile("data", nil, 0o600), os.WriteFile("garbage", []byte{0}, 0o700)))
	for _, c := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{strings.Fields("run -n 3 --label printenv WEFT_RANK"), 0, "[0] 0\n[1] 1\n[2] 2\n", ""},
		{strings.Fields("run --ranks 2 printenv WEFT_SIZE"), 0, "2\n2\n", ""},
		{strings.Fields("run -n 1 echo --label -n 2 --help -- \xff"), 0, "--label -n 2 --help -- \xff\n", ""},
		{runScript("-n 1 --label", "echo out; echo err >&2"), 0, "[0] out\n", "[0] err\n"},
		{runScript("-n 1", `printf 'a\r\n\0\377'`), 0, "\x00\xffa\r\n", ""},
		{runScript("-n 2", "printf x"), 0, "xx\n", ""},
		{runScript("-n 1", "printf x >&2; exit 2"), 2, "", "x\nweft: rank 0 exited with status 2\n"},
		{runScript("-n 3", "[ $WEFT_RANK = 1 ] && exit 7; exec sleep 100"), 7, "", "weft: rank 1 exited with status 7\n"},
		{runScript("-n 3", "[ $WEFT_RANK = 2 ] && kill -9 $$; exec sleep 100"), 137, "", "weft: rank 2 was killed by SIGKILL\n"},
		{strings.Fields("run -n 2 no-such-program"), 127, "", "weft: cannot run \"no-such-program\": executable file not found in $PATH\n"},
		{strings.Fields("run -n 2 ./missing"), 127, "", "weft: cannot run \"./missing\": no such file or directory\n"},
		{strings.Fields("run -n 2 ./data"), 126, "", "weft: cannot run \"./data\": permission denied\n"},
		{strings.Fields("run -n 2 ./garbage"), 126, "", "weft: cannot run \"./garbage\": exec format error\n"},
	} {
		stdout, stderr, status := command(t, c.args...)
		if status != c.status || sortedLines(stdout) != c.stdout || stderr != c.stderr {
			t.Errorf("weft %q: got %d, %q and %q; want %d, %q and %q", c.args, status, stdout, stderr, c.status, c.stdout, c.stderr)
		}
	}
}

func TestRunRefusesMisuse(t *testing.T) {
	for args, says := range map[string]string{
		"run true -n 2":          "with -n",
		"run -n 0 true":          "from 1 to 1024",
		"run -n 1000000000 true": "from 1 to 1024",
		"run -n 2":               "name a program",
	} {
		if _, stderr, status := command(t, strings.Fields(args)...); status != exitMisuse || !strings.Contains(stderr, says) {
			t.Errorf("weft %s: got status %d and %q", args, status, stderr)
		}
	}
}

// jobVariables returns the WEFT_ variables on which two ranks agree, and fails if one is set twice.
func jobVariables(t *testing.T) map[string]string {
	stdout, _, _ := command(t, "run", "-n", "2", "env")
	counts, values := map[string]int{}, map[string]string{}
	for line := range strings.Lines(stdout) {
		counts[line]++
	}
	for line, count := range counts {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); strings.HasPrefix(name, "WEFT_") && count == 2 {
			Equal(t, "another value of "+name, values[name], "")
			values[name] = value
		}
	}
	return values
}

func TestRunReplacesTheVariablesOfAnEnclosingJob(t *testing.T) {
	for _, name := range []string{"WEFT_RANK", "WEFT_SIZE", "WEFT_JOB", "WEFT_ADDR", "WEFT_HOST", "WEFT_OTHER"} {
		t.Setenv(name, "outer")
	}
	t.Setenv(secretVariable, "")
	jobs := map[string]bool{"": true, "outer": true}
	for _, transports := range []string{"", "tcp, shm"} {
		t.Setenv("WEFT_TRANSPORTS", transports)
		v := jobVariables(t)
		Equal(t, "the variables", v["WEFT_SIZE"]+v["WEFT_OTHER"]+v["WEFT_RANK"]+v["WEFT_ADDR"]+v["WEFT_HOST"]+v[secretVariable], "2outer")
		Equal(t, "whether the name is old", jobs[v["WEFT_JOB"]], false)
		jobs[v["WEFT_JOB"]] = true
	}
}

func TestRunGivesAnAddressAndASecretWithoutSharedMemory(t *testing.T) {
	t.Setenv("WEFT_TRANSPORTS", "rdma,tcp")
	t.Setenv(secretVariable, "")
	v := jobVariables(t)
	addr := netip.MustParseAddrPort(v["WEFT_ADDR"])
	Equal(t, "whether "+addr.String()+" is a loopback port", addr.Addr().IsLoopback() && addr.Port() != 0, true)
	Equal(t, "whether the secret is long", len(v[secretVariable]) >= 26, true)
	t.Setenv(secretVariable, "mine")
	Equal(t, "the secret", jobVariables(t)[secretVariable], "mine")
}

func TestRunGivesInputToRankZeroAndOtherDescriptorsToAll(t *testing.T) {
	cmd := Command(t, "weft", runScript("-n 2 --label", "[ $WEFT_RANK = 0 ] && cat || readlink /proc/self/fd/0; readlink /proc/self/fd/3")...)
	zero := Must(os.Open("/dev/zero"))
	defer func() { NoError(t, zero.Close()) }()
	cmd.Stdin, cmd.ExtraFiles = strings.NewReader("input\n"), []*os.File{zero}
	Equal(t, "the output", sortedLines(string(Must(cmd.Output()))), "[0] /dev/zero\n[0] input\n[1] /dev/null\n[1] /dev/zero\n")
}

// Rank 1 prints its ID and fails once rank 0 has written to the named pipe "ready".
const rankOneFails = `if [ $WEFT_RANK = 1 ]; then read x < ready; echo $$; exit 5; fi; `

func makeReadyPipe(t *testing.T) {
	t.Chdir(t.TempDir())
	NoError(t, syscall.Mkfifo("ready", 0o600))
}

func TestRunKillsARankThatOutlastsTheGrace(t *testing.T) {
	makeReadyPipe(t)
	began := time.Now()
	cmd, p := startJob(t, "-n 2", rankOneFails+"trap 'echo TERM' TERM; echo > ready; while :; do sleep 100 & wait; done")
	Equal(t, "whether rank 0 got SIGTERM", slices.Contains([]string{p.Line(), p.Line()}, "TERM"), true)
	expectJobEnd(t, cmd, 5, "weft: rank 1 exited with status 5\n")
	Equal(t, "whether the grace has passed", time.Since(began) >= 2*time.Second, true)
}

func TestRunKeepsGoing(t *testing.T) {
	makeReadyPipe(t)
	cmd, p := startJob(t, "-n 2 --keep-going", rankOneFails+"echo > ready; read x; echo $x; exit 6")
	awaitProcessState(t, readPIDs(p, 1), "")
	p.Tell("still here")
	p.Expect("still here")
	expectJobEnd(t, cmd, 5, "weft: rank 1 exited with status 5\n")
}

// allowInterrupts keeps child processes from inheriting an ignored SIGINT, which tests have when a script starts them with &.
func allowInterrupts(t *testing.T) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt)
	t.Cleanup(func() { signal.Stop(caught) })
}

func TestRunKeepsTheStatusOfAnInterruptedRank(t *testing.T) {
	allowInterrupts(t)
	for _, c := range []struct {
		script string
		status int
		stderr string
	}{
		{"trap 'exit 0' INT; echo ready; while :; do :; done", 0, ""},
		{"trap 'exit 9' INT; echo ready; while :; do :; done", 9, "weft: rank 0 exited with status 9\n"},
		{"echo ready; exec cat", 130, "weft: rank 0 was killed by SIGINT\n"},
	} {
		cmd, p := startJob(t, "-n 1", c.script)
		p.Expect("ready")
		if c.status == 130 { // the shell catches SIGINT until it has executed cat
			p.Tell("cat")
			p.Expect("cat")
		}
		NoError(t, cmd.Process.Signal(syscall.SIGINT))
		expectJobEnd(t, cmd, c.status, c.stderr)
	}
}

func TestRunLeavesIgnoredSignalsIgnored(t *testing.T) {
	cmd := Command(t, "weft", runScript("-n 1", "kill -HUP $$; kill -INT $$; kill -TSTP $$; echo ready; exec cat")...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap '' HUP INT TSTP; exec "$@"`, "sh"}, cmd.Args...)
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, new(strings.Builder)
	Run(t, cmd).Expect("ready")
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTERM} {
		NoError(t, cmd.Process.Signal(sig))
	}
	expectJobEnd(t, cmd, 143, "weft: rank 0 was killed by SIGTERM\n")
}

func TestRunOnATerminal(t *testing.T) {
	allowInterrupts(t)
	master, terminal := openTerminal(t)
	cmd := Command(t, "weft", runScript("-n 1", `trap 'echo interrupted; exit' INT; read x; echo "read $x"; while :; do :; done`)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	NoError(t, errors.Join(cmd.Start(), terminal.Close()))
	// No shell could continue a session leader, so Ctrl-Z must not stop it.
	for _, step := range [][2]string{{"hello\n", "hello\r\nread hello\r\n"}, {"\x1a", "^Z"}, {"\x03", "^Cinterrupted\r\n"}} {
		Must(master.WriteString(step[0]))
		shown := make([]byte, len(step[1]))
		NoError(t, Await(t, Go(func() error { _, err := io.ReadFull(master, shown); return err })))
		Equal(t, "what the terminal shows", string(shown), step[1])
	}
	NoError(t, Await(t, Go(cmd.Wait)))
}

func TestRunStopsAndContinuesTheRanks(t *testing.T) {
	cmd, p := startJob(t, "-n 2", "echo $$; exec sleep 100")
	ranks := readPIDs(p, 2)
	for range 2 {
		NoError(t, syscall.Kill(-p.PID(), syscall.SIGTSTP))
		p.AwaitStopped()
		awaitProcessState(t, ranks, "T")
		NoError(t, syscall.Kill(-p.PID(), syscall.SIGCONT))
		awaitProcessState(t, ranks, "S")
	}
	NoError(t, syscall.Kill(ranks[0], syscall.SIGKILL))
	_ = Await(t, Go(cmd.Wait))
}

// The ranks write each line in two parts, and each line is longer than a pipe holds.
func TestRunKeepsLongLinesWholeInOnePipe(t *testing.T) {
	cmd := Command(t, "weft", runScript("-n 3 --label", `
		lines() { for i in 1 2 3; do printf "%0100000d" 0; printf "$1$WEFT_RANK\n"; done; }
		lines out & lines err >&2; wait`)...)
	cmd.Stderr = nil // for CombinedOutput
	var want strings.Builder
	for rank := range 3 {
		for _, stream := range []string{"err", "out"} {
			want.WriteString(strings.Repeat(fmt.Sprintf("[%d] %0100000d%s%[1]d\n", rank, 0, stream), 3))
		}
	}
	Equal(t, "whether the lines are whole", sortedLines(string(Must(cmd.CombinedOutput()))) == want.String(), true)
}

func TestRunLosesNothingOfALineBeyondTheLimit(t *testing.T) {
	stdout, _, _ := command(t, strings.Fields("run -n 1 --label head -c 3000000 /dev/zero")...)
	Equal(t, "whether the line is unchanged", stdout == "[0] "+strings.Repeat("\x00", 3000000), true)
}

func TestRunEndsWhenItsOutputIsClosed(t *testing.T) {
	cmd := Command(t, "weft", runScript("-n 2 --keep-going", "[ $WEFT_RANK = 0 ] && exec yes; exec sleep 100")...)
	cmd.Stderr = new(strings.Builder)
	stdout := Must(cmd.StdoutPipe())
	NoError(t, cmd.Start())
	Must(stdout.Read(make([]byte, 2)))
	NoError(t, stdout.Close())
	expectJobEnd(t, cmd, 141, "")
}

func TestRunReportsOutputThatItCannotWrite(t *testing.T) {
	full := Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer func() { NoError(t, full.Close()) }()
	cmd := Command(t, "weft", "run", "-n", "1", "echo")
	cmd.Stdout, cmd.Stderr = full, new(strings.Builder)
	NoError(t, cmd.Start())
	expectJobEnd(t, cmd, 1, "weft: write /dev/stdout: no space left on device\n")
}

// Each rank starts a child in a new session, and a grandchild there. All three print their IDs and keep the pipes open.
const startsDescendants = `setsid sh -c 'sleep 100 & echo $!; echo $$; wait' & echo $$; `

func TestRunKillsWhatTheRanksLeave(t *testing.T) {
	cmd, p := startJob(t, "-n 1", startsDescendants+"read x; printf last")
	pids := readPIDs(p, 3)
	p.Tell("exit")
	expectJobEnd(t, cmd, 0, "")
	p.Expect("last")
	for _, pid := range pids {
		Equal(t, "the state of a process of the job", processState(pid), "")
	}
}

func TestRunLeavesNoProcessWhenItIsKilled(t *testing.T) {
	for _, victim := range []string{"command", "process group", "supervisor"} {
		t.Run(victim, func(t *testing.T) {
			note := filepath.Join(t.TempDir(), "supervisor")
			cmd, p := startJob(t, "-n 2", fmt.Sprintf("echo $PPID >> %q; %s wait", note, startsDescendants))
			pids := readPIDs(p, 6)
			supervisor := Must(strconv.Atoi(strings.Fields(string(Must(os.ReadFile(note))))[0]))
			NoError(t, syscall.Kill(map[string]int{"command": p.PID(), "process group": -p.PID(), "supervisor": supervisor}[victim], syscall.SIGKILL))
			if victim == "supervisor" {
				expectJobEnd(t, cmd, 1, "weft: the supervisor of the ranks died (signal: killed)\n")
			}
			awaitProcessState(t, pids, "")
			awaitProcessState(t, []int{supervisor}, "", "Z") // init may be slow to reap it
		})
	}
}
