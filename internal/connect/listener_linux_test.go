package connect

import (
	"context"
	"log/slog"
	"net"
	"syscall"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// atLimit is a socket in a process without descriptors, where accepting fails whether or not anybody has dialled.
type atLimit struct {
	*net.TCPListener
	accepting func()
}

func (s atLimit) Accept() (net.Conn, error) {
	s.accepting()
	return nil, syscall.EMFILE
}

// Given up any sooner, it would go to whatever else the program opens.
func TestTheSpareDescriptorIsKeptUntilSomebodyDials(t *testing.T) {
	socket := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { NoError(t, socket.Close()) }()
	l := &Listener{cfg: &Config{Logger: slog.New(slog.DiscardHandler)}, spare: -1}
	NoError(t, l.keepSpare())
	l.life, l.stop = context.WithCancel(Context(t))
	tries := 0
	l.door = &door{Listener: atLimit{socket, func() {
		switch tries++; {
		case tries == 2:
			Equal(t, "it has the spare", l.spare >= 0, true)
			dialler := Must(net.Dial("tcp", socket.Addr().String()))
			t.Cleanup(func() { NoError(t, dialler.Close()) })
		case tries > 2 && l.spare < 0:
			l.stop()
		}
	}}}
	l.serve()
	ErrorIs(t, l.life.Err(), context.Canceled)
}

// endsAfter is a context that is cancelled once Err has been called a number of times.
type endsAfter struct {
	context.Context
	calls int
}

func (c *endsAfter) Err() error {
	if c.calls--; c.calls < 0 {
		return context.Canceled
	}
	return nil
}

func TestADiallerOfAnInheritedSocketIsAnsweredWheneverCloseBegins(t *testing.T) {
	for calls := range 4 {
		l := &Listener{cfg: &Config{PeerTimeout: Patience}, life: &endsAfter{t.Context(), calls}, answering: t.Context()}
		l.door = &door{inherited: true, handshake: func(_ context.Context, _ net.Conn, vet func(wire.Hello) error) (*Conn, error) {
			return nil, vet(wire.Hello{})
		}}
		socket, _ := net.Pipe()
		if _, err := l.handshake(socket); err != nil || calls == 0 {
			ErrorIs(t, err, errRestarting)
		}
	}
}
