//go:build amd64 || arm64

package verbs

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/framing"
	"github.com/weft/weft/internal/wire"
)

// A Link is the frames on a pair, and its moves.
type Link struct {
	*framing.Link
	pair *pair

	moved    atomic.Bool // a move has ended
	failing  atomic.Bool // deferred is set
	polled   bool        // what Poll has returned is a move
	settling time.Time   // since when
	deferred error       // of the frames, until the moves that have ended are told
}

var _ transport.NIC = (*Link)(nil)

func newLink(p *pair) *Link { return &Link{Link: framing.NewLink(p), pair: p} }

// sync tells the frames what the pair has. It needs the pair's lock.
func (l *Link) sync() {
	p := l.pair
	var events transport.Events
	if p.in.packets.Len() > 0 {
		events |= transport.Readable
	}
	if p.out.room() > 0 {
		events |= transport.Writable
	}
	if p.err != nil {
		events |= transport.Hangup
	}
	l.Observe(events)
	l.moved.Store(p.moves.ended > 0)
}

// PollDevice implements transport.NIC.
func (l *Link) PollDevice(want transport.Events) bool {
	if !l.pair.mu.TryLock() { // Quiesce can hold it for seconds, and the caller polls for other connections too
		return l.Ready(want)
	}
	defer l.pair.mu.Unlock()
	if l.sync(); !l.Ready(want) && l.pair.harvest() || l.pair.err != nil {
		l.sync()
	}
	return l.Ready(want)
}

// Ready implements transport.Link.
func (l *Link) Ready(want transport.Events) bool {
	return want&transport.Readable != 0 && (l.moved.Load() || l.failing.Load()) || l.Link.Ready(want)
}

// Arm implements transport.Link.
func (l *Link) Arm(want transport.Events) bool {
	if want == 0 || l.Ready(want) {
		return want == 0
	}
	l.pair.mu.Lock()
	l.pair.post()
	l.pair.arm()
	l.pair.harvest()
	l.sync()
	l.pair.mu.Unlock()
	return !l.Ready(want) && l.Link.Arm(want)
}

// Configure implements transport.Link.
func (l *Link) Configure(o transport.Options) {
	if l.Link.Configure(o); o.Gather {
		l.Gather()
	}
}

// Notice implements transport.Link.
func (l *Link) Notice(transport.Events) {
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	l.pair.hear()
	l.pair.harvest()
	l.sync()
}

// Poll implements transport.Link. Moves and frames take turns.
func (l *Link) Poll() (h wire.Header, payload []byte, err error) {
	if (l.polled || !l.moved.Load()) && l.deferred == nil {
		if h, payload, l.deferred = l.Link.Poll(); h.Kind != 0 {
			l.polled = false
			return h, payload, nil
		}
	}
	if h, payload = l.pair.endedMove(); h.Kind == 0 {
		err, l.deferred = l.deferred, nil
	}
	l.polled = h.Kind != 0
	l.failing.Store(l.deferred != nil)
	return h, payload, err
}

// Release implements transport.Link.
func (l *Link) Release() {
	if l.polled {
		l.pair.mu.Lock()
		defer l.pair.mu.Unlock()
		l.moved.Store(l.pair.releaseMove())
	} else {
		l.Link.Release()
	}
}

// Flush implements transport.Link.
func (l *Link) Flush() (sent bool, err error) {
	sent, err = l.Link.Flush()
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	l.pair.post()
	return sent, err
}

// chainMoves is how many moves are worth a call of their own.
const chainMoves = 16

// Hold implements transport.Socket. The moves of a sender that is ahead wait for more, as its frames do.
func (l *Link) Hold(unfinished int, now time.Duration) bool {
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	chained := len(l.pair.work.chain)
	return l.HoldWithGap(unfinished, now, 2*l.pair.out.cost) || chained > 0 && chained < chainMoves && unfinished > 2*chained
}

// Settle implements transport.Socket. It waits for a moment, since a program that closes and exits would take with it what
// has not arrived.
func (l *Link) Settle() (done bool) {
	if l.settling.IsZero() {
		l.settling = time.Now()
	}
	for ; ; time.Sleep(100 * time.Microsecond) {
		l.Notice(0) // nobody else answers the doorbell of a link that is being closed
		if done = l.Link.Settle(); done || time.Since(l.settling) > maxSettle {
			return done
		}
	}
}

const maxSettle = time.Second / 4

// Fail implements transport.NIC.
func (l *Link) Fail(cause error) { l.pair.Fail(cause) }

// Freed implements transport.NIC.
func (l *Link) Freed() <-chan struct{} { return l.pair.freed }
