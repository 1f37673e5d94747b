package wait

import (
	"math/rand/v2"
	"time"

	"github.com/weft/weft/internal/sys"
)

const (
	// lateYield is a yield so long that the processor must have gone to some third program.
	lateYield   = 500 * time.Microsecond
	maxYieldBan = 2 * time.Second

	// sharedYield is a yield so long that another thread has run. After sharedStreak of them in a row, this thread is
	// taken to share its processor.
	sharedYield  = 3 * time.Microsecond
	sharedStreak = 32
	// napTime covers a Nap, and the move to another processor after it.
	napTime = 150 * time.Microsecond
)

// A Yielder offers the thread's processor to other threads, and learns what that costs. The zero Yielder is ready, and
// is safe for concurrent use.
type Yielder struct {
	// Crowded means that there are more busy threads than processors, so that moving to another one gains nothing.
	Crowded bool

	// Beside a program that never sleeps, each yield costs a whole time slice.
	ban, bannedUntil  Hint[time.Duration]
	shared            Hint[int] // yields in a row in which another thread ran
	sharedAt, nextNap Hint[time.Duration]
}

// Yield lets other threads run, unless that has lately cost too much. It returns how long the thread was away.
func (y *Yielder) Yield() (took time.Duration) {
	before := sys.Now()
	if y.banned(before) {
		return 0
	}
	sys.YieldCPU()
	after := sys.Now()
	switch took = after - before; {
	case took > lateYield:
		y.extendBan(after, took)
	case took < sharedYield:
		y.shared.Store(0)
	case y.shared.Add(1) >= sharedStreak:
		y.separate(after)
	}
	return took
}

// separate follows a yield on a shared processor. The scheduler can take a fifth of a second to separate two threads that hand
// one processor to and fro, though another is idle. It does place a thread that wakes. The moment is random, so that they do not
// move together.
func (y *Yielder) separate(now time.Duration) {
	y.sharedAt.Store(now)
	if !y.Crowded && now >= y.nextNap.Load() && rand.IntN(sharedStreak) == 0 {
		y.nextNap.Store(now + 8*napTime)
		sys.Nap()
	}
}

// peerMayNap reports whether the other thread may be moving away. If this one parked now, its doorbell would bring it along.
func (y *Yielder) peerMayNap(now time.Duration) bool { return now-y.sharedAt.Load() < napTime }

func (y *Yielder) banned(now time.Duration) bool { return now < y.bannedUntil.Load() }

// extendBan bans yielding for a time that grows for as long as the first yields after a ban are late again.
func (y *Yielder) extendBan(now, late time.Duration) {
	ban := y.ban.Load()
	if now-y.bannedUntil.Load() > 10*late {
		ban = 0
	}
	ban = min(max(4*ban, 2*late), maxYieldBan)
	y.ban.Store(ban)
	y.bannedUntil.Store(now + ban)
}
