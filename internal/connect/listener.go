package connect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// RestFromAccepting is the pause after an error in accepting, which would otherwise come again at once.
func RestFromAccepting(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(50 * time.Millisecond):
	}
}

// A door is a listening socket of some kind.
type door struct {
	net.Listener
	addr Addr
	// handshake closes the socket or hands it to a link, and tells a dialler why it is refused. It has vet
	// decide on the dialler's hello before it answers that.
	handshake func(ctx context.Context, socket net.Conn, vet func(wire.Hello) error) (*Conn, error)
}

// A Gate limits the connections that a listener completes.
type Gate interface {
	// Enter waits until there is room for one more. Leave undoes it, for one whose handshake has failed after all.
	Enter(ctx context.Context) error
	Leave()
}

// hangingUp is a listener whose Close takes effect at once, even while a child between fork and exec has a copy.
type hangingUp struct{ net.Listener }

func (l hangingUp) SyscallConn() (syscall.RawConn, error) {
	return l.Listener.(syscall.Conn).SyscallConn()
}

func (l hangingUp) Close() error {
	sys.HangupConn(l)
	return l.Listener.Close()
}

// A Listener accepts connections until Close.
type Listener struct {
	Addr Addr

	cfg     *Config
	streams bool
	gate    Gate
	accept  func(*Conn)
	door    *door
	spare   int // a descriptor to give up at the limit, so that a dialler can be told; or -1

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
}

// Listen starts a listener. Each connection goes to accept, on a goroutine of its own. The gate may be nil.
func Listen(cfg *Config, address string, hello wire.Hello, gate Gate, accept func(*Conn)) (*Listener, error) {
	addr, err := cfg.parse(address)
	if err == nil {
		err = sys.CheckRoom(headroom)
	}
	if err != nil {
		return nil, err
	}
	listen := listenNetwork
	if addr.Transport == "shm" {
		listen = listenLocal
	}
	door, err := listen(cfg, addr, hello)
	if err != nil {
		return nil, err
	}
	l := &Listener{Addr: door.addr, cfg: cfg, streams: hello.Flags&wire.Stream != 0, gate: gate, accept: accept, door: door, spare: -1}
	if err := l.keepSpare(); err != nil {
		return nil, errors.Join(err, door.Close())
	}
	l.life, l.stop = context.WithCancel(context.Background())
	l.running.Go(l.serve)
	return l, nil
}

// Bound returns the address of the listening socket itself.
func (l *Listener) Bound() net.Addr { return l.door.Addr() }

// Close stops accepting, and ends the handshakes in progress. It does not wait for calls of accept.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.stop()
		err = l.door.Close()
		l.running.Wait()
	})
	return err
}

func (l *Listener) serve() {
	defer l.dropSpare()
	for l.life.Err() == nil {
		socket, err := l.door.Accept()
		switch {
		case err == nil:
			l.greet(socket)
		case sys.OutOfDescriptors(err) && l.spare >= 0:
			l.makeRoom()
		case l.life.Err() == nil:
			l.cfg.Logger.Error("weft: cannot accept", "addr", l.Addr.String(), "err", cause(err))
			RestFromAccepting(l.life)
		}
	}
}

// makeRoom gives up the spare only for a dialler that waits. At the limit accepting fails without one too, and whatever
// else the program opened would get the descriptor.
func (l *Listener) makeRoom() {
	if sys.Readable(l.door.Listener.(syscall.Conn)) {
		l.dropSpare()
	} else {
		RestFromAccepting(l.life)
	}
}

func (l *Listener) keepSpare() (err error) {
	if l.spare < 0 {
		if l.spare, err = sys.SpareFD(); err != nil {
			l.spare = -1
		}
	}
	return err
}

func (l *Listener) dropSpare() {
	if l.spare >= 0 {
		sys.CloseFD(l.spare)
		l.spare = -1
	}
}

func (l *Listener) greet(socket net.Conn) {
	if err := cmp.Or(sys.CheckConn(socket.(syscall.Conn)), l.keepSpare()); err != nil {
		l.refuseAtOnce(socket, err)
		_ = l.keepSpare()
		return
	}
	l.running.Add(1)
	go func() {
		conn, err := l.handshake(socket)
		if err != nil {
			l.logRefusal(socket, err)
		}
		if l.running.Done(); err == nil {
			l.accept(conn)
		}
	}()
}

// refuseAtOnce waits for nothing from the dialler, so that a silent one cannot keep the descriptor.
func (l *Listener) refuseAtOnce(socket net.Conn, why error) {
	answer := refusal(why)
	text := answer.Encode()
	if l.cfg.TLS != nil && l.Addr.Transport != "shm" {
		text = append([]byte(closeNotify), text...)
	}
	_, _ = socket.Write(text)
	_ = socket.Close()
	l.logRefusal(socket, why)
}

func (l *Listener) handshake(socket net.Conn) (*Conn, error) {
	ctx, cancel := context.WithTimeout(l.life, l.cfg.PeerTimeout)
	defer cancel()
	defer interruptOn(ctx, socket)()
	entered := false
	conn, err := l.door.handshake(ctx, socket, func(dialler wire.Hello) (err error) {
		if err = l.checkKind(dialler); err == nil && l.gate != nil {
			err = l.gate.Enter(ctx)
			entered = err == nil
		}
		if err == nil {
			err = sys.CheckRoom(headroom)
		}
		return err
	})
	if err != nil && entered {
		l.gate.Leave()
	}
	return conn, err
}

func (l *Listener) checkKind(dialler wire.Hello) error {
	switch streams := dialler.Flags&wire.Stream != 0; {
	case streams && !l.streams:
		return errs.Protocolf("the listener is an Endpoint's, and the dialler wants a stream")
	case !streams && l.streams:
		return errs.Protocolf("the listener is for streams, and the dialler is an Endpoint")
	}
	return nil
}

func (l *Listener) logRefusal(socket net.Conn, why error) {
	level := slog.LevelWarn
	if errors.Is(why, io.EOF) || l.life.Err() != nil { // as when something only looks whether this listener lives
		level = slog.LevelDebug
	}
	l.cfg.Logger.Log(context.Background(), level, "weft: connection refused",
		"addr", l.Addr.String(), "from", socket.RemoteAddr().String(), "err", why)
}
