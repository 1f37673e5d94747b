package testenv

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

const roleVariable = "WEFT_TEST_ROLE"

// A Role is what a process of a test does. It reports by Say, and fails by panicking.
type Role func(args []string)

// Main is TestMain for a package whose tests start processes. It fails a run that leaves goroutines behind once what
// the tests share has been closed.
func Main(m *testing.M, roles map[string]Role, shared ...io.Closer) {
	if name, ok := os.LookupEnv(roleVariable); ok {
		roles[name](os.Args[1:])
		os.Exit(0)
	}
	Seed()
	goleak.VerifyTestMain(closing{m, shared})
}

type closing struct {
	tests  *testing.M
	shared []io.Closer
}

func (c closing) Run() int {
	status := c.tests.Run()
	for _, s := range c.shared {
		Must(0, s.Close())
	}
	return status
}

// Say sends the test one line.
func Say(line string) { _, _ = fmt.Println(line) }

var orders = bufio.NewReader(os.Stdin)

// Hear waits for a line from the test. If the test has ended, so does this process.
func Hear() string {
	line, err := orders.ReadString('\n')
	if err != nil {
		os.Exit(0)
	}
	return strings.TrimSuffix(line, "\n")
}

// A Process is the test binary, run again in some role. It is killed when the test ends.
type Process struct {
	tb    testing.TB
	cmd   *exec.Cmd
	stdin io.Writer
	lines chan string
}

// Command returns the command for a role, to be changed and given to Run.
func Command(tb testing.TB, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(tb.Context(), Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1 "+os.Getenv("GORACE"))
	cmd.Stderr = os.Stderr
	return cmd
}

// Start starts a process in a role.
func Start(tb testing.TB, role string, args ...string) *Process {
	tb.Helper()
	return Run(tb, Command(tb, role, args...))
}

// Run starts a Command.
func Run(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, stdin: Must(cmd.StdinPipe()), lines: make(chan string, 64)}
	stdout, childsEnd, err := os.Pipe()
	NoError(tb, err)
	cmd.Stdout = childsEnd
	NoError(tb, cmd.Start())
	NoError(tb, childsEnd.Close())
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.lines <- lines.Text()
		}
		_ = stdout.Close()
	}()
	tb.Cleanup(p.Kill)
	return p
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Line returns what the process says next, or "" once it has ended.
func (p *Process) Line() string {
	p.tb.Helper()
	return Await(p.tb, p.lines)
}

// Expect ends the test unless the process says this next.
func (p *Process) Expect(line string) {
	p.tb.Helper()
	Equal(p.tb, "the process's next line", p.Line(), line)
}

// Tell gives the process a line to Hear.
func (p *Process) Tell(line string) { Must(fmt.Fprintln(p.stdin, line)) }

// Wait waits for the process to exit by itself, with success.
func (p *Process) Wait() {
	p.tb.Helper()
	NoError(p.tb, Await(p.tb, Go(p.cmd.Wait)))
}

// Kill sends SIGKILL and waits until the process has exited.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Stop sends SIGSTOP and waits until every thread has stopped.
func (p *Process) Stop() {
	p.tb.Helper()
	NoError(p.tb, p.cmd.Process.Signal(syscall.SIGSTOP))
	p.AwaitStopped()
}

// AwaitStopped is for a process that stops itself.
func (p *Process) AwaitStopped() {
	p.tb.Helper()
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, p.PID(), new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	NoError(p.tb, err)
}

// Continue undoes Stop.
func (p *Process) Continue() { NoError(p.tb, p.cmd.Process.Signal(syscall.SIGCONT)) }
