package connect

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/framing"
	"github.com/weft/weft/internal/transport/tcp"
	"github.com/weft/weft/internal/wire"
)

// The handshake over TCP, after that of TLS if there is one. Each line is a hello, and the listener may answer with
// a refusal instead:
//
//	dialler    a nonce, and whether it has a secret
//	listener   likewise
//	dialler    who it is, and a meeting place if it would share memory; then its proof of the secret
//	listener   who it is, and whether it has gone to that place; then its proof
//	dialler    only if it has: whether the memory that it left there is good
//
// rdma.go has what may follow. So a stranger learns nothing of a listener, and gets no proof to test guesses against.

func dialNetwork(ctx context.Context, cfg *Config, addr Addr, hello wire.Hello) (*Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: leaveReserve}
	dialer.SetMultipathTCP(false)
	socket, err := dialer.DialContext(ctx, "tcp", addr.Target)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case sys.Refused(err):
		return nil, fmt.Errorf("nobody listens there: %w", cause(err))
	case err != nil:
		return nil, cause(err)
	}
	g := newGreeting(cfg, addr, socket, true)
	stop := interruptOn(ctx, socket)
	if err = g.dial(ctx, hello); !stop() && err == nil {
		err = ctx.Err()
	}
	conn, err := g.finish(err)
	if conn == nil {
		_ = socket.Close()
	}
	return conn, explainTLS(err)
}

// A greeting is one end's handshake over TCP.
type greeting struct {
	*Conn
	cfg     *Config
	socket  *tcp.Conn
	talk    transcript
	pending transport.PendingLink // once RDMA is chosen
}

func newGreeting(cfg *Config, addr Addr, socket net.Conn, dialler bool) *greeting {
	g := &greeting{cfg: cfg, socket: tcp.NewConn(socket.(*net.TCPConn)), Conn: &Conn{
		Addr: addr, Local: addrPort(socket.LocalAddr()), Remote: addrPort(socket.RemoteAddr()), UID: -1, GID: -1,
	}}
	g.talk = newTranscript(g.socket, cfg.Secret, dialler)
	return g
}

func addrPort(a net.Addr) netip.AddrPort {
	full := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(full.Addr().Unmap(), full.Port())
}

func (g *greeting) dial(ctx context.Context, hello wire.Hello) (err error) {
	if err := g.socket.Prepare(); err != nil {
		return err
	}
	if err := g.dialTLS(); err != nil {
		return err
	}
	if err := g.talk.say(g.talk.opening()); err != nil {
		return err
	}
	if err := g.talk.hearOpening(); err != nil {
		return err
	}
	place := g.offerMeeting(&hello)
	defer place.close()
	if err := g.introduce(hello); err != nil {
		return err
	}
	if err := g.hearIntroduction(); err != nil {
		return err
	}
	if err := g.concludeMeeting(ctx, place); err != nil {
		return err
	}
	return g.tryRDMA(ctx)
}

func (g *greeting) answer(ctx context.Context, hello wire.Hello, vet func(wire.Hello) error) error {
	if err := g.acceptTLS(); err != nil {
		return err
	}
	if err := g.talk.hearOpening(); err != nil {
		return err
	}
	if err := g.talk.say(g.talk.opening()); err != nil {
		return err
	}
	if err := g.hearIntroduction(); err != nil {
		return err
	}
	if err := vet(g.Hello); err != nil {
		return err
	}
	if err := g.socket.Prepare(); err != nil {
		return err
	}
	if err := g.attendMeeting(ctx, &hello); err != nil {
		return err
	}
	if err := g.introduce(hello); err != nil {
		return err
	}
	if err := g.hearConclusion(); err != nil {
		return err
	}
	return g.tryRDMA(ctx)
}

func (g *greeting) introduce(hello wire.Hello) error {
	hello.Layout, hello.SeenAs = framing.Layout, certificateName(g.TLS)
	if g.whyNotTCP() != nil {
		hello.Flags |= wire.NoTCP
	}
	if g.whyNotRDMA() == nil {
		hello.Flags |= wire.HasRDMA | wire.ChoosesPorts
	}
	return g.talk.sayProven(hello)
}

func (g *greeting) hearIntroduction() (err error) {
	if g.Hello, err = g.talk.hearProven(); err == nil && g.Hello.Layout != framing.Layout {
		err = wire.Mismatch("TCP framing", g.Hello.Layout, framing.Layout)
	}
	g.Identity = Identity{id: g.Hello.ID, uid: -1, certificate: certificateName(g.TLS), seenAs: g.Hello.SeenAs}
	var anonymous [sha256.Size]byte
	if len(g.cfg.Secret) > 0 && (g.Identity.certificate == anonymous || g.Identity.seenAs == anonymous) {
		g.Identity.certificate, g.Identity.seenAs = anonymous, anonymous // then the secret is all that a dialler shows
	}
	return err
}

// finish turns a handshake that has ended with err into a connection, which then owns the socket.
func (g *greeting) finish(err error) (*Conn, error) {
	defer g.socket.Release()
	switch {
	case err != nil && g.Link != nil:
		_ = g.Link.Close()
	case err != nil:
		g.closePending()
	case g.pending != nil:
		err = g.linkByRDMA()
	case g.Link != nil:
		_ = g.socket.Close()
	default:
		g.Transport = "tcp"
		g.Link, err = g.socket.Link(g.cfg.PeerTimeout)
	}
	if err != nil {
		return nil, err
	}
	return g.Conn, nil
}

var errExposed = errs.Deniedf("listening beyond loopback admits anyone who can reach it; " +
	"set Config.Secret (--secret-file), Config.TLS (--tls-cert) or, on a network that you trust, Config.Insecure (--insecure)")

// ResolveListening returns where to listen. Beyond loopback it returns the refusal instead, unless that is allowed.
func ResolveListening(hostPort string, allowed bool, refusal error) (*net.TCPAddr, error) {
	local, err := net.ResolveTCPAddr("tcp", hostPort)
	if err == nil && !allowed && !local.IP.IsLoopback() {
		return nil, refusal
	}
	return local, err
}

func (cfg *Config) forOtherHosts() bool { return len(cfg.Secret) > 0 || cfg.TLS != nil || cfg.Insecure }

// resolveListening returns where to listen, or why cfg does not allow listening there.
func (cfg *Config) resolveListening(addr Addr) (*net.TCPAddr, error) {
	local, err := ResolveListening(addr.Target, cfg.forOtherHosts(), errExposed)
	switch {
	case err != nil:
		return nil, err
	case cfg.TLS != nil && len(cfg.TLS.Certificates) == 0 && cfg.TLS.GetCertificate == nil && cfg.TLS.GetConfigForClient == nil:
		return nil, errors.New("Config.TLS has no certificate, which a listener needs")
	}
	return local, nil
}

func listenNetwork(cfg *Config, addr Addr, hello wire.Hello) (*door, error) {
	local, err := cfg.resolveListening(addr)
	if err != nil {
		return nil, err
	}
	if addr.Transport == "rdma" {
		if err := cfg.Probe("rdma"); err != nil {
			return nil, err
		}
	}
	config := net.ListenConfig{KeepAlive: -1, Control: leaveReserve}
	config.SetMultipathTCP(false) // the links' probes and options are those of plain TCP
	l, err := config.Listen(context.Background(), "tcp", local.String())
	if err != nil {
		return nil, cause(err)
	}
	if cfg.forOtherHosts() {
		WarnOfLoopback(cfg.Logger, addr.Target, l.Addr().String())
	}
	return networkDoor(cfg, hangingUp{l}, addr.withPort(l.Addr().(*net.TCPAddr).Port), hello), nil
}

func networkDoor(cfg *Config, l net.Listener, addr Addr, hello wire.Hello) *door {
	return &door{Listener: l, addr: addr, handshake: func(ctx context.Context, socket net.Conn, vet func(wire.Hello) error) (*Conn, error) {
		g := newGreeting(cfg, addr, socket, false)
		refusal := g.answer(ctx, hello, vet)
		conn, err := g.finish(refusal)
		if refusal != nil {
			g.turnAway(ctx, socket.(*net.TCPConn), refusal)
		} else if err != nil { // the dialler already expects frames
			_ = socket.Close()
		}
		return conn, explainTLS(err)
	}}
}

// refusalPatience is how long a listener waits for a dialler to have read its refusal.
const refusalPatience = time.Second

// turnAway tells a dialler why, in its own language. Closing with anything unread would send a reset, which may
// overtake that, so it reads on for a moment.
func (g *greeting) turnAway(ctx context.Context, socket *net.TCPConn, why error) {
	answer := refusal(why)
	if errors.Is(why, errHTTP) {
		_, _ = io.WriteString(socket, httpRefusal)
	} else {
		_, _ = g.socket.Write(answer.Encode())
	}
	_ = socket.CloseWrite()
	if ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, refusalPatience)
		defer cancel()
		defer interruptOn(ctx, socket)()
		_, _ = io.CopyN(io.Discard, socket, 64<<10)
	}
	_ = socket.Close()
}
