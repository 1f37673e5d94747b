//go:build amd64 || arm64

package verbs

import (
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
)

// moves is those that have begun and are not yet released, of which the first have ended.
type moves struct {
	queue   list.Queue[move]
	ended   int
	bytes   int
	longest int  // that both devices take
	paused  bool // none may begin until the queue is empty
}

type move struct {
	echo   wire.Header
	bytes  []byte
	staged span
}

// Move implements transport.NIC.
func (l *Link) Move(m *transport.Move) (int, error) {
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil || p.moves.paused || p.moves.queue.Len() == maxMoves || p.moves.bytes >= maxMoving {
		return 0, nil
	}
	w := ibv.Work{Op: ibv.Read, Local: m.Local[:min(len(m.Local), p.moves.longest)], RemoteAddr: m.Remote.Address, RemoteKey: m.Remote.Key}
	if m.Write {
		w.Op = ibv.Write
	}
	var staged span
	// A write that goes inline is copied by the library, where a fault would end the process.
	if within, _ := m.Within.(*window); within != nil && (m.Write && len(w.Local) > p.qp.Inline || !m.Write && !within.readOnly) {
		w.LocalKey = within.LocalKey
	} else if err := p.stage(&w, &staged); staged.ring == nil {
		return 0, err
	}
	*p.moves.queue.Push() = move{m.Echo, w.Local, staged}
	p.moves.bytes += len(w.Local)
	p.work.add(w, task{purpose: forMove})
	p.work.await()
	return len(w.Local), nil
}

// stage has the start of w go through the ring. It leaves staged empty if that has no room, or the memory faults.
func (p *pair) stage(w *ibv.Work, staged *span) error {
	ring := &p.buffers.current.staging
	head, n := ring.head, min(len(w.Local), len(ring.bytes)/4)
	bytes, taken := ring.take(n)
	p.buffers.used = true
	if bytes == nil || n < len(w.Local) {
		p.grow()
	}
	if bytes != nil && w.Op == ibv.Write {
		if err := sys.CopyFrom(bytes, w.Local); err != nil {
			ring.head = head
			return err
		}
	}
	w.Local, w.LocalKey, *staged = bytes, ring.key, taken
	return nil
}

// releaseMove ends the oldest.
func (p *pair) releaseMove() {
	m := p.moves.queue.At(0)
	p.moves.bytes -= len(m.bytes)
	m.staged.free()
	*m = move{}
	p.moves.queue.Pop()
	p.moves.ended--
	p.moves.paused = p.moves.paused && p.moves.queue.Len() > 0
}

func (p *pair) moving() bool { return p.moves.ended < p.moves.queue.Len() && p.err == nil }

// Moving implements transport.NIC.
func (l *Link) Moving() bool {
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	return l.pair.moving()
}

// PauseMoves implements transport.NIC. The devices need no help from either process for that.
func (l *Link) PauseMoves() {
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	l.pair.pauseMoves()
}

func (p *pair) pauseMoves() {
	p.moves.paused = p.moves.queue.Len() > 0
	p.post()
	p.watchdog.next = p.work.lastAwaited
	p.watch()
}
