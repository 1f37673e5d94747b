package main

import (
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestPerfChecksOperationsAndDescribesBothEnds(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		report := perfReport(t, "--transport", transport, "--size", "8")
		Equal(t, "the transport", report.Transport, transport)
		Equal(t, "there are checks and rows", len(report.Checks) > 0 && len(report.Rows) > 0, true)
		Equal(t, "the server's kernel", report.Server.Kernel, report.Client.Kernel)
		Equal(t, "both ends have a route", report.Client.Route != "" && report.Server.Route != "", true)
	}
	Equal(t, "the checks beside a named test", len(perfReport(t, "fadd").Checks), 0)
}

// A corrupter inverts the byte at one offset of what it reads.
type corrupter struct {
	io.Reader
	offset int
}

func (c *corrupter) Read(buf []byte) (int, error) {
	n, err := c.Reader.Read(buf)
	if c.offset >= 0 && c.offset < n {
		buf[c.offset] ^= 0xff
	}
	c.offset -= n
	return n, err
}

// faultyServer starts a server behind a proxy, and returns the proxy's address. The proxy corrupts one byte that the
// first connection sends to the server.
func faultyServer(t *testing.T, offset int) string {
	server := Start(t, "weft", "perf", "--listen", "tcp://127.0.0.1:0")
	addr := strings.TrimPrefix(strings.TrimPrefix(server.Line(), "listening on "), "tcp://")
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	var running sync.WaitGroup
	t.Cleanup(func() {
		NoError(t, l.Close())
		server.Kill()
		running.Wait()
	})
	forward := func(to net.Conn, from io.Reader) {
		running.Go(func() {
			_, _ = io.Copy(to, from) // the two ends report what is lost
			_ = to.Close()
		})
	}
	running.Go(func() {
		for ; ; offset = -1 {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far := Must(net.Dial("tcp", addr))
			forward(far, &corrupter{near, offset})
			forward(near, far)
		}
	})
	return "tcp://" + l.Addr().String()
}

func TestPerfPrintsItsReportAfterAFailure(t *testing.T) {
	const offset = 10<<20 + 12345 // it lies within the first long message
	for _, c := range []struct{ args, stdout, stderr string }{
		{
			"--connect " + faultyServer(t, offset),
			`FAILED +a message of 17 MiB .*byte \d+ of message 0 .*\(1 of \d+ bytes differ\).*ok +a clean close`,
			"these checks failed: a message of 17 MiB\n",
		},
		{"bandwidth --size 16MiB --connect " + faultyServer(t, offset), `FAILED: bandwidth, 16 MiB: .*byte \d+ `, "bandwidth, 16 MiB"},
		{"--connect shm:///nonexistent/weft.sock", `No connection.*FAILED: .*nobody listens`, "nobody listens"},
	} {
		stdout, stderr, status := command(t, strings.Fields("perf --check "+c.args)...)
		report := regexp.MustCompile(`(?s)^This end\n.*kernel.*The other end\n.*` + c.stdout)
		if status != exitFailure || !report.MatchString(stdout) || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: got status %d, want 1, %q and %q in\n%s%s", c.args, status, c.stdout, c.stderr, stdout, stderr)
		}
	}
}
