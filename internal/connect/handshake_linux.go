package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

// The handshake on this host: each end checks the other's credentials, the dialler sends its hello with a
// new memfd, and the listener answers with its own hello or a refusal.

func dialLocal(ctx context.Context, cfg *Config, addr Addr, hello wire.Hello) (*Conn, error) {
	socket, err := dialSocket(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	defer interruptOn(ctx, socket)()

	conn, err := identify(cfg, addr, socket)
	if err == nil {
		err = conn.offerMemory(socket, hello)
	}
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, ctx.Err()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, unix.ECONNRESET):
		return nil, fmt.Errorf("%w: the listener hung up during the handshake", errs.ErrPeerLost)
	}
	return nil, err
}

// interruptOn makes the end of ctx end the calls on socket, until stop.
func interruptOn(ctx context.Context, socket *net.UnixConn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
}

// identify checks who is at the other end of socket.
func identify(cfg *Config, addr Addr, socket *net.UnixConn) (*Conn, error) {
	pid, uid, gids, err := sys.PeerCredentials(socket)
	if err != nil {
		return nil, err
	}
	conn := &Conn{Addr: addr, Route: "the address asks for shared memory", PID: pid, UID: uid, GID: gids[0]}
	return conn, cfg.admit(uid, gids)
}

// offerMemory is the dialler's side.
func (c *Conn) offerMemory(socket *net.UnixConn, hello wire.Hello) error {
	memfd, err := shm.NewFile()
	if err != nil {
		return err
	}
	defer sys.CloseFD(memfd)
	link, err := shm.Open(memfd, socket, true)
	if err != nil {
		return err
	}
	if c.Hello, err = exchange(socket, hello, memfd); err != nil {
		_ = link.Close()
		return err
	}
	c.Link = link
	return nil
}

func exchange(socket *net.UnixConn, hello wire.Hello, memfd int) (wire.Hello, error) {
	hello.Layout = shm.Layout
	_, _, err := socket.WriteMsgUnix(hello.Encode(), unix.UnixRights(memfd), nil)
	// A listener may refuse, and hang up, without reading.
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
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

// takeMemory is the listener's side, up to the answer.
func (c *Conn) takeMemory(socket *net.UnixConn) (err error) {
	r := descriptorReader{socket: socket}
	defer r.close()
	if c.Hello, err = wire.ReadHello(&r); err != nil {
		return err
	}
	if err := checkLayout(c.Hello); err != nil {
		return err
	}
	if len(r.fds) == 0 && r.truncated { // at the limit, recvmsg drops a descriptor and succeeds
		return sys.NameLimit(os.NewSyscallError("recvmsg", unix.EMFILE))
	}
	if len(r.fds) != 1 {
		return errs.Protocolf("the hello came with %d descriptors, not 1", len(r.fds))
	}
	link, err := shm.Open(r.fds[0], socket, false)
	if err == nil {
		c.Link = link
	}
	return err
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
	defer func() { _ = socket.close() }()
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

// refusal returns the hello that tells a dialler of err. It gives nothing else away.
func refusal(err error) wire.Hello {
	h := wire.Hello{Verdict: wire.Failed, Reason: err.Error()}
	if errors.Is(err, errs.ErrDenied) {
		h.Verdict = wire.Denied
	} else if errors.Is(err, errs.ErrProtocol) {
		h.Verdict = wire.Malformed
	}
	return h
}

// refused returns the error for a listener's hello, if that is a refusal.
func refused(h wire.Hello) error {
	switch h.Verdict {
	case wire.Accepted:
		return nil
	case wire.Denied:
		return fmt.Errorf("%w by the listener: %q", errs.ErrDenied, h.Reason)
	case wire.Malformed:
		return fmt.Errorf("%w, says the listener: %q", errs.ErrProtocol, h.Reason)
	default:
		return fmt.Errorf("the listener failed: %q", h.Reason)
	}
}
