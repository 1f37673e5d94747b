package weft_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

func dialSocket(t *testing.T, path string) *net.UnixConn {
	socket := Must(net.DialUnix("unix", nil, &net.UnixAddr{Name: path}))
	t.Cleanup(func() { _ = socket.Close() })
	NoError(t, socket.SetDeadline(time.Now().Add(Patience)))
	return socket
}

// greet plays the dialler's side of the handshake by hand, and returns the answer.
func greet(t *testing.T, path string, hello []byte, fds ...int) (*net.UnixConn, wire.Hello) {
	socket := dialSocket(t, path)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := socket.WriteMsgUnix(hello, rights, nil)
	NoError(t, err)
	return socket, Must(wire.ReadHello(socket))
}

func goodHello() []byte { return (&wire.Hello{Layout: shm.Layout}).Encode() }

const allSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

func memfd(t *testing.T, flags int, size int64, seals int) int {
	fd, err := unix.MemfdCreate("hostile", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING|flags)
	Need(t, err == nil, "a kernel with hugetlbfs")
	t.Cleanup(func() { sys.CloseFD(fd) })
	NoError(t, unix.Ftruncate(fd, size))
	Must(unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals))
	return fd
}

func TestABadHandshakeIsAProtocolError(t *testing.T) {
	good := func(t *testing.T) int { return memfd(t, 0, shm.FileSize, allSeals) }
	one := func(flags int, size int64, seals int) func(*testing.T) []int {
		return func(t *testing.T) []int { return []int{memfd(t, flags, size, seals)} }
	}
	otherVersion := goodHello()
	otherVersion[4] = 9
	cases := []struct {
		name, reason string
		hello        []byte
		fds          func(*testing.T) []int
	}{
		{"unsealed", "sealed", goodHello(), one(0, shm.FileSize, 0)},
		{"shrinkable", "sealed", goodHello(), one(0, shm.FileSize, allSeals&^unix.F_SEAL_SHRINK)},
		{"read-only", "not writable", goodHello(), one(0, shm.FileSize, allSeals|unix.F_SEAL_WRITE)},
		{"too small", "4096 bytes", goodHello(), one(0, 4096, allSeals)},
		{"too large", "bytes, not", goodHello(), one(0, shm.FileSize+4096, allSeals)},
		{"hugetlb", "tmpfs", goodHello(), one(unix.MFD_HUGETLB, 1<<30, allSeals)},
		{"no file", "sealed", goodHello(), func(*testing.T) []int { return []int{0} }},
		{"no descriptor", "0 descriptors", goodHello(), func(*testing.T) []int { return nil }},
		{"many descriptors", "descriptor", goodHello(), func(t *testing.T) []int { return slices.Repeat([]int{good(t)}, 40) }},
		{"other version", "version 9, this end has version 1", otherVersion, one(0, shm.FileSize, allSeals)},
		{"other layout", "layout version 7, this end has version 1", (&wire.Hello{Layout: 7}).Encode(), one(0, shm.FileSize, allSeals)},
		{"other protocol", "not Weft", []byte("GET / HTTP/1.1\r\n\r\n"), func(*testing.T) []int { return nil }},
	}
	path := publicDir(t) + "/s"
	addr, honest := echoServer(t, nil, "shm://"+path), newEndpoint(t, nil)
	before := openFiles()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			_, answer := greet(t, path, c.hello, c.fds(t)...)
			Equal(t, "the verdict", answer.Verdict, wire.Malformed)
			ErrorSays(t, errors.New(answer.Reason), weft.ErrProtocol.Error(), c.reason)
		})
	}
	NoError(t, exchange(Context(t), honest, addr))
	Eventually(t, "no descriptor is left over", func() bool { return openFiles() <= before })
}

func TestADiallerDistrustsTheListener(t *testing.T) {
	otherVersion := goodHello()
	otherVersion[4] = 9
	for _, c := range []struct {
		answer []byte
		want   error
		says   string
	}{
		{otherVersion, weft.ErrProtocol, "version 9, this end has version 1"},
		{(&wire.Hello{Layout: 7}).Encode(), weft.ErrProtocol, "layout version 7"},
		{[]byte("SSH-2.0-\x1b[2J"), weft.ErrProtocol, "not Weft"},
		{(&wire.Hello{Verdict: wire.Malformed, Reason: "bad\x1b"}).Encode(), weft.ErrProtocol, `bad\x1b`},
		{goodHello()[:12], weft.ErrPeerLost, "hung up"},
		{goodHello(), weft.ErrPeerLost, "without closing"},
	} {
		path := publicDir(t) + "/s"
		l := Must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
		answered := Go(func() error {
			socket := Must(l.Accept())
			Must(wire.ReadHello(socket))
			Must(socket.Write(c.answer))
			return errors.Join(socket.Close(), l.Close())
		})
		_, err := newEndpoint(t, nil).Dial(Context(t), "shm://"+path)
		ErrorIs(t, err, c.want)
		ErrorSays(t, err, c.says)
		NoError(t, Await(t, answered))
	}
}

func TestSilentConnectionsBlockNobodyAndEnd(t *testing.T) {
	path := publicDir(t) + "/s"
	addr := echoServer(t, &weft.Config{PeerTimeout: time.Second}, "shm://"+path)
	var silent []*net.UnixConn
	for range 50 {
		silent = append(silent, dialSocket(t, path))
	}
	NoError(t, exchange(Context(t), newEndpoint(t, nil), addr))
	for _, socket := range silent {
		Must(io.ReadAll(socket))
	}
}

func TestRandomBytesInTheRing(t *testing.T) {
	path := publicDir(t) + "/s"
	e := newEndpoint(t, nil)
	addr := Must(e.Listen("shm://" + path)).Addr().String()
	go echo(e)
	honest := newEndpoint(t, nil)
	for seed := range uint64(50) {
		fd := memfd(t, 0, shm.FileSize, allSeals)
		socket, answer := greet(t, path, goodHello(), fd)
		Equal(t, "the verdict", answer.Verdict, wire.Accepted)
		var victim *weft.Peer
		Eventually(t, "the peer is there", func() bool {
			if peers := e.Peers(); len(peers) == 1 {
				victim = peers[0]
			}
			return victim != nil
		})
		pending := Go(func() error { return victim.Send(forever, 0, nil) }) // it never gets credit

		Must(unix.Pwrite(fd, Pattern(seed, shm.FileSize), 0))
		_, _ = socket.Write([]byte{0}) // the victim may have hung up already
		ErrorIs(t, Await(t, pending), weft.ErrProtocol)
		ErrorIs(t, victim.Err(), weft.ErrProtocol)
	}
	NoError(t, exchange(Context(t), honest, addr))
}

// records is a slog.Handler that passes on each event's message.
type records struct {
	slog.Handler
	events chan string
	also   func()
}

func (r records) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (r records) Handle(_ context.Context, record slog.Record) error {
	r.also()
	r.events <- record.Message
	return nil
}

func TestRareEventsAreLogged(t *testing.T) {
	var e *weft.Endpoint
	handler := records{events: make(chan string, 16), also: func() { e.Stats() }} // a handler may call Weft
	e = newEndpoint(t, &weft.Config{Logger: slog.New(handler)})
	path := publicDir(t) + "/s"
	addr := Must(e.Listen("shm://" + path)).Addr().String()
	go echo(e)
	NoError(t, exchange(Context(t), newEndpoint(t, nil), addr))

	greet(t, path, goodHello())
	Equal(t, "the first warning", Await(t, handler.events), "weft: connection refused")
	visitor := Start(t, "serve", "shm://")
	Must(e.Dial(Context(t), visitor.Line()))
	visitor.Kill()
	Equal(t, "the second warning", Await(t, handler.events), "weft: peer lost")
}
