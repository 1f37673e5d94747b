package weft_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func init() {
	roles["serve inherited"] = serveInherited
	roles["dial plainly"] = dialPlainly
	roles["be process 1"] = beProcessOne
}

func inheritedAddr(fd int) string { return fmt.Sprint("fd://", fd) }

// serveInherited echoes on descriptor 3 until it is told to stop. Its Linger leaves a loaded machine time for handshakes.
func serveInherited([]string) {
	d := Must(weft.Open(&weft.Config{Linger: Patience}))
	e := Must(d.NewEndpoint(nil))
	Say(Must(e.Listen("fd://3")).Addr().String())
	go echo(e)
	Hear()
	_ = d.Close() // it may drop an echo
}

// exchangePatiently allows only this process's own user, and leaves a loaded machine time to start the service.
func exchangePatiently(addr string) error {
	return exchange(forever, Must(Must(weft.Open(&weft.Config{PeerTimeout: Patience})).NewEndpoint(nil)), addr)
}

func dialPlainly(args []string) { Say(outcome(exchangePatiently(args[0]))) }

func withSocket(cmd *exec.Cmd, s HeldSocket) *exec.Cmd {
	cmd.ExtraFiles = []*os.File{s.File}
	return cmd
}

// onEverySocket gives f each kind of socket, and the address that diallers use for it.
func onEverySocket(t *testing.T, f func(t *testing.T, s HeldSocket, addr string)) {
	t.Run("tcp", func(t *testing.T) {
		s := HoldSocket(t, "tcp", "127.0.0.1:0")
		f(t, s, s.Addr)
	})
	t.Run("abstract", func(t *testing.T) {
		s, addr := HoldAbstractSocket(t)
		f(t, s, addr)
	})
	t.Run("file", func(t *testing.T) {
		s := HoldSocket(t, "unix", publicDir(t)+"/s")
		NoError(t, os.Chmod(s.Addr, 0o666))
		f(t, s, "shm://"+s.Addr)
	})
}

func TestADialWaitsForTheNextProcess(t *testing.T) {
	onEverySocket(t, func(t *testing.T, s HeldSocket, addr string) {
		e := newEndpoint(t, nil)
		for _, killed := range []bool{false, true, false} {
			echoed := Go(func() error { return exchange(Context(t), e, addr) })
			Eventually(t, "the dial waits", s.HasDialler)
			server := Run(t, withSocket(Command(t, "serve inherited"), s))
			server.Expect(addr)
			NoError(t, Await(t, echoed))
			if killed {
				server.Kill()
			} else {
				server.Tell("stop")
				server.Wait()
			}
		}
	})
}

func TestNoDialFailsAcrossRestarts(t *testing.T) {
	onEverySocket(t, func(t *testing.T, s HeldSocket, addr string) {
		e := newEndpoint(t, nil)
		ctx, stop := context.WithCancel(Context(t))
		var diallers sync.WaitGroup
		defer diallers.Wait()
		defer stop()
		var dials atomic.Int64
		for range 4 {
			diallers.Go(func() {
				for ctx.Err() == nil {
					if p, err := e.Dial(ctx, addr); err == nil {
						_ = p.Close() // the server may have gone
					} else if ctx.Err() == nil {
						t.Error(err)
					}
					dials.Add(1)
				}
			})
		}
		for range 5 {
			server, before := Run(t, withSocket(Command(t, "serve inherited"), s)), dials.Load()
			Eventually(t, "this server has had dials", func() bool { return dials.Load() > before+8 })
			server.Tell("stop")
			server.Wait()
		}
	})
}

func TestADialInItsHandshakeMovesToTheNextListener(t *testing.T) {
	s := HoldSocket(t, "tcp", "127.0.0.1:0")
	cfg := &weft.Config{TLS: Authority("restart").Mutual("server"), Linger: Patience}
	listen := func(name string) *weft.Listener {
		d := Must(weft.Open(cfg))
		t.Cleanup(func() { NoError(t, d.Close()) })
		return Must(Must(d.NewEndpoint(&weft.EndpointConfig{Name: name})).Listen(inheritedAddr(s.FD)))
	}
	old := listen("old")

	client, closed := Authority("restart").Mutual("client"), make(chan error, 1)
	closeOld := sync.OnceFunc(func() {
		listeners := socketCopies(s.FD)
		go func() { closed <- old.Close() }()
		Eventually(t, "the old listener has stopped accepting", func() bool { return socketCopies(s.FD) < listeners })
		listen("new")
	})
	client.VerifyConnection = func(tls.ConnectionState) error {
		closeOld()
		return nil
	}
	p, err := newEndpoint(t, &weft.Config{TLS: client}).Dial(Context(t), s.Addr)
	NoError(t, errors.Join(err, Await(t, closed)))
	Equal(t, "who has answered", p.Info().Name, "new")
}

// socketCopies counts the descriptors of this process that lead to the same socket as fd.
func socketCopies(fd int) (n int) {
	socket := Must(os.Readlink(fmt.Sprint("/proc/self/fd/", fd)))
	for _, entry := range Must(os.ReadDir("/proc/self/fd")) {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target == socket {
			n++
		}
	}
	return n
}

func TestADiallerGivesUpOnAListenerThatAlwaysRestarts(t *testing.T) {
	l := Must(net.ListenUnix("unix", &net.UnixAddr{Name: publicDir(t) + "/s"}))
	answer := wire.Hello{Verdict: wire.Failed, Reason: "the listener is restarting; dial again"} // the text is part of the protocol
	dials := 0
	served := Go(func() error {
		for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
			Must(socket.Write(answer.Encode()))
			Must(0, socket.Close())
			dials++
		}
		return nil
	})
	_, err := newEndpoint(t, nil).Dial(Context(t), "shm://"+l.Addr().String())
	ErrorSays(t, err, "restarting")
	NoError(t, errors.Join(l.Close(), Await(t, served)))
	Equal(t, "the dials", dials, 16)
}

func TestClosingAnInheritedListenerNeverHangs(t *testing.T) {
	s := HoldSocket(t, "tcp", "127.0.0.1:0")
	l := Must(newEndpoint(t, &weft.Config{PeerTimeout: 2 * Patience, Linger: 1}).Listen(inheritedAddr(s.FD)))
	NoError(t, unix.SetNonblock(s.FD, false)) // as when the parent starts another process with the socket
	silent := dialTCP(t, s.Addr)
	Eventually(t, "the connection is accepted", func() bool { return !s.HasDialler() })
	Eventually(t, "accepting cannot block", func() bool {
		return Must(unix.FcntlInt(uintptr(s.FD), unix.F_GETFL, 0))&unix.O_NONBLOCK != 0
	})
	NoError(t, Await(t, Go(l.Close)))
	Must(io.ReadAll(silent))
}

func byOtherUser(cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Dir = "/proc/self/exe", "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: otherUser, Gid: otherGroup}}
	return cmd
}

// The kernel shows a dialler the user who called listen, and with socket activation that is root.
func TestUsersAreCheckedAgainstTheServiceAndNotItsParent(t *testing.T) {
	needRoot(t)
	s, addr := HoldAbstractSocket(t)
	first := Run(t, byOtherUser(Command(t, "dial plainly", addr)))
	Eventually(t, "the first dial waits", s.HasDialler)
	Run(t, byOtherUser(withSocket(Command(t, "serve inherited"), s)))
	first.Expect("ok")
	Run(t, byOtherUser(Command(t, "dial plainly", addr))).Expect("ok")
	err := exchange(Context(t), newEndpoint(t, &weft.Config{AllowUIDs: []int{otherUser}}), addr)
	ErrorSays(t, err, "denied by the listener")
}

// beProcessOne holds a socket as root, dials it, and then starts a service of another user, which allows root.
func beProcessOne(args []string) {
	socket := Must(Must(net.ListenUnix("unix", &net.UnixAddr{Name: args[0]})).File())
	echoed := Go(func() error { return exchangePatiently("shm://" + args[0]) })
	for held := (HeldSocket{FD: int(socket.Fd())}); !held.HasDialler(); {
		runtime.Gosched()
	}
	service := byOtherUser(exec.Command("/proc/self/exe", "fd://3"))
	service.Env, service.ExtraFiles = append(os.Environ(), "WEFT_TEST_ROLE=serve"), []*os.File{socket}
	Must(service.StdinPipe())
	Must(0, service.Start())
	Say(outcome(<-echoed))
	runtime.KeepAlive(service)
}

func TestADiallerThatAllowsRootDoesNotTakeAServiceForRoot(t *testing.T) {
	needRoot(t)
	cmd := Command(t, "be process 1", publicDir(t)+"/s")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	probe := exec.CommandContext(t.Context(), "/bin/sh", "-c", ":")
	probe.SysProcAttr = cmd.SysProcAttr
	Need(t, probe.Run() == nil, "the right to make namespaces")
	Run(t, cmd).Expect("denied")
}

// inheritable returns a descriptor as a parent leaves it: open across exec.
func inheritable(t *testing.T, fd int) int {
	dup := Must(unix.Dup(fd))
	t.Cleanup(func() { NoError(t, unix.Close(dup)) })
	return dup
}

func TestChildrenDoNotInheritAnInheritedSocket(t *testing.T) {
	baseline := Start(t, "descriptors").Line()
	s, _ := HoldAbstractSocket(t)
	Must(newEndpoint(t, nil).Listen(inheritedAddr(inheritable(t, s.FD))))
	Start(t, "descriptors").Expect(baseline)
}

func TestAWrongDescriptorIsRefusedAndLeftAlone(t *testing.T) {
	t.Chdir(publicDir(t))
	socket := func(family, kind int) int {
		fd := Must(unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0))
		t.Cleanup(func() { NoError(t, unix.Close(fd)) })
		return fd
	}
	file := Must(os.Create("file"))
	defer func() { NoError(t, file.Close()) }()
	abstract, _ := HoldAbstractSocket(t)
	withCredentials, _ := HoldAbstractSocket(t)
	NoError(t, unix.SetsockoptInt(withCredentials.FD, unix.SOL_SOCKET, unix.SO_PASSCRED, 1))
	for _, c := range []struct {
		fd   int
		cfg  weft.Config
		says string
	}{
		{fd: int(file.Fd()), says: "no socket was passed"},
		{fd: socket(unix.AF_INET, unix.SOCK_STREAM), says: "does not listen"},
		{fd: socket(unix.AF_INET, unix.SOCK_DGRAM), says: "neither a TCP socket nor"},
		{fd: HoldSocket(t, "unixpacket", "packets").FD, says: "neither a TCP socket nor"},
		{fd: HoldSocket(t, "unix", "relative").FD, says: "absolute path"},
		{fd: HoldSocket(t, "unix", fmt.Sprint("@other/", os.Getpid())).FD, says: "@weft/NAME"},
		{fd: withCredentials.FD, says: "PassCredentials"},
		{fd: HoldSocket(t, "tcp", ":0").FD, says: "beyond loopback"},
		{fd: HoldSocket(t, "tcp4", ":0").FD, says: "beyond loopback"},
		{fd: HoldSocket(t, "tcp", "127.0.0.1:0").FD, cfg: weft.Config{TLS: &tls.Config{}}, says: "no certificate"},
		{fd: abstract.FD, cfg: weft.Config{Transports: []string{"tcp"}}, says: "leaves out shm"},
	} {
		fd := uintptr(inheritable(t, c.fd))
		flags := func() string {
			return fmt.Sprint(Must(unix.FcntlInt(fd, unix.F_GETFD, 0)), Must(unix.FcntlInt(fd, unix.F_GETFL, 0)))
		}
		before := flags()
		_, err := newEndpoint(t, &c.cfg).Listen(inheritedAddr(int(fd)))
		ErrorSays(t, err, fmt.Sprint("descriptor ", fd), c.says)
		Equal(t, "the flags after "+c.says, flags(), before)
	}
	e := newEndpoint(t, nil)
	_, err := e.Listen("fd://2000000000")
	ErrorIs(t, err, syscall.EBADF)
	_, err = e.Listen("fd://")
	ErrorSays(t, err, "bad address", "fd://NAME")
	_, err = e.Dial(t.Context(), inheritedAddr(abstract.FD))
	ErrorSays(t, err, "only a listener")
}

// Package net listens with Multipath TCP where it can, so that is what a parent written in Go passes on.
func TestAnInheritedSocketBeyondLoopbackTakesASecret(t *testing.T) {
	l := Must(net.ListenTCP("tcp", nil))
	file := Must(l.File())
	defer func() { NoError(t, errors.Join(l.Close(), file.Close())) }()
	addr := echoServer(t, &weft.Config{Secret: secret}, inheritedAddr(int(file.Fd())))
	for _, addr := range []string{addr, "tcp://" + addr} {
		NoError(t, exchange(Context(t), newEndpoint(t, &weft.Config{Secret: secret}), addr))
		ErrorIs(t, exchange(Context(t), newEndpoint(t, nil), addr), weft.ErrDenied)
	}
}

func TestInheritedSocketsAreFoundByName(t *testing.T) {
	s, addr := HoldAbstractSocket(t)
	names := strings.Repeat("other:", s.FD-3) + "api"
	self, count := strconv.Itoa(os.Getpid()), strconv.Itoa(s.FD-2)
	for _, c := range []struct{ pid, count, names, listen, says string }{
		{self, count, names, "fd://api", addr},
		{"", count, names, "fd://api", addr},
		{self + "0", count, names, "fd://api", "another process"},
		{self + "0", count, names, inheritedAddr(s.FD), "another process"},
		{self, count, names, "fd://missing", "no socket has that name"},
		{self, "2", "api:api", "fd://api", "several sockets"},
		{self, "1", "other:api", "fd://api", "not the number of names"},
		{self, "1", "", "fd://api", "LISTEN_FDNAMES is not set"},
	} {
		t.Setenv("LISTEN_PID", c.pid)
		t.Setenv("LISTEN_FDS", c.count)
		t.Setenv("LISTEN_FDNAMES", c.names)
		if l, err := newEndpoint(t, nil).Listen(c.listen); err == nil {
			Equal(t, "the address", l.Addr().String(), c.says)
		} else {
			ErrorSays(t, err, c.says)
		}
	}
}
