//go:build amd64 || arm64

package verbs

import (
	"errors"
	"time"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

const (
	maxMoves = 64
	// maxMoving keeps a 400 Gb/s link busy, and bounds what a cancel has to wait for.
	maxMoving = 2 << 20
	maxMove   = maxMoving / 4
	// ringSize is the memory through which moves go whose own is not in a window.
	ringSize      = 512 << 10
	maxStagedMove = ringSize / 4

	// maxQuiesce is long enough for a lost packet to be sent again.
	maxQuiesce = 3 * time.Second
)

// moves is those that have begun and are not yet released, of which the first have ended.
type moves struct {
	queue   list.Queue[move]
	ended   int
	bytes   int
	longest int // that both devices take

	ring       []byte
	head, tail uint64
}

type move struct {
	echo  wire.Header
	bytes []byte
	head  uint64 // of the ring, behind it
}

// stage returns n bytes of the ring, or nil.
func (m *moves) stage(n int) []byte {
	head := m.head
	if left := ringSize - head%ringSize; uint64(n) > left {
		head += left
	}
	if head+uint64(n)-m.tail > ringSize {
		return nil
	}
	m.head = head + uint64(n)
	return m.ring[head%ringSize:][:n]
}

// Move implements transport.NIC.
func (l *Link) Move(m *transport.Move) (int, error) {
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil || p.moves.queue.Len() == maxMoves || p.moves.bytes >= maxMoving {
		return 0, nil
	}
	w := ibv.Work{Op: ibv.Read, Local: m.Local[:min(len(m.Local), p.moves.longest)], RemoteAddr: m.Remote.Address, RemoteKey: m.Remote.Key}
	if m.Write {
		w.Op = ibv.Write
	}
	head := p.moves.head
	if m.Within != nil {
		w.LocalKey = m.Within.(*window).LocalKey
	} else if w.Local, w.LocalKey = p.moves.stage(min(len(w.Local), maxStagedMove)), p.region.LocalKey; w.Local == nil {
		return 0, nil
	} else if m.Write {
		if err := sys.CopyFrom(w.Local, m.Local); err != nil {
			p.moves.head = head
			return 0, err
		}
	}
	*p.moves.queue.Push() = move{m.Echo, w.Local, p.moves.head}
	p.moves.bytes += len(w.Local)
	p.work.add(w, forMove)
	p.work.awaited = true
	return len(w.Local), nil
}

// endedMove returns the oldest move if it has ended, and otherwise a header of Kind 0.
func (p *pair) endedMove() (wire.Header, []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moves.ended == 0 {
		return wire.Header{}, nil
	}
	m := p.moves.queue.At(0)
	m.echo.Own = true
	return m.echo, m.bytes
}

// releaseMove needs the lock. It reports whether the next move has ended too.
func (p *pair) releaseMove() (more bool) {
	m := p.moves.queue.At(0)
	p.moves.bytes, p.moves.tail = p.moves.bytes-len(m.bytes), m.head
	*m = move{}
	p.moves.queue.Pop()
	p.moves.ended--
	return p.moves.ended > 0
}

// Quiesce implements transport.NIC. The devices need no help from either process for that.
func (l *Link) Quiesce() {
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	defer l.sync()
	if p.moves.ended == p.moves.queue.Len() {
		return
	}
	p.post()
	for start := time.Now(); p.moves.ended < p.moves.queue.Len() && p.err == nil; p.harvest() {
		switch waited := time.Since(start); {
		case waited > maxQuiesce:
			p.fail(errors.New("the RDMA device has not finished an operation that was cancelled"))
		case waited > time.Millisecond:
			p.checkTether() // an event is left for whoever has armed the link
			time.Sleep(time.Millisecond)
		default:
			sys.YieldCPU()
		}
	}
}
