package local

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/weft/weft/internal/testenv"
)

var passedOn = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2}

func TestMain(m *testing.M) {
	if IsSupervisor() {
		Must(0, Supervise())
		unix.Exit(0) // os.Exit would wait a second under the race detector
	}
	Main(m, map[string]Role{"front": front, "idle": func([]string) { Hear() }, "signals": signalsJob})
}

func front(command []string) {
	os.Exit(Must(Launch(context.Background(), Job{Ranks: 2, Command: command}, os.Stdin, os.Stdout, os.Stderr)))
}

// signalsJob is both the front and the ranks of a job. The ranks print each signal, and exit with 0 after SIGUSR2.
func signalsJob(args []string) {
	if len(args) == 0 {
		front([]string{os.Args[0], "rank"})
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, passedOn...)
	Say("ready")
	for sig := range signals {
		Say(sig.String())
		if sig == unix.SIGUSR2 {
			return
		}
	}
}

func TestEachSignalReachesEachRankOnce(t *testing.T) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, passedOn...) // if the test started with one ignored, the job would inherit that
	defer signal.Stop(caught)
	cmd := Command(t, "signals")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := Run(t, cmd)
	p.Expect("ready")
	p.Expect("ready")
	for _, sig := range passedOn {
		NoError(t, unix.Kill(-p.PID(), sig.(unix.Signal)))
		p.Expect(sig.String())
		p.Expect(sig.String())
	}
	p.Expect("")
	p.Wait()
}

// launchHere runs a script as one rank, with this process as the front. It returns the first number that the script prints.
func launchHere(t *testing.T, script string) (number int, stdin io.Closer, result <-chan error) {
	inR, inW, err := os.Pipe()
	NoError(t, err)
	outR, outW := io.Pipe()
	t.Cleanup(func() { _, _, _ = inR.Close(), inW.Close(), outR.Close() })
	result = Go(func() error {
		defer func() { _ = outW.Close() }()
		_, err := Launch(t.Context(), Job{Ranks: 1, Command: []string{"sh", "-c", script}}, inR, outW, os.Stderr)
		return err
	})
	line := Must(bufio.NewReader(outR).ReadString('\n'))
	return Must(strconv.Atoi(strings.TrimSpace(line))), inW, result
}

func TestFrontSparesItsOtherChildren(t *testing.T) {
	cmd := Command(t, "idle")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	earlier := Run(t, cmd)
	supervisor, _, result := launchHere(t, "echo $PPID; read x")
	later := Start(t, "idle")
	NoError(t, unix.Kill(supervisor, unix.SIGKILL))
	ErrorSays(t, Await(t, result), "supervisor", "killed")
	for _, p := range []*Process{earlier, later} {
		p.Tell("exit")
		p.Wait()
	}
}

func TestAPipeHeldOutsideTheJobDoesNotDelayItsEnd(t *testing.T) {
	rank, stdin, result := launchHere(t, "echo $$; read x; true")
	held := Must(os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", rank), os.O_WRONLY, 0))
	defer func() { NoError(t, held.Close()) }()
	NoError(t, stdin.Close())
	NoError(t, Await(t, result))
}

func TestUnreadOutputDoesNotKeepAJobAlive(t *testing.T) {
	for _, sig := range []os.Signal{unix.SIGKILL, unix.SIGTERM} {
		// The line is longer than a pipe holds, and has no newline, so the supervisor writes it after the rank has exited.
		cmd := Command(t, "front", "sh", "-c", `[ $WEFT_RANK = 1 ] || head -c 500000 /dev/zero`)
		r, w, err := os.Pipe()
		NoError(t, err)
		cmd.Stdout, cmd.Stderr = w, nil
		NoError(t, cmd.Start())
		NoError(t, w.Close())
		Must(r.Read(make([]byte, 1)))
		Eventually(t, "the supervisor has exited", func() bool {
			_ = cmd.Process.Signal(sig) // a SIGTERM counts only once the ranks are reaped
			fds := []unix.PollFd{{Fd: int32(r.Fd())}}
			_, _ = unix.Poll(fds, 0)
			return fds[0].Revents&unix.POLLHUP != 0
		})
		ErrorSays(t, cmd.Wait())
		NoError(t, r.Close())
	}
}

func TestACancelledContextStartsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Launch(ctx, Job{Ranks: 1, Command: []string{"true"}}, os.Stdin, io.Discard, io.Discard)
	ErrorIs(t, err, context.Canceled)
}

func TestSinkSeparatesUnfinishedLines(t *testing.T) {
	var got strings.Builder
	s, a, b := newSink(&got), &source{"[0] "}, &source{"[1] "}
	for _, w := range []struct {
		from *source
		text string
	}{{a, "long"}, {a, "er"}, {b, "x\n\ny\n"}, {a, " line\nlast"}} {
		NoError(t, s.write(w.from, []byte(w.text)))
	}
	Equal(t, "the output", got.String(), "[0] longer\n[1] x\n[1] \n[1] y\n[0]  line\n[0] last")
}
