package connect

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/shm"
	"github.com/weft/weft/internal/wire"
)

// acceptRest is the pause after an error in accepting, which would otherwise come again at once.
const acceptRest = 50 * time.Millisecond

// A Listener accepts connections until Close.
type Listener struct {
	Addr Addr

	cfg    *Config
	hello  wire.Hello
	accept func(*Conn)
	socket *boundSocket
	spare  int // a descriptor to give up at the limit, so that a dialler can be told; or -1

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
}

func listenLocal(cfg *Config, addr Addr, hello wire.Hello, accept func(*Conn)) (*Listener, error) {
	socket, err := bind(addr, cfg.SocketMode)
	if err != nil {
		return nil, err
	}
	hello.Layout = shm.Layout
	l := &Listener{Addr: addr, cfg: cfg, hello: hello, accept: accept, socket: socket, spare: -1}
	if err := l.keepSpare(); err != nil {
		return nil, errors.Join(err, socket.close())
	}
	l.life, l.stop = context.WithCancel(context.Background())
	l.running.Go(l.serve)
	return l, nil
}

// Close stops accepting, and ends the handshakes in progress. It does not wait for calls of accept.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.stop()
		err = l.socket.close()
		l.running.Wait()
	})
	return err
}

func (l *Listener) serve() {
	defer l.dropSpare()
	for l.life.Err() == nil {
		socket, err := l.socket.AcceptUnix()
		switch {
		case err == nil:
			l.greet(socket)
		case sys.OutOfDescriptors(err) && l.spare >= 0:
			l.dropSpare()
		case l.life.Err() == nil:
			l.cfg.Logger.Error("weft: cannot accept", "addr", l.Addr.String(), "err", cause(err))
			select {
			case <-l.life.Done():
			case <-time.After(acceptRest):
			}
		}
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

func (l *Listener) greet(socket *net.UnixConn) {
	if err := l.keepSpare(); err != nil {
		l.refuse(socket, err)
		_ = l.keepSpare()
		return
	}
	l.running.Add(1)
	go func() {
		conn := l.handshake(socket)
		l.running.Done()
		if conn != nil {
			l.accept(conn)
		}
	}()
}

func (l *Listener) handshake(socket *net.UnixConn) *Conn {
	_ = socket.SetDeadline(time.Now().Add(l.cfg.PeerTimeout))
	defer interruptOn(l.life, socket)()

	conn, err := identify(l.cfg, l.Addr, socket)
	if err == nil {
		err = conn.takeMemory(socket)
	}
	if err != nil {
		l.refuse(socket, err)
		return nil
	}
	_, err = socket.Write(l.hello.Encode())
	_ = socket.Close()
	if err != nil { // the dialler has given up, or this listener is closing
		_ = conn.Link.Close()
		return nil
	}
	return conn
}

func (l *Listener) refuse(socket *net.UnixConn, why error) {
	level := slog.LevelWarn
	if errors.Is(why, io.EOF) || l.life.Err() != nil { // as when another listener looks whether this one lives
		level = slog.LevelDebug
	}
	l.cfg.Logger.Log(context.Background(), level, "weft: connection refused", "addr", l.Addr.String(), "err", why)
	answer := refusal(why)
	_, _ = socket.Write(answer.Encode())
	_ = socket.Close()
}
