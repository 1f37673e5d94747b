//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/internal/perf"
)

var (
	ucx        = contender{"UCX", calibrated(runUCX("sm,self", ucxTest))}
	ucxOverTCP = contender{"UCX", calibrated(runUCX("tcp", ucxTest))}
	ucxActive  = contender{"UCX", calibrated(runUCX("sm,self", func(perf.Trial) string { return "ucp_am_bw" }))}
	ucxCall    = contender{"UCX", calibrated(runUCX("sm,self", func(perf.Trial) string { return "ucp_am_lat" }))}
	libfabric  = pingPong("libfabric", "-p shm")
)

// fastestUCX is the faster of tagged and active messages.
var fastestUCX = contender{"UCX", func(ctx context.Context, t perf.Trial) (perf.Result, error) {
	tagged, err := ucx.measure(ctx, t)
	if err != nil {
		return tagged, err
	}
	active, err := ucxActive.measure(ctx, t)
	if active.MeanNanos < tagged.MeanNanos {
		return active, err
	}
	return tagged, err
}}

// calibrated turns a program that runs for a count of iterations, and returns the nanoseconds of one message,
// into one that runs for the time of a trial.
func calibrated(run func(context.Context, perf.Trial, int) (float64, error)) func(context.Context, perf.Trial) (perf.Result, error) {
	known := map[perf.Trial]float64{}
	return func(ctx context.Context, t perf.Trial) (_ perf.Result, err error) {
		if known[t] == 0 {
			if known[t], err = run(ctx, t, 4+int(200e6/(t.Size+4000))); err != nil {
				return perf.Result{}, err
			}
		}
		count := float64(*trialTime) / known[t]
		if t.Test == perf.Latency {
			count /= 2
		}
		nanos, err := run(ctx, t, max(int(count), 4))
		known[t] = nanos // the cores move
		return perf.Result{MeanNanos: nanos, MessagesPerSec: 1e9 / nanos, BytesPerSec: 1e9 / nanos * float64(t.Size)}, err
	}
}

var ucxTests = map[perf.Test]string{
	perf.Latency: "tag_lat", perf.Rate: "tag_bw", perf.Bandwidth: "tag_bw",
	perf.Put: "ucp_put_bw", perf.Get: "ucp_get", perf.FetchAdd: "ucp_fadd",
}

func ucxTest(t perf.Trial) string {
	switch {
	case t.Stream:
		return strings.Replace(ucxTests[t.Test], "tag", "stream", 1)
	case t.Posted: // left to itself it has one Get in flight
		return fmt.Sprint(ucxTests[t.Test], " -O ", perf.Window)
	}
	return ucxTests[t.Test]
}

func runUCX(transports string, test func(perf.Trial) string) func(context.Context, perf.Trial, int) (nanos float64, err error) {
	return func(ctx context.Context, t perf.Trial, count int) (float64, error) {
		fields, err := runBothEnds(ctx, func(port string) (server, client string) {
			common := fmt.Sprintf("UCX_TLS=%s UCX_NET_DEVICES=lo ucx_perftest -p %s", transports, port)
			return fmt.Sprintf("%s -c %d", common, cpus[0]),
				fmt.Sprintf("%s 127.0.0.1 -c %d -t %s -s %d -n %d -f -v", common, cpus[1], test(t), int64(t.Size), count)
		})
		// The last field is messages a second over the whole run, which has more digits than the latency.
		rate, err := number(fields, 7, err)
		return 1e9 / rate, err
	}
}

func runPingPong(env, options string) func(context.Context, perf.Trial, int) (nanos float64, err error) {
	return func(ctx context.Context, t perf.Trial, count int) (float64, error) {
		fields, err := runBothEnds(ctx, func(port string) (server, client string) {
			common := fmt.Sprintf("%s fi_pingpong %s -e rdm -S %d -I %d", env, options, int64(t.Size), count)
			return common + " -B " + port, common + " -P " + port + " 127.0.0.1"
		})
		// Megabytes a second has more digits than the latency.
		rate, err := number(fields, 5, err)
		return 1000 * float64(t.Size) / rate, err
	}
}

func number(fields []string, index int, err error) (float64, error) {
	if err != nil {
		return 0, err
	}
	if index >= len(fields) {
		return 0, fmt.Errorf("the peer's last line has too few fields: %q", fields)
	}
	return strconv.ParseFloat(fields[index], 64)
}

// runBothEnds runs a peer's server and client on the two CPUs, and returns the fields of the client's last line.
func runBothEnds(ctx context.Context, commands func(port string) (server, client string)) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	port, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	serverLine, clientLine := commands(strconv.Itoa(port))
	server, client := peerCommand(ctx, serverLine), peerCommand(ctx, clientLine)
	if err := onCPU(cpus[0], server.Start); err != nil {
		return nil, err
	}
	var out []byte
	if err = awaitListener(ctx, port); err == nil {
		err = onCPU(cpus[1], func() (err error) {
			out, err = client.CombinedOutput()
			return err
		})
	}
	if err != nil {
		cancel()
	}
	if err := errors.Join(err, server.Wait()); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", clientLine, err, out)
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	return strings.Fields(strings.ReplaceAll(lines[len(lines)-1], ",", " ")), nil
}

func peerCommand(ctx context.Context, line string) *exec.Cmd {
	words := strings.Fields(line)
	program := slices.IndexFunc(words, func(w string) bool { return !strings.Contains(w, "=") })
	cmd := exec.CommandContext(ctx, words[program], words[program+1:]...)
	cmd.Env = append(os.Environ(), words[:program]...)
	return cmd
}

func freePort(ctx context.Context) (int, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// awaitListener watches the kernel's table, since these servers would take a probing connection for their client.
func awaitListener(ctx context.Context, port int) error {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
			text, _ := os.ReadFile(table)
			for line := range strings.Lines(string(text)) {
				if f := strings.Fields(line); len(f) > 3 && f[3] == "0A" && strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) {
					return nil
				}
			}
		}
	}
	return fmt.Errorf("the server did not listen: %w", ctx.Err())
}
