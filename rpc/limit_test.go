package rpc

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

func (l *limit) waiting() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiters.Len()
}

// A limitModel says what a limit must do.
type limitModel struct {
	limit   *limit
	held    []int64
	waiters []modelWaiter
	closed  bool
}

type modelWaiter struct {
	amount int64
	cancel func()
	result <-chan error
}

func (m *limitModel) used() (sum int64) {
	for _, n := range m.held {
		sum += min(n, m.limit.max)
	}
	return sum
}

func (m *limitModel) fits(n int64) bool { return m.used()+min(n, m.limit.max) <= m.limit.max }

func (m *limitModel) tryTake(t *rapid.T) {
	n := rapid.Int64Range(1, 12).Draw(t, "amount")
	want := !m.closed && len(m.waiters) == 0 && m.fits(n)
	if m.limit.tryTake(n) != want {
		t.Fatalf("tryTake has not returned %v", want)
	}
	if want {
		m.held = append(m.held, n)
	}
}

func (m *limitModel) take(t *rapid.T) {
	n := rapid.Int64Range(1, 12).Draw(t, "amount")
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	result := testenv.Go(func() error { return m.limit.take(ctx, n) })
	m.waiters = append(m.waiters, modelWaiter{n, cancel, result})
	for len(result) == 0 && m.limit.waiting() < len(m.waiters) {
		runtime.Gosched()
	}
}

func (m *limitModel) give(t *rapid.T) {
	if len(m.held) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.held)-1).Draw(t, "holder")
	m.limit.give(m.held[i])
	m.held = slices.Delete(m.held, i, i+1)
}

func (m *limitModel) cancel(t *rapid.T) {
	if len(m.waiters) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.waiters)-1).Draw(t, "waiter")
	m.waiters[i].cancel()
	if err := <-m.waiters[i].result; !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled take has returned %v", err)
	}
	m.waiters = slices.Delete(m.waiters, i, i+1)
}

func (m *limitModel) close(t *rapid.T) {
	if rapid.IntRange(0, 9).Draw(t, "rarely") == 9 {
		m.limit.close()
		m.closed = true
	}
}

// check first serves the waiters, in order.
func (m *limitModel) check(t *rapid.T) {
	var served []modelWaiter
	for len(m.waiters) > 0 && (m.closed || m.fits(m.waiters[0].amount)) {
		if !m.closed {
			m.held = append(m.held, m.waiters[0].amount)
		}
		served, m.waiters = append(served, m.waiters[0]), m.waiters[1:]
	}
	if used, waiting := m.limit.used.Load(), m.limit.waiting(); used != m.used() || waiting != len(m.waiters) {
		t.Fatalf("%d are used and %d wait, want %d and %d", used, waiting, m.used(), len(m.waiters))
	}
	for _, w := range served {
		if err := <-w.result; errors.Is(err, net.ErrClosed) != m.closed || (err != nil) != m.closed {
			t.Fatalf("take has returned %v", err)
		}
	}
	if isClosed(m.limit.idle) != (m.closed && m.used() == 0) {
		t.Fatal("idle is wrong")
	}
}

func TestALimitServesItsWaitersInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &limitModel{limit: newLimit(10)}
		t.Repeat(map[string]func(*rapid.T){
			"tryTake": m.tryTake, "take": m.take, "give": m.give, "cancel": m.cancel, "close": m.close, "": m.check,
		})
	})
}

func TestAQuotaIsNeverExceededAndLosesNothingUnderContention(t *testing.T) {
	shared, live := newLimit(2), testenv.Context(t)
	cancelled, cancel := context.WithCancel(live)
	cancel()
	var holders atomic.Int64
	quotas := []quota{newQuota(2, shared), newQuota(1, shared)}
	var results []<-chan error
	for worker := range 6 {
		q, ctx := quotas[worker%2], []context.Context{live, live, cancelled}[worker%3]
		results = append(results, testenv.Go(func() error {
			for i := range 10_000 {
				if i%2 == 0 && !q.tryTake(1) || i%2 == 1 && q.take(ctx, 1) != nil {
					continue
				}
				if holders.Add(1) > shared.max {
					return errors.New("the limit is exceeded")
				}
				if i%8 == 1 {
					runtime.Gosched()
				}
				holders.Add(-1)
				q.give(1)
			}
			return live.Err()
		}))
	}
	for _, result := range results {
		testenv.NoError(t, testenv.Await(t, result))
	}
	testenv.Equal(t, "what is used", [3]int64{shared.used.Load(), quotas[0].own.used.Load(), quotas[1].own.used.Load()}, [3]int64{})
}

func TestModestConnectionsCannotKeepALongRequestWaiting(t *testing.T) {
	ctx, shared := testenv.Context(t), newSharedLimit(64)
	modest, large := newQuota(4*modestPart, shared), newQuota(64, shared)
	testenv.NoError(t, modest.take(ctx, 1))
	result := testenv.Go(func() error { return large.take(ctx, 64) })
	testenv.Eventually(t, "the long request waits", func() bool { return shared.waiting() == 1 })
	for range 3 { // the modest connection always holds something
		testenv.NoError(t, modest.take(ctx, 1))
		modest.give(1)
	}
	testenv.Equal(t, "the requests that wait", shared.waiting(), 0)
	testenv.NoError(t, testenv.Await(t, result))
	modest.give(1)
	large.give(64)
	testenv.Equal(t, "what is used", shared.used.Load(), 0)
}

func TestASharedLimitIsNeverExceededAndLosesNothingOfItsReserve(t *testing.T) {
	const total = 16
	shared, live := newSharedLimit(total), testenv.Context(t)
	cancelled, cancel := context.WithCancel(live)
	cancel()
	var held atomic.Int64
	quotas := []quota{newQuota(2*modestPart, shared), newQuota(2*modestPart, shared), newQuota(2*modestPart, shared)}
	var results []<-chan error
	for worker := range 12 {
		q, ctx := quotas[worker%3], []context.Context{live, live, live, cancelled}[worker%4]
		results = append(results, testenv.Go(func() error {
			for i := range 2000 {
				n := []int64{1, 1, 2, 1, shared.max}[(worker+i)%5]
				if q.take(ctx, n) != nil {
					continue
				}
				if held.Add(n) > total {
					return errors.New("the limit is exceeded")
				}
				runtime.Gosched()
				held.Add(-n)
				q.give(n)
			}
			return live.Err()
		}))
	}
	for _, result := range results {
		testenv.NoError(t, testenv.Await(t, result))
	}
	testenv.Equal(t, "what is used", shared.used.Load(), 0)
	testenv.Equal(t, "what is used of the reserve", shared.reserved, 0)
}
