//go:build !portable

package connect

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

// The handshake on this host: each end checks the other's credentials, the dialler sends its hello with a
// new memfd, and the listener answers with its own hello or a refusal.

func dialLocal(ctx context.Context, cfg *Config, addr Addr, hello wire.Hello) (*Conn, error) {
	socket, err := dialSocket(ctx, addr)
	if err == nil && cfg.mayBeServiceManager(socket) {
		socket, err = dialOnceAccepted(ctx, socket, addr)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	defer interruptOn(ctx, socket)()

	conn := localConn(addr)
	if err := conn.identify(cfg, socket); err != nil {
		return nil, err
	}
	err = conn.offerMemory(socket, true, func(memfd int) (err error) {
		conn.Hello, err = exchange(socket, hello, memfd)
		return err
	})
	conn.Identity = Identity{id: conn.Hello.ID, uid: conn.UID}
	return conn, err
}

// mayBeServiceManager reports whether the credentials of socket's peer may be those of a service manager, in a case where
// that matters. Until a service first listens on the socket that it inherits, diallers see the process that made it.
func (cfg *Config) mayBeServiceManager(socket *net.UnixConn) bool {
	pid, uid, gids, err := sys.PeerCredentials(socket)
	return err == nil && uid == 0 && (pid == 1 || cfg.admit(uid, gids) != nil)
}

// dialOnceAccepted sends nothing on first, and waits until a process has accepted it and hung up. A new connection then
// has the credentials of that process.
func dialOnceAccepted(ctx context.Context, first *net.UnixConn, addr Addr) (*net.UnixConn, error) {
	stop := interruptOn(ctx, first)
	_ = first.CloseWrite()
	_, _ = first.Read(make([]byte, 1)) // however it ends, the next dial finds out
	stop()
	_ = first.Close()
	return dialSocket(ctx, addr)
}

func localConn(addr Addr) *Conn {
	return &Conn{Addr: addr, Transport: "shm", Route: "the address asks for shared memory"}
}

func listenLocal(cfg *Config, addr Addr, hello wire.Hello) (*door, error) {
	if addr.Target == "" {
		addr.Target = randomName()
	}
	l, err := bind(addr, cfg.SocketMode)
	if err != nil {
		return nil, err
	}
	return localDoor(cfg, l, addr, hello), nil
}

func localDoor(cfg *Config, l net.Listener, addr Addr, hello wire.Hello) *door {
	hello.Layout = shm.Layout
	return &door{Listener: l, addr: addr, handshake: func(_ context.Context, socket net.Conn, vet func(wire.Hello) error) (*Conn, error) {
		defer func() { _ = socket.Close() }()
		conn := localConn(addr)
		err := conn.answerLocal(cfg, socket.(*net.UnixConn), hello, vet)
		if err != nil {
			answer := refusal(err)
			if _, _ = socket.Write(answer.Encode()); conn.Link != nil {
				_ = conn.Link.Close()
			}
		}
		return conn, err
	}}
}

func (c *Conn) answerLocal(cfg *Config, socket *net.UnixConn, hello wire.Hello, vet func(wire.Hello) error) (err error) {
	if err := c.identify(cfg, socket); err != nil {
		return err
	}
	if c.Hello, c.Link, err = takeMemory(socket, false); err != nil {
		return err
	}
	c.Identity = Identity{id: c.Hello.ID, uid: c.UID}
	if err = vet(c.Hello); err == nil {
		_, err = socket.Write(hello.Encode())
	}
	return err
}

// identify checks who is at the other end of socket.
func (c *Conn) identify(cfg *Config, socket *net.UnixConn) error {
	pid, uid, gids, err := sys.PeerCredentials(socket)
	if err != nil {
		return err
	}
	c.PID, c.UID, c.GID = pid, uid, gids[0]
	return cfg.admit(uid, gids)
}

// offerMemory makes a link, if pass gets its memory to the other end.
func (c *Conn) offerMemory(socket *net.UnixConn, dialler bool, pass func(memfd int) error) error {
	memfd, err := shm.NewFile()
	if err != nil {
		return err
	}
	defer sys.CloseFD(memfd)
	if err := sys.CheckDescriptor(memfd); err != nil {
		return err
	}
	link, err := shm.Open(memfd, socket, dialler)
	if err != nil {
		return err
	}
	if err := pass(memfd); err != nil {
		_ = link.Close()
		return err
	}
	c.Link = link
	return nil
}

func sendHello(socket *net.UnixConn, hello wire.Hello, memfd int) error {
	_, _, err := socket.WriteMsgUnix(hello.Encode(), unix.UnixRights(memfd), nil)
	return err
}

func exchange(socket *net.UnixConn, hello wire.Hello, memfd int) (wire.Hello, error) {
	hello.Layout = shm.Layout
	// A listener may refuse, and hang up, without reading.
	if err := sendHello(socket, hello, memfd); err != nil && !sys.Reset(err) {
		return wire.Hello{}, sys.NameLimit(err)
	}
	answer, err := wire.ReadHello(socket)
	if err == nil {
		err = refused(answer)
	}
	if err == nil {
		err = checkLayout(answer)
	}
	return answer, err
}

func checkLayout(h wire.Hello) error {
	if h.Layout != shm.Layout {
		return wire.Mismatch("ring layout", h.Layout, shm.Layout)
	}
	return nil
}

// takeMemory reads a hello, and makes a link of the memory that comes with it.
func takeMemory(socket *net.UnixConn, dialler bool) (wire.Hello, transport.Link, error) {
	r := descriptorReader{socket: socket}
	defer r.close()
	hello, err := wire.ReadHello(&r)
	if err == nil {
		err = checkLayout(hello)
	}
	switch {
	case err != nil:
		return hello, nil, err
	case len(r.fds) == 0 && r.truncated: // at the limit, recvmsg drops a descriptor and succeeds
		return hello, nil, sys.NameLimit(os.NewSyscallError("recvmsg", unix.EMFILE))
	case len(r.fds) != 1:
		return hello, nil, errs.Protocolf("the hello came with %d descriptors, not 1", len(r.fds))
	}
	link, err := shm.Open(r.fds[0], socket, dialler)
	if err != nil {
		return hello, nil, err
	}
	return hello, link, nil
}

// A descriptorReader reads a socket and keeps the descriptors that come with the bytes.
type descriptorReader struct {
	socket    *net.UnixConn
	fds       []int
	truncated bool
}

func (r *descriptorReader) Read(p []byte) (int, error) {
	if len(r.fds) > 1 {
		return 0, errs.Protocolf("the hello came with more than one descriptor")
	}
	control := make([]byte, unix.CmsgSpace(2*4))
	n, controlLen, flags, _, err := r.socket.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	r.truncated = r.truncated || flags&unix.MSG_CTRUNC != 0
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // none, in any other kind of message
		r.fds = append(r.fds, fds...)
	}
	if len(r.fds) > 0 { // the rest of the hello may never come
		if err := sys.CheckDescriptor(slices.Max(r.fds)); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func (r *descriptorReader) close() {
	for _, fd := range r.fds {
		sys.CloseFD(fd)
	}
}

// probeLocal does what a listener and a dialler do, short of meeting.
func probeLocal() error {
	socket, err := bind(Addr{"shm", randomName()}, 0)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	memfd, err := shm.NewFile()
	if err != nil {
		return err
	}
	defer sys.CloseFD(memfd)
	mapping, err := sys.MapMemfd(memfd, shm.FileSize)
	if err != nil {
		return err
	}
	return mapping.Unmap()
}

// admit reports why a process with these credentials may not share memory with this one.
func (cfg *Config) admit(uid int, gids []int) error {
	allowedGroup := func(gid int) bool { return slices.Contains(cfg.AllowGIDs, gid) }
	if uid == os.Geteuid() || slices.Contains(cfg.AllowUIDs, uid) || slices.ContainsFunc(gids, allowedGroup) {
		return nil
	}
	return fmt.Errorf("%w: uid %d is not in the AllowUIDs or AllowGIDs of uid %d", errs.ErrDenied, uid, os.Geteuid())
}
