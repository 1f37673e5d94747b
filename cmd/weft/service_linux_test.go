package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

// A supervised command has the test for its service manager.
type supervised struct {
	*Process
	t       *testing.T
	notices *net.UnixConn
	log     string
}

// startService passes the sockets from descriptor 3 on, and returns once the command says that it is ready.
func startService(t *testing.T, cmd *exec.Cmd, sockets ...HeldSocket) *supervised {
	t.Helper()
	s := &supervised{t: t, notices: Must(net.ListenUnixgram("unixgram", &net.UnixAddr{}))} // the kernel chooses a name
	t.Cleanup(func() { NoError(t, s.notices.Close()) })
	log := Must(os.CreateTemp(t.TempDir(), "log"))
	defer func() { NoError(t, log.Close()) }()
	s.log, cmd.Stderr, cmd.Env = log.Name(), log, append(cmd.Env, "NOTIFY_SOCKET="+s.notices.LocalAddr().String())
	for _, socket := range sockets {
		cmd.ExtraFiles = append(cmd.ExtraFiles, socket.File)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v has logged:\n%s", cmd.Args[1:], s.logged())
		}
	})
	s.Process = Run(t, cmd)
	s.expectNotice("READY=1")
	return s
}

func weftCommand(t *testing.T, args string) *exec.Cmd {
	return Command(t, "weft", strings.Fields(args)...)
}

func (s *supervised) expectNotice(want string) {
	s.t.Helper()
	NoError(s.t, s.notices.SetDeadline(time.Now().Add(Patience)))
	notice := make([]byte, 4096)
	n, err := s.notices.Read(notice)
	NoError(s.t, err)
	Equal(s.t, "the notice", string(notice[:n]), want)
}

func (s *supervised) logged() string { return string(Must(os.ReadFile(s.log))) }

func (s *supervised) awaitLog(text string) {
	s.t.Helper()
	Eventually(s.t, "the log says "+text, func() bool { return strings.Contains(s.logged(), text) })
}

func (s *supervised) signal(sig syscall.Signal) { NoError(s.t, syscall.Kill(s.PID(), sig)) }

func (s *supervised) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.expectNotice("STOPPING=1")
	s.Wait()
}

func metricsAt(t *testing.T, url string) string {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	NoError(t, err)
	defer func() { NoError(t, response.Body.Close()) }()
	return string(Must(io.ReadAll(response.Body)))
}

func TestCatServesAnInheritedSocketThroughSIGHUP(t *testing.T) {
	socket, addr := HoldAbstractSocket(t)
	cat := startService(t, weftCommand(t, "cat --listen fd://3"), socket)
	cat.signal(syscall.SIGHUP)
	conn := Must(stream.Dial(Context(t), addr, nil))
	defer func() { _ = conn.Close() }()
	Must(io.WriteString(conn, "before\n"))
	cat.Expect("before")
	cat.signal(syscall.SIGHUP)
	Must(io.WriteString(conn, "after\n"))
	cat.Expect("after")
	NoError(t, conn.Abort())
	cat.expectNotice("STOPPING=1")
}

func TestPerfServesAnInheritedSocketThroughSIGHUP(t *testing.T) {
	socket := HoldSocket(t, "tcp", "127.0.0.1:0")
	server := startService(t, weftCommand(t, "perf --listen fd://3"), socket)
	server.Expect("listening on " + socket.Addr)
	server.signal(syscall.SIGHUP)
	Equal(t, "the rows", len(perfReport(t, "stream-latency", "--size", "8", "--connect", socket.Addr).Rows), 1)
	server.stop()
}

func TestACommandThatDoesNotServeDiesOfSIGHUP(t *testing.T) {
	Need(t, !signal.Ignored(syscall.SIGHUP), "SIGHUP, which nohup ignores")
	socket, addr := HoldAbstractSocket(t)
	cmd := weftCommand(t, "cat "+addr)
	cat := Run(t, cmd)
	Eventually(t, "it dials", socket.HasDialler)
	NoError(t, syscall.Kill(cat.PID(), syscall.SIGHUP))
	ErrorSays(t, Await(t, Go(cmd.Wait)), "signal: hangup")
}

func TestOrdinaryClientsWaitForTheNextProxy(t *testing.T) {
	l := Must(stream.Listen("shm://", nil))
	defer func() { NoError(t, l.Close()) }()
	unixSocket, _ := HoldAbstractSocket(t)
	for prefix, socket := range map[string]HeldSocket{"plain://": HoldSocket(t, "tcp", "127.0.0.1:0"), "unix://": unixSocket} {
		for range 2 {
			client := dialOrdinary(t, prefix+socket.Addr)
			proxy := startService(t, weftCommand(t, "proxy plain+fd://3 "+l.Addr().String()), socket)
			proxy.Expect("listening on " + prefix + socket.Addr)
			proxy.signal(syscall.SIGHUP)
			server := Must(l.Accept())
			_, err := io.WriteString(server, "hello")
			NoError(t, errors.Join(err, server.Close()))
			Equal(t, "the greeting", string(Must(io.ReadAll(client))), "hello")
			proxy.stop()
		}
	}
}

func TestCommandsRefuseAWrongInheritedSocket(t *testing.T) {
	exposed := HoldSocket(t, "tcp", ":0")
	local, addr := HoldAbstractSocket(t)
	for args, says := range map[string]string{
		"proxy plain+fd://3 " + addr:                 "give --insecure",
		"proxy shm:// plain+fd://3":                  "only the listening side",
		"proxy plain://127.0.0.1:0 fd://4":           "only a listener",
		"queue serve --addr fd://3":                  "beyond loopback",
		"queue serve --addr shm:// --metrics fd://4": "a TCP socket is needed",
	} {
		cmd := weftCommand(t, args)
		cmd.ExtraFiles, cmd.Stderr = []*os.File{exposed.File, local.File}, nil
		out, err := cmd.CombinedOutput()
		ErrorSays(t, fmt.Errorf("%w: %s", err, out), "exit status", says)
	}
}

func TestSystemdSocketActivateStartsTheQueueHost(t *testing.T) {
	tool, err := exec.LookPath("systemd-socket-activate")
	Need(t, err == nil, "systemd-socket-activate")
	name := rand.Text()
	cmd := Command(t, "weft")
	cmd.Args = []string{tool, "--listen=@weft/" + name, "--fdname=queue", "--setenv=WEFT_TEST_ROLE", "--setenv=GORACE", cmd.Path,
		"queue", "serve", "--addr", "fd://queue"}
	cmd.Path, cmd.Stderr = tool, nil
	cmd.Env = append(cmd.Env, "SYSTEMD_LOG_TARGET=console", "SYSTEMD_LOG_LEVEL=info")
	said := bufio.NewReader(Must(cmd.StderrPipe()))
	host := Run(t, cmd)
	Equal(t, "the tool listens", strings.HasPrefix(Must(said.ReadString('\n')), "Listening on @weft/"), true)
	Equal(t, "the queues", succeeds(t, "", "ls --json --addr shm://"+name), "[]\n")
	host.Expect("listening on shm://" + name)
}
