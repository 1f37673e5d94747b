package queue

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// A crowd is a host with n of something that the calls under test do not concern.
type crowd struct {
	testing.TB
	n       int
	ctx     context.Context
	host    *Host
	client  *Client // for the calls under test
	waiting sync.WaitGroup
}

func newCrowd(tb testing.TB, n int) *crowd {
	d := testenv.Must(weft.Open(nil))
	c := &crowd{TB: tb, n: n, ctx: context.Background(), host: testenv.Must(NewHost(d, &HostConfig{MaxQueues: math.MaxInt}))}
	c.client = c.host.NewClient()
	tb.Cleanup(func() {
		testenv.NoError(tb, c.host.Close())
		c.waiting.Wait()
		testenv.NoError(tb, d.Close())
	})
	return c
}

func (c *crowd) create(name string, cfg *Config) *Queue {
	return testenv.Must(c.client.Create(c.ctx, name, cfg))
}

// attach returns a new client's handle.
func (c *crowd) attach(name string) *Queue {
	return testenv.Must(c.host.NewClient().Attach(c.ctx, name))
}

func (c *crowd) ok(err error) {
	if err != nil {
		c.Fatal(err)
	}
}

// hold puts an item to an empty queue, and gets it.
func (c *crowd) hold(q *Queue, data string) Item {
	c.ok(q.PutBytes(c.ctx, []byte(data)))
	return testenv.Must(q.Get(c.ctx))
}

func (c *crowd) passItem(q *Queue) func() { return func() { c.ok(c.hold(q, "x").Ack(c.ctx)) } }

func (c *crowd) passBuffer(q *Queue, size int) func() {
	return func() { c.ok(testenv.Must(q.NewBuffer(c.ctx, size)).Release()) }
}

func (c *crowd) attachAndClose(name string) func() {
	return func() { c.ok(testenv.Must(c.client.Attach(c.ctx, name)).Close()) }
}

// park starts n calls, each through a handle and a client of its own, and returns when the host has parked them.
func (c *crowd) park(name string, call func(*Queue)) {
	for range c.n {
		q := c.attach(name)
		c.waiting.Go(func() { call(q) })
	}
	c.awaitParked(c.n)
}

func (c *crowd) awaitParked(n int) {
	testenv.Eventually(c, "the calls are parked", func() bool {
		parked, _ := c.host.inner.Parked()
		return parked >= n
	})
}

// queues makes n queues, each by a client of its own.
func (c *crowd) queues() {
	for i := range c.n {
		testenv.Must(c.host.NewClient().Create(c.ctx, fmt.Sprint("other", i), nil))
	}
}

// sharers makes n queues that share the pool of the named queue.
func (c *crowd) sharers(name string, each func(*Queue)) {
	for i := range c.n {
		owner := c.attach(name)
		each(testenv.Must(owner.client.Create(c.ctx, fmt.Sprint("other", i), &Config{SharePool: owner})))
	}
}

// closedWithAnItemHeld returns a queue whose gets wait for the end.
func (c *crowd) closedWithAnItemHeld() (*Queue, Item) {
	q := c.create("q", nil)
	held := c.hold(q, "last")
	c.ok(q.CloseWrite(c.ctx))
	return q, held
}

// splitPool returns an overwriting queue whose n items lie on both sides of a buffer, and an entry that fits neither side.
func (c *crowd) splitPool() (*Queue, Entry) {
	const size = InlineSize / 16
	q := c.create("q", &Config{WhenFull: Overwrite, MaxItems: c.n, PoolBytes: (c.n + 1) * size})
	for i := range c.n + 1 {
		if b := testenv.Must(q.NewBuffer(c.ctx, size)); i != c.n/2 {
			c.ok(q.Put(c.ctx, Entry{Buffer: b}))
		}
	}
	return q, Entry{Data: make([]byte, c.n*size)}
}

// parkedCrowds set up requests that are parked, and return calls that cannot help any of them.
var parkedCrowds = map[string]func(*crowd) (call func()){
	"GetsAtTheEnd/TryGetAndClose": func(c *crowd) func() {
		c.closedWithAnItemHeld()
		c.park("q", func(q *Queue) { _, _ = q.Get(c.ctx) })
		return func() {
			q := testenv.Must(c.client.Attach(c.ctx, "q"))
			_, _ = q.TryGet(c.ctx)
			c.ok(q.Close())
		}
	},
	"NotEmpty/NewBuffer": func(c *crowd) func() {
		q := c.create("q", nil)
		c.park("q", func(q *Queue) { <-q.NotEmpty() })
		return c.passBuffer(q, 64)
	},
	"NotFull/PutGetAck": func(c *crowd) func() {
		q := c.create("q", &Config{MaxBytes: 10})
		c.hold(q, "12345")
		c.park("q", func(q *Queue) { <-q.NotFull(Entry{Data: []byte("123456")}) })
		return c.passItem(q)
	},
	"NotFullOfSharers/NewBuffer": func(c *crowd) func() {
		q, e := c.create("q", &Config{PoolBytes: 2 * InlineSize}), Entry{Data: make([]byte, 2*InlineSize)}
		testenv.Must(q.NewBuffer(c.ctx, 64))
		c.sharers("q", func(other *Queue) { other.NotFull(e) })
		c.awaitParked(c.n)
		return c.passBuffer(q, 64)
	},
	"Replaces/Forward": func(c *crowd) func() {
		q := c.create("q", &Config{MaxItems: c.n + 1, MaxBytes: 1})
		item := c.hold(q, "x")
		testenv.Must(q.PutBatch(c.ctx, make([]Entry, c.n)))
		c.park("q", func(q *Queue) { _ = testenv.Must(q.Get(c.ctx)).Replace(c.ctx, q, Entry{Data: []byte("y")}) })
		return func() {
			c.ok(item.Forward(c.ctx, q, nil))
			item = testenv.Must(q.Get(c.ctx))
		}
	},
	"PutsOfTheClient/Close": func(c *crowd) func() {
		full, n := c.create("full", &Config{MaxItems: 1}), min(c.n, codec.MaxCalls-2)
		c.hold(full, "x")
		for range n {
			c.waiting.Go(func() { _ = full.PutBytes(c.ctx, nil) })
		}
		c.awaitParked(n)
		c.create("q", nil)
		return c.attachAndClose("q")
	},
}

// otherCrowds are those in which only the time shows whether a call has looked at the crowd.
var otherCrowds = map[string]func(*crowd) (call func()){
	"Gets/Close": func(c *crowd) func() {
		c.create("q", nil)
		c.park("q", func(q *Queue) { _, _ = q.Get(c.ctx) })
		return c.attachAndClose("q")
	},
	"NewBuffers/Status": func(c *crowd) func() {
		q := c.create("q", &Config{PoolBytes: 64})
		testenv.Must(q.NewBuffer(c.ctx, 64))
		c.park("q", func(q *Queue) { _, _ = q.NewBuffer(c.ctx, 64) })
		return func() { testenv.Must(q.Status(c.ctx)) }
	},
	"Puts/BindAndUnbind": func(c *crowd) func() {
		full, q := c.create("full", &Config{MaxItems: 1}), c.create("q", nil)
		c.hold(full, "x")
		c.park("full", func(q *Queue) { _ = q.PutBytes(c.ctx, nil) })
		c.ok(q.PutBytes(c.ctx, nil))
		return func() {
			c.ok(q.Bind(c.ctx, full))
			c.ok(q.Unbind(c.ctx, full))
		}
	},
	"Handles/TryGetAtTheEnd": func(c *crowd) func() {
		q, held := c.closedWithAnItemHeld()
		c.ok(held.Ack(c.ctx))
		for range c.n {
			c.attach("q")
		}
		return func() { _, _ = q.TryGet(c.ctx) }
	},
	"HeldItems/Close": func(c *crowd) func() {
		q := c.create("q", &Config{MaxItems: c.n})
		for range c.n {
			c.hold(q, "x")
		}
		return c.attachAndClose("q")
	},
	"Queues/CreateAndDestroy": func(c *crowd) func() {
		c.queues()
		return func() { c.ok(c.create("q", nil).Destroy(c.ctx)) }
	},
	"Queues/PageOfList": func(c *crowd) func() {
		c.queues()
		return func() { testenv.Must(c.client.current.Load().listMore(c.ctx, nil)) }
	},
	"Sharers/NewBuffer": func(c *crowd) func() {
		q := c.create("q", nil)
		c.sharers("q", func(*Queue) {})
		return c.passBuffer(q, 64)
	},
	"ItemsToOverwrite/TryPut": func(c *crowd) func() {
		q, e := c.splitPool()
		return func() { testenv.ErrorIs(c, q.TryPut(c.ctx, e), ErrFull) }
	},
	"FreeBlocks/TryPut": func(c *crowd) func() {
		q, gaps := c.create("q", &Config{PoolBytes: c.n * (InlineSize + 64)}), make([]*Buffer, c.n)
		for i := range gaps {
			gaps[i] = testenv.Must(q.NewBuffer(c.ctx, InlineSize))
			testenv.Must(q.NewBuffer(c.ctx, 64))
		}
		for _, b := range gaps {
			c.ok(b.Release())
		}
		e := Entry{Data: make([]byte, InlineSize+1)}
		return func() { testenv.ErrorIs(c, q.TryPut(c.ctx, e), ErrFull) }
	},
}

// BenchmarkBeside makes each call beside 1,000 and beside 10,000 of something unrelated. The two should cost the same.
func BenchmarkBeside(b *testing.B) {
	for _, crowds := range []map[string]func(*crowd) func(){parkedCrowds, otherCrowds} {
		for _, name := range slices.Sorted(maps.Keys(crowds)) {
			for _, n := range []int{1000, 10_000} {
				b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
					call := crowds[name](newCrowd(b, n))
					for b.Loop() {
						call()
					}
				})
			}
		}
	}
}

// countTries returns a function that tells how often parked requests have been tried since.
func (c *crowd) countTries() func() int {
	_, before := c.host.inner.Parked()
	return func() int {
		_, now := c.host.inner.Parked()
		return int(now - before)
	}
}

func TestACallTriesFewOfTheRequestsThatItCannotHelp(t *testing.T) {
	for name, setUp := range parkedCrowds {
		t.Run(name, func(t *testing.T) {
			c := newCrowd(t, 50)
			call := setUp(c)
			tries := c.countTries()
			call()
			if tries() > 5 {
				t.Errorf("%d parked requests were tried %d times", c.n, tries())
			}
		})
	}
}

func TestHoldersThatWaitForTheEndAreNotTriedAtEachAcknowledgement(t *testing.T) {
	c := newCrowd(t, 50)
	q, items, ended := c.create("q", nil), make([]Item, c.n), make(chan error, c.n)
	holders := make([]*Queue, c.n)
	for i := range holders {
		holders[i] = c.attach("q")
		c.hold(holders[i], "x")
		items[i] = c.hold(q, "y")
	}
	for _, holder := range holders {
		c.waiting.Go(func() {
			_, err := holder.Get(c.ctx)
			ended <- err
		})
	}
	c.awaitParked(c.n)
	tries := c.countTries()
	c.ok(q.CloseWrite(c.ctx))
	for _, item := range items {
		testenv.Equal(t, "gets that wait for the consumer at work", testenv.Must(q.Status(c.ctx)).WaitingGets, c.n)
		c.ok(item.Ack(c.ctx))
	}
	for range holders {
		testenv.ErrorIs(t, testenv.Await(t, ended), io.EOF)
	}
	if tries() > 4*c.n {
		t.Errorf("%d gets were tried %d times", c.n, tries())
	}
}

func TestClosingAHandleReturnsOnlyItsOwnItemsEvenAfterTheQueueHasEnded(t *testing.T) {
	c := newCrowd(t, 0)
	q := c.create("q", &Config{PoolBytes: 4096})
	observer, other := c.create("observer", &Config{SharePool: q}), testenv.Must(c.client.Attach(c.ctx, "q"))
	var items []Item
	for _, holder := range []*Queue{q, other, q, q, other, q} {
		c.ok(holder.Put(c.ctx, Entry{Buffer: testenv.Must(q.NewBuffer(c.ctx, 64))}))
		items = append(items, testenv.Must(holder.Get(c.ctx)))
	}
	c.ok(items[2].Ack(c.ctx))
	c.ok(q.Destroy(c.ctx))
	c.ok(q.Close())
	testenv.Equal(t, "the free bytes", testenv.Must(observer.Status(c.ctx)).PoolFree, 4096-2*64)
	testenv.ErrorIs(t, AckBatch(c.ctx, []Item{items[1], items[4]}), ErrDestroyed)
}

func TestAGetWaitsForAnEarlierCleanupThoughALaterOneIsDone(t *testing.T) {
	c := newCrowd(t, 0)
	q, earlier, later := c.create("q", nil), make(chan struct{}), make(chan struct{})
	c.ok(q.PutBytes(c.ctx, nil))
	c.client.current.Load().addCleanup(earlier)
	c.client.current.Load().addCleanup(later)
	close(later)
	_, err := q.TryGet(testenv.Briefly(t))
	close(earlier)
	testenv.ErrorIs(t, err, context.DeadlineExceeded)
	testenv.Must(q.TryGet(testenv.Context(t)))
}
