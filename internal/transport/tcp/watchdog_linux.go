//go:build !portable

package tcp

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

var errSilent = errors.New("its host has stopped acknowledging")

// A watchdog ends a connection whose peer's kernel has stopped acknowledging. Keepalive does that for an idle one,
// so this runs only while something is unacknowledged or unsent. TCP_USER_TIMEOUT would do instead, but also ends a
// connection whose peer is merely not reading.
type watchdog struct {
	running atomic.Bool
	bit     atomic.Bool

	mu      sync.Mutex // guards the rest, and keeps fd open during a check
	fd      int        // -1 once stopped
	timeout time.Duration
	timer   *time.Timer
	silence silence
}

// checksPerTimeout sets how exactly the timeout is kept.
const checksPerTimeout = 20

func (w *watchdog) init(fd int, timeout time.Duration) {
	w.fd, w.timeout = fd, timeout
	sys.LimitBackoff(fd, timeout/5)
}

// wake follows every write.
func (w *watchdog) wake() {
	if w.running.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running.Store(true)
	if w.silence = (silence{}); w.timer == nil {
		w.timer = time.AfterFunc(w.timeout/checksPerTimeout, w.check)
	} else {
		w.timer.Reset(w.timeout / checksPerTimeout)
	}
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd < 0 {
		return
	}
	w.running.Store(false) // before looking, so that a write meanwhile is either seen or wakes it again
	switch period := w.timeout / checksPerTimeout; {
	case !sys.Unacknowledged(w.fd):
	case w.silence.observe(sys.TCPStateOf(w.fd), sys.Now()) >= w.timeout-2*period:
		w.bit.Store(true)
		sys.Abort(w.fd)
	default:
		w.running.Store(true)
		w.timer.Reset(w.silence.nextCheck(w.timeout))
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd = -1; w.timer != nil {
		w.timer.Stop()
	}
}

// A silence is what the checks so far have seen of a peer.
type silence struct {
	last    sys.TCPState
	seen    bool
	heardAt time.Duration
	asked   bool // a segment has gone out since, at least one check ago

	skipped time.Duration // by how much the next check is put off
}

// nextCheck returns how long to wait for it. A closed window can last for ever, so behind one the checks start only after
// two fifths of the timeout in silence. The kernel at most doubles its pauses, so it asks again within the rest.
func (s *silence) nextCheck(timeout time.Duration) time.Duration {
	period := timeout / checksPerTimeout
	if s.skipped = 0; !s.last.InFlight {
		s.skipped = max(timeout/5*2-s.last.Silent-period, 0)
	}
	return period + s.skipped
}

// observe returns for how long the peer has been silent although it was asked, or 0. Behind a closed window the
// kernel asks ever more rarely, and silence alone then says nothing.
func (s *silence) observe(state sys.TCPState, t time.Duration) (length time.Duration) {
	heard := t - state.Silent
	// Probes of the peer's own acknowledge nothing, but where nothing is in flight they are as good.
	if s.seen && !state.InFlight && state.SegmentsIn != s.last.SegmentsIn {
		heard = max(heard, t-s.skipped) // they may have come early in a long pause
	}
	const clockTick = 20 * time.Millisecond // the kernel's times are coarse
	switch {
	case !s.seen || heard > s.heardAt+clockTick:
		s.heardAt, s.asked = heard, false
	case s.asked:
		length = t - s.heardAt
	default:
		s.asked = state.SegmentsOut != s.last.SegmentsOut
	}
	s.last, s.seen = state, true
	return length
}
