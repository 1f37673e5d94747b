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
					m.Mark()
					runtime.Gosched() // the others park meanwhile
				}
				if count = seen + 1; !m.TryUnlock() {
					m.Unlock()
				}
			}
		})
	}
	running.Wait()
	Equal(t, "the count", count, goroutines*rounds)
	Equal(t, "the state", m.state.Load(), 0)
}

func TestAWaiterThatWasWokenInVainIsHandedTheLock(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the waiter runs only when this goroutine lets it
	var m Mutex
	m.Lock()
	waiting := Go(func() error {
		m.Lock()
		m.Unlock()
		return nil
	})
	Eventually(t, "the waiter parks", func() bool { return m.state.Load()&parked != 0 })
	Equal(t, "wanted", m.Wanted(), true)
	m.state.And(^parked) // as an Unlock and a Lock would that it does not see
	m.sema.Unlock()
	Eventually(t, "it parks again", func() bool { return m.state.Load()&starving != 0 })
	m.Unlock()
	NoError(t, Await(t, waiting))
	Equal(t, "the state", m.state.Load(), 0)
}
