package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/perf"
	. "github.com/weft/weft/internal/testenv"
)

// The test binary is the command too, so that `weft perf` can start itself.
func TestMain(m *testing.M) {
	Main(m, map[string]Role{"weft": func([]string) { main() }, "weft with hosts": weftWithHosts, "weft confined": weftConfined})
}

func command(t *testing.T, args ...string) (stdout, stderr string, status int) {
	var out, errOut strings.Builder
	cmd := Command(t, "weft", args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	_ = cmd.Run() // the status tells
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func TestStatusAndWhereTheTextGoes(t *testing.T) {
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"", 0, "Examples:"},
		{"--version", 0, "weft version"},
		{"perf --help", 0, "weft perf latency --size 64"},
		{"help perf", 0, "--listen"},
		{"completion bash", 0, "__start_weft"},
		{"info", 0, "shm   works"},
		{"info", 0, "ulimit -n"},
		{"info --json", 0, `"works": true`},
		{"perf latency --size 1K --duration 1ms", 0, "p99"},
		{"perf put get fadd --registered --check --size 0,100K --duration 1ms", 0, "operations"},
		{"perf --transport tcp --check --size 8,1100K --duration 1ms", 0, "net.Conn"},
		{"perf callers --duration 1ms", 0, "512 x 64 B"},
		{"perf --callers 3 --transport tcp --check --size 0,17K,100K --duration 1ms", 0, "hand-batched"},
		{"perf --callers 0", 2, "from 1 to"},
		{"perf latency --callers 8", 2, "goes with the callers test"},
		{"perf --listen shm:// --callers 8", 2, "stands alone"},
		{"perf --callers 512 --size 1G", 1, "all callers together"},
		{"perf --transport udp", 2, `"rdma" "shm" "tcp"`},
		{"perf --insecure", 2, "go with --listen"},
		{"perf stream-latency stream-bandwidth --transport tcp --check --size 0,100K --duration 1ms", 0, "stream-bandwidth"},
		{"perf barrier --duration 1ms", 0, "start several with weft run"},
		{"perf barrier latency", 2, "name only one kind"},
		{"perf allreduce --size 6", 2, "multiple of 4"},
		{"perf allreduce --connect shm://x", 2, "do not go with collectives"},
		{"cat", 2, "1 arg"},
		{"cat nowhere", 2, "bad address"},
		{"cat shm:///nonexistent/weft.sock", 1, "nobody listens"},
		{"proxy shm://a shm://b", 2, "exactly one"},
		{"proxy shm:// plain://nowhere", 2, "plain://host:port"},
		{"proxy plain://:0 shm://b", 1, "--insecure"},
		{"cat shm:///nonexistent/weft.sock --secret-file=", 2, "--secret-file is empty"},
		{"queue serve --addr shm:///nonexistent/weft.sock --tls-ca=", 2, "--tls-ca is empty"},
		{"cat shm:///nonexistent/weft.sock --tls=false --tls-ca ca", 2, "contradicts --tls-ca"},
		{"cat shm:///nonexistent/weft.sock --tls=false", 1, "nobody listens"},
		{"nonsense", 2, "unknown command"},
		{"help nonsense", 2, "unknown command"},
		{"completion bsh", 2, "unknown command"},
		{"completion", 2, "name a shell"},
		{"info extra", 2, "weft info --help"},
		{"perf --bogus", 2, "unknown flag"},
		{"perf speed", 2, `"latency"`},
		{"perf --size 4X", 2, "64, 4K or 1MiB"},
		{"perf --duration 0s", 2, "above 0"},
		{"perf --listen shm:// --connect shm://x", 2, "stands alone"},
		{"perf --connect name", 2, "shm://name"},
		{"perf --connect shm:///nonexistent/weft.sock", 1, "nobody listens"},
		{"perf --listen shm:///nonexistent/weft.sock", 1, "no such file"},
	} {
		text, silent, status := command(t, strings.Fields(c.args)...)
		if c.status != 0 {
			text, silent = silent, text
		}
		if status != c.status || !strings.Contains(text, c.says) || silent != "" {
			t.Errorf("weft %s: status %d, and %q and %q; want status %d, and %q alone", c.args, status, text, silent, c.status, c.says)
		}
	}
}

func perfReport(t *testing.T, args ...string) (report perf.Report) {
	stdout, stderr, status := command(t, append([]string{"perf", "--json", "--check", "--duration", "2ms"}, args...)...)
	Equal(t, "the status, with "+stderr, status, 0)
	NoError(t, json.Unmarshal([]byte(stdout), &report))
	return report
}

func TestPerfRunsEveryTestByItself(t *testing.T) {
	var smaller []string
	if Repeated() {
		smaller = []string{"--size", "8,20K"}
		for _, test := range perf.Tests {
			smaller = append(smaller, string(test))
		}
	}
	report := perfReport(t, smaller...)
	Equal(t, "the transport", report.Transport, "shm")
	tests := map[perf.Test]bool{}
	for _, row := range report.Rows {
		tests[row.Test] = true
		for _, r := range []*perf.Result{&row.Weft, row.Baseline} {
			if r == nil || r.Messages == 0 || r.MeanNanos <= 0 || r.P50Nanos > r.P99Nanos || r.P50Nanos > 0 != hasPercentiles(row, r) {
				t.Errorf("%s, %v: %+v", row.Test, row.Size, r)
			}
		}
	}
	Equal(t, "tests run", len(tests), len(perf.Tests))
}

// hasPercentiles is true of latencies, and of callers once one of them has made a second call, which is the first that is timed.
func hasPercentiles(row perf.Row, r *perf.Result) bool {
	return strings.HasSuffix(string(row.Test), "latency") || row.Test == perf.Callers && r.Messages > row.Callers
}

func TestPerfWithItsEndsApart(t *testing.T) {
	server := Start(t, "weft", "perf", "--listen", "shm://")
	addr := strings.TrimPrefix(server.Line(), "listening on ")
	for range 2 {
		rows := perfReport(t, "rate", "--connect", addr, "--size", "0,20K").Rows
		Equal(t, "the rows", fmt.Sprint(len(rows), rows[0].Size, rows[1].Size), "2 0 B 20 KiB")
		rows = perfReport(t, "callers", "--connect", addr, "--callers", "2,70", "--size", "20K").Rows
		Equal(t, "the callers", fmt.Sprint(len(rows), rows[0].Callers, rows[1].Callers), "2 2 70")
	}
	NoError(t, syscall.Kill(server.PID(), syscall.SIGTERM))
	server.Wait()
}

func openTerminal(t *testing.T) (master, terminal *os.File) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	Need(t, err == nil, "a pseudo-terminal")
	t.Cleanup(func() { NoError(t, master.Close()) })
	NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number := Must(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN))
	return master, Must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))
}

func TestPerfShowsProgressOnATerminal(t *testing.T) {
	master, terminal := openTerminal(t)
	cmd := Command(t, "weft", "perf", "latency", "--size", "8,64", "--duration", "1ms")
	cmd.Stderr = terminal
	NoError(t, errors.Join(cmd.Run(), terminal.Close()))
	shown, _ := io.ReadAll(master) // it ends in EIO
	Equal(t, "the progress", string(shown), "\r\x1b[K[1/2] latency, 8 B\r\x1b[K[2/2] latency, 64 B\r\x1b[K")
}
