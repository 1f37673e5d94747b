//go:build linux && (amd64 || arm64)

package ibv

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

const (
	pingpongRounds = 10
	pingpongSize   = 3 * 4096
	pingpongPage   = 4096
	pingpongPort   = "18515"
	pingpongHello  = "%04x:%06x:%06x:%x\x00" // LID, queue pair, PSN, GID
)

// startPingpong starts rdma-core's example. It returns a function that waits for it to succeed.
func startPingpong(t *testing.T, e *end, server ...string) (wait func()) {
	_, err := exec.LookPath("ibv_rc_pingpong")
	Need(t, err == nil, "ibv_rc_pingpong, from the package ibverbs-utils")
	cmd := exec.CommandContext(Context(t), "ibv_rc_pingpong", append([]string{
		"--ib-dev", e.device.Name, "--gid-idx", strconv.Itoa(e.gid.Index), "--port", pingpongPort, "--events", "--chk",
		"--iters", strconv.Itoa(pingpongRounds), "--size", strconv.Itoa(pingpongSize),
	}, server...)...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	NoError(t, cmd.Start())
	return func() {
		if err := cmd.Wait(); err != nil || bytes.Contains(out.Bytes(), []byte("invalid data")) {
			t.Fatalf("ibv_rc_pingpong: %v:\n%s", err, &out)
		}
	}
}

func (e *end) sayHello(conn net.Conn) {
	Must(fmt.Fprintf(conn, pingpongHello, 0, e.Number, e.path(0, [16]byte{}).LocalPSN, e.gid.Addr.As16()))
}

func (e *end) hearHello(conn net.Conn) {
	hello := make([]byte, 52)
	Must(io.ReadFull(conn, hello))
	var lid, number, psn uint32
	var gid []byte
	Must(fmt.Sscanf(string(hello), pingpongHello, &lid, &number, &psn, &gid))
	p := e.path(number, [16]byte(gid))
	p.RemotePSN = psn
	NoError(e.t, e.Connect(p))
}

// pingpongData is what the tool sends as a client, and checks for as a server: each page starts with 0.
func pingpongData() []byte {
	data := bytes.Repeat([]byte{0x7b}, pingpongSize)
	for page := range pingpongSize / pingpongPage {
		data[page*pingpongPage] = 0
	}
	return data
}

// volley plays one side. The tool sends from the buffer that it receives into, so it echoes what it is sent.
func (e *end) volley(serving bool) {
	data := pingpongData()
	key := e.register(data, 0).LocalKey
	for round := range uint64(pingpongRounds) {
		buf, want := e.expect(round, pingpongSize), bytes.Clone(data)
		data[1] = byte(round)
		w := Work{ID: round, Local: data, LocalKey: key, Signal: true}
		if serving {
			e.completes(round, 0)
			e.do(w)
		} else {
			e.do(w)
			e.completes(round, 0)
			want = data
		}
		e.completes(round, 0)
		same(e.t, buf, want)
	}
}

func testPingpongClient(t *testing.T) {
	e := newEnd(t, RDMAHost())
	wait := startPingpong(t, e)
	var conn net.Conn
	Eventually(t, "the tool listens", func() bool {
		conn, _ = net.Dial("tcp", "127.0.0.1:"+pingpongPort)
		return conn != nil
	})
	defer func() { _ = conn.Close() }()
	e.sayHello(conn)
	e.hearHello(conn)
	Must(io.WriteString(conn, "done\x00"))
	e.volley(false)
	wait()
}

func testPingpongServer(t *testing.T) {
	e := newEnd(t, RDMAHost())
	listener := Must(net.Listen("tcp", "127.0.0.1:"+pingpongPort))
	defer func() { _ = listener.Close() }()
	wait := startPingpong(t, e, "127.0.0.1")
	conn := Must(listener.Accept())
	defer func() { _ = conn.Close() }()
	e.hearHello(conn)
	e.sayHello(conn)
	e.volley(true)
	wait()
}
