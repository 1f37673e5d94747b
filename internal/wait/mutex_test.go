package wait

import (
	"runtime"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestAMutexHasOneHolderAtATime(t *testing.T) {
	const goroutines, rounds = 8, 5000
	procs() // so that waiters spin first, if there are several Ps
	var m Mutex
	var running sync.WaitGroup
	count := 0
	for g := range goroutines {
		running.Go(func() {
			for i := range rounds {
				if g%2 == 0 || !m.TryLock() && !m.TryLockSoon() {
					m.Lock()
				}
				seen := count
				if i%64 == 0 {
					runtime.Gosched() // the others park meanwhile
				}
				count = seen + 1
				m.Unlock()
			}
		})
	}
	running.Wait()
	Equal(t, "the count", count, goroutines*rounds)
	Equal(t, "free", m.TryLock(), true)
}

// parkBehind locks m, and returns once a goroutine that locks and unlocks it has parked.
func parkBehind(t *testing.T, m *Mutex) <-chan error {
	t.Helper()
	m.Lock()
	waiting := Go(func() error {
		m.Lock()
		defer m.Unlock()
		return nil
	})
	Eventually(t, "the waiter parks", func() bool { return m.parked.Load() != nil })
	Equal(t, "wanted", m.Wanted(), true)
	return waiting
}

func TestAWaiterThatWasWokenInVainGetsTheLockNext(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the waiter runs only when this goroutine lets it
	var m Mutex
	waiting := parkBehind(t, &m)
	m.wake() // as an Unlock and a Lock would that it does not see
	Eventually(t, "it parks again", m.starving.Load)
	m.Unlock()
	Equal(t, "another gets the lock", m.TryLockSoon(), false)
	NoError(t, Await(t, waiting))
	Equal(t, "free", m.TryLock(), true)
}

func TestAWaiterThatUnlockHasMissedGetsTheLock(t *testing.T) {
	var m Mutex
	waiting := parkBehind(t, &m)
	m.held.Store(0)
	NoError(t, Await(t, waiting))
}
