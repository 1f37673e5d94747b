//go:build !portable

package progress

import (
	"net"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/tcp"
	"github.com/weft/weft/internal/wire"
)

// An endlessSender is a source that has more to send until a frame comes. In its third turn it has the far end write one.
type endlessSender struct {
	near, far transport.Link
	turns     int
	heard     chan int // in which turn
}

func (s *endlessSender) Service(Turn) Status {
	if h, _, _ := s.near.Poll(); h.Kind != 0 {
		s.near.Release()
		s.heard <- s.turns
		s.turns = -1
	}
	if s.turns < 0 {
		return 0
	}
	if s.turns++; s.turns == 3 {
		s.far.Write(wire.Header{Kind: wire.Eager}, nil)
		_, _ = s.far.Flush()
	}
	return More
}

func socketLink(t *testing.T, c *net.TCPConn) transport.Link {
	conn := tcp.NewConn(c)
	NoError(t, conn.Prepare())
	return Must(conn.Link(time.Minute))
}

func TestASocketThatAlwaysHasMoreToSendIsStillRead(t *testing.T) {
	l := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	near := socketLink(t, Must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))))
	s := &endlessSender{near: near, far: socketLink(t, Must(l.AcceptTCP())), heard: make(chan int, 1)}
	NoError(t, l.Close())

	e, h := Must(New(0)), new(Handle)
	h.Lock()
	NoError(t, e.Add(h, near, s, nil))
	h.Schedule()
	h.Unlock()
	if turn := Await(t, s.heard); turn > 3+2*pollDueEvery {
		t.Errorf("a frame that was written in turn 3 was read in turn %d", turn)
	}
	h.Lock()
	h.CloseLink()
	h.Unlock()
	NoError(t, s.far.Close())
	NoError(t, e.Close())
}
