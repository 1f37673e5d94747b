//go:build amd64 || arm64

package verbs

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/framing"
	"github.com/weft/weft/internal/wire"
)

// A Link is the frames on a pair, and its moves and read keys.
type Link struct {
	*framing.Link
	pair *pair

	hasNews  atomic.Bool // of a move or a read key
	failing  atomic.Bool // deferred is set
	polled   newsKind    // of what Poll has returned
	settling time.Time   // since when
	deferred error       // of the frames, until the news is told
}

type newsKind uint8

const (
	noNews newsKind = iota
	ofMove
	ofKey
)

var _ transport.NIC = (*Link)(nil)

func newLink(p *pair) *Link { return &Link{Link: framing.NewLink(p), pair: p} }

// sync tells the frames what the pair has. It needs the pair's lock.
func (l *Link) sync() {
	p := l.pair
	var events transport.Events
	if p.hasPackets() {
		events |= transport.Readable
	}
	if p.hasRoom() {
		events |= transport.Writable
	}
	if p.err != nil {
		events |= transport.Hangup
	}
	l.Observe(events)
	l.hasNews.Store(p.hasNews())
}

// Completions implements transport.NIC.
func (l *Link) Completions() transport.CompletionQueue { return l.pair.group }

// Collect implements transport.NIC. It leaves a pair that is copying to the next call, since the caller polls for other links too.
func (l *Link) Collect() {
	if l.pair.mu.TryLock() {
		defer l.pair.mu.Unlock()
		l.pair.collect()
		l.sync()
	}
}

// Ready implements transport.Link.
func (l *Link) Ready(want transport.Events) bool {
	return want&transport.Readable != 0 && (l.hasNews.Load() || l.failing.Load()) || l.Link.Ready(want)
}

// Arm implements transport.Link.
func (l *Link) Arm(want transport.Events) bool {
	if want == 0 {
		l.pair.inbox.setArmed(false)
		return true
	} else if l.Ready(want) {
		return false
	}
	l.pair.mu.Lock()
	l.pair.post()
	l.pair.arm()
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
	l.pair.inbox.clearDoorbell()
	l.pair.checkTether()
	l.pair.collect()
	l.sync()
}

// Poll implements transport.Link. News and frames take turns.
func (l *Link) Poll() (h wire.Header, payload []byte, err error) {
	if (l.polled != noNews || !l.hasNews.Load()) && l.deferred == nil {
		h, payload, l.deferred = l.Link.Poll()
		if h.Kind != 0 {
			l.polled = noNews
			return h, payload, nil
		}
	}
	h, payload, l.polled = l.pair.oldestNews()
	if l.polled == noNews {
		err, l.deferred = l.deferred, nil
	}
	h.Own = l.polled != noNews
	l.failing.Store(l.deferred != nil)
	return h, payload, err
}

func (p *pair) hasNews() bool { return p.moves.ended > 0 || p.readKeys.news.Len() > 0 }

func (p *pair) oldestNews() (wire.Header, []byte, newsKind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.readKeys.news.Len() > 0:
		return *p.readKeys.news.At(0), nil, ofKey
	case p.moves.ended > 0:
		return p.moves.queue.At(0).echo, p.moves.queue.At(0).bytes, ofMove
	}
	return wire.Header{}, nil, noNews
}

// Release implements transport.Link.
func (l *Link) Release() {
	if l.polled == noNews {
		l.Link.Release()
		return
	}
	p := l.pair
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.polled == ofMove {
		p.releaseMove()
	} else {
		p.readKeys.releaseNews()
	}
	l.hasNews.Store(p.hasNews())
}

// Trim implements transport.Link.
func (l *Link) Trim(keepNext bool) (done bool) {
	done = l.Link.Trim(keepNext)
	l.pair.mu.Lock()
	defer l.pair.mu.Unlock()
	return l.pair.shrink() && done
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
		l.pair.group.Poll()
		l.Notice(0) // nobody else answers the doorbell of a link that is being closed
		done = l.Link.Settle()
		if done || time.Since(l.settling) > maxSettle {
			return done
		}
	}
}

const maxSettle = time.Second / 4

// Fail implements transport.NIC.
func (l *Link) Fail(cause error) <-chan struct{} {
	l.pair.startFailing(cause)
	return l.pair.destroyed
}

// Freed implements transport.NIC.
func (l *Link) Freed() <-chan struct{} { return l.pair.freed }
