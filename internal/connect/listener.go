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
	addr      Addr
	inherited bool // the socket outlives this listener, and another process may accept on it next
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

	life      context.Context // ends when Close begins
	stop      context.CancelFunc
	answering context.Context // ends when Close gives up on the handshakes in progress
	interrupt context.CancelFunc
	running   sync.WaitGroup // serve, and the handshakes
	arriving  sync.WaitGroup // serve, and the handshakes with their calls of accept
	closing   sync.Once
}

// Listen starts a listener. Each connection goes to accept, on a goroutine of its own. The gate may be nil.
func Listen(cfg *Config, address string, hello wire.Hello, gate Gate, accept func(*Conn)) (*Listener, error) {
	if err := sys.CheckRoom(headroom); err != nil {
		return nil, err
	}
	door, err := openDoor(cfg, address, hello)
	if err != nil {
		return nil, err
	}
	l := &Listener{Addr: door.addr, cfg: cfg, streams: hello.Flags&wire.Stream != 0, gate: gate, accept: accept, door: door, spare: -1}
	if err := l.keepSpare(); err != nil {
		return nil, errors.Join(err, door.Close())
	}
	l.life, l.stop = context.WithCancel(context.Background())
	l.answering, l.interrupt = context.WithCancel(context.Background())
	l.running.Add(1)
	l.arriving.Go(func() {
		defer l.running.Done()
		l.serve()
	})
	return l, nil
}

func openDoor(cfg *Config, address string, hello wire.Hello) (*door, error) {
	if IsInherited(address) {
		return inheritDoor(cfg, address, hello)
	}
	addr, err := cfg.parse(address)
	switch {
	case err != nil:
		return nil, err
	case addr.Transport == "shm":
		return listenLocal(cfg, addr, hello)
	}
	return listenNetwork(cfg, addr, hello)
}

// Bound returns the address of the listening socket itself.
func (l *Listener) Bound() net.Addr { return l.door.Addr() }

// Close stops accepting, and ends the handshakes in progress. It does not wait for calls of accept, except briefly on an
// inherited socket.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.stop()
		err = l.door.Close()
		if l.door.inherited {
			l.drain()
		}
		l.interrupt()
		l.running.Wait()
	})
	return err
}

// drain gives the diallers that were taken from an inherited socket an answer, so that none of them fails: vet sends a
// dialler to the next process, and one that has passed vet gets its connection. Most of Linger is left for closing those.
func (l *Listener) drain() {
	drained := make(chan struct{})
	go func() {
		l.arriving.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(l.cfg.Linger / 3):
	}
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
	l.arriving.Go(func() {
		conn, err := l.handshake(socket)
		if err != nil {
			l.logRefusal(socket, err)
		}
		if l.running.Done(); err == nil {
			l.accept(conn)
		}
	})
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
	ctx, cancel := context.WithTimeout(l.answering, l.cfg.PeerTimeout)
	defer cancel()
	defer interruptOn(ctx, socket)()
	entered := false
	conn, err := l.door.handshake(ctx, socket, func(dialler wire.Hello) (err error) {
		if err = l.checkKind(dialler); err == nil && l.gate != nil {
			err = l.enterGate(ctx)
			entered = err == nil
		}
		switch closing := l.life.Err() != nil; { // read once, since Close may begin between two cases
		case closing && l.door.inherited:
			return errRestarting
		case closing: // the dialler is told nothing, like the others whose handshakes Close ends
			_ = socket.SetDeadline(time.Unix(1, 0))
			return net.ErrClosed
		case err != nil:
			return err
		}
		return sys.CheckRoom(headroom)
	})
	if err != nil && entered {
		l.gate.Leave()
	}
	return conn, err
}

// enterGate stops waiting as soon as Close begins.
func (l *Listener) enterGate(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	return l.gate.Enter(ctx)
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
