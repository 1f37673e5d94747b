package queue_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

func TestANilDomainIsAnError(t *testing.T) {
	ErrorSays(t, failure(queue.NewHost(nil, nil)), "the domain is nil")
	ErrorSays(t, failure(queue.Dial(Context(t), nil, "shm://none", nil)), "the domain is nil")
}

func TestNamesAndSettingsAreChecked(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("a-Z_0.9:/", &queue.Config{MaxBytes: 1000})
		for _, name := range []string{"", "-x", "a b", "é", "a\x1b[2J", strings.Repeat("n", queue.MaxName+1), strings.Repeat("n", 1<<20)} {
			ErrorIs(w, failure(w.admin.Create(w.ctx, name, nil)), queue.ErrInvalid)
			ErrorIs(w, failure(w.admin.Attach(w.ctx, name)), queue.ErrInvalid)
		}
		ErrorIs(w, failure(w.admin.Create(w.ctx, q.Name(), nil)), queue.ErrExists)
		ErrorIs(w, failure(w.admin.Attach(w.ctx, "none")), queue.ErrNotFound)
		for says, cfg := range map[string]*queue.Config{
			"MaxItems":      {MaxItems: -1},
			"MaxBytes":      {MaxBytes: mostMaxBytes + 1},
			"MaxItemSize":   {MaxBytes: 10, MaxItemSize: 11},
			"PoolBytes":     {PoolBytes: -1},
			"MaxAge":        {MaxAge: -1},
			"WhenFull":      {WhenFull: 3},
			"MaxDeliveries": {DeadLetter: q},
			"only of 1000":  {MaxDeliveries: 1, DeadLetter: q},
			"exclude":       {SharePool: q, PoolBytes: 1},
			"same client":   {SharePool: w.attach(q.Name())},
			"manage":        {Tokens: queue.Tokens{Get: "x"}},
		} {
			ErrorSays(w, failure(w.admin.Create(w.ctx, "bad", cfg)), says)
		}
		Equal(w, "queues", len(Must(w.admin.List(w.ctx))), 1)
	})
}

func TestTheLimitsOfAHost(t *testing.T) {
	w := newWorld(t, remoteWays[0], &queue.HostConfig{MaxQueues: 200, MaxMemory: 200 << 20})
	big := w.create("big", nil)
	ErrorSays(t, failure(w.admin.Create(w.ctx, "second", nil)), "the host has")
	NoError(t, big.Destroy(w.ctx))
	NoError(t, w.create("second", nil).Destroy(w.ctx))
	var names []string
	for i := range 200 {
		names = append(names, w.create(fmt.Sprintf("%0128d", i), &queue.Config{MaxBytes: 1, MaxItems: 1}).Name())
	}
	ErrorIs(t, failure(w.admin.Create(w.ctx, "more", &queue.Config{MaxBytes: 1})), weft.ErrOutOfRange)
	listed := Must(w.admin.List(w.ctx))
	Equal(t, "all are listed, in order", slices.EqualFunc(listed, names, func(s queue.Status, name string) bool { return s.Name == name }), true)
}

func TestOnlyHostsAndClientsMeet(t *testing.T) {
	admitted := 0
	w := newWorld(t, remoteWays[0], &queue.HostConfig{Accept: func(weft.PeerInfo) error {
		if admitted++; admitted > 1 {
			return errors.New("one is enough")
		}
		return nil
	}})
	domain := openDomain(t)
	ErrorSays(t, failure(queue.Dial(w.ctx, domain, w.addr, nil)), "one is enough")
	plain := Must(domain.NewEndpoint(nil))
	ErrorSays(t, failure(plain.Dial(w.ctx, w.addr)), "host of queues")
	ErrorIs(t, failure(queue.Dial(w.ctx, domain, Must(plain.Listen("127.0.0.1:0")).Addr().String(), nil)), weft.ErrProtocol)
}

func TestEachRightNeedsItsToken(t *testing.T) {
	onEveryWay(t, func(w *world) {
		w.put(w.create("q", &queue.Config{Tokens: queue.Tokens{Put: "p", Get: "g", Manage: "m"}}), "a", "b")
		w.create("open", nil)
		ErrorIs(w, failure(w.admin.Attach(w.ctx, "q")), weft.ErrDenied)
		ErrorIs(w, failure(w.admin.Attach(w.ctx, "q", "p", "wrong")), weft.ErrDenied)
		ErrorIs(w, failure(w.admin.Attach(w.ctx, "open", "p")), weft.ErrDenied)
		Equal(w, "rights", w.attach("q", "g", "", "p").Rights().String(), "put|get")
		for _, token := range []string{"p", "g", "m"} {
			c := w.client()
			q, open := Must(c.Attach(w.ctx, "q", token)), Must(c.Attach(w.ctx, "open"))
			check := func(needs string, errs ...error) {
				for i, err := range errs {
					Equal(w, fmt.Sprintf("call %d for %q is denied to %q", i, needs, token), errors.Is(err, weft.ErrDenied), needs != token)
				}
			}
			check("p", q.PutBytes(w.ctx, nil), failure(q.NewBuffer(w.ctx, 1)), open.Bind(w.ctx, q),
				failure(c.Create(w.ctx, "dead"+token, &queue.Config{MaxDeliveries: 1, DeadLetter: q})))
			NoError(w, open.Unbind(w.ctx, q))
			check("g", failure(q.Peek(w.ctx)), failure(q.Get(w.ctx)))
			check("m", failure(c.Create(w.ctx, "pool"+token, &queue.Config{SharePool: q})), q.Bind(w.ctx, open), q.Unbind(w.ctx, open),
				q.CloseWrite(w.ctx), q.Destroy(w.ctx))
		}
	})
}

// waiters starts a call of each kind that waits, and returns when they do.
func (w *world) waiters(c *queue.Client) (full *queue.Queue, results []<-chan error) {
	empty := Must(c.Create(w.ctx, "empty", nil))
	full = Must(c.Create(w.ctx, "full", &queue.Config{MaxItems: 1, PoolBytes: 64}))
	NoError(w, full.Put(w.ctx, queue.Entry{Buffer: w.filled(full, 1, 64)}))
	event := func(q *queue.Queue, event <-chan struct{}) func() error {
		return func() error {
			<-event
			<-q.Done()
			return q.Err()
		}
	}
	for _, wait := range []func() error{
		func() error { return failure(empty.Get(w.ctx)) },
		func() error { return full.Put(w.ctx, text("x")) },
		func() error { return failure(full.NewBuffer(w.ctx, 1)) },
		event(empty, empty.NotEmpty()),
		event(full, full.NotFull(text("x"))),
	} {
		results = append(results, Go(wait))
	}
	w.awaitWaiting(full, 2, 0)
	results = append(results, Must(full.PutAsync(text("x"))))
	w.awaitWaiting(full, 3, 0)
	w.awaitWaiting(empty, 0, 1)
	return full, results
}

func expectAll(t *testing.T, results []<-chan error, want, not error) {
	t.Helper()
	for _, result := range results {
		err := Await(t, result)
		ErrorIs(t, err, want)
		ErrorIs(t, err, queue.ErrStale)
		Equal(t, "it is the other error too", errors.Is(err, not), false)
	}
}

func TestDestroyWakesEveryWaiter(t *testing.T) {
	onEveryWay(t, func(w *world) {
		_, results := w.waiters(w.client())
		NoError(w, w.attach("empty").Destroy(w.ctx))
		NoError(w, w.attach("full").Destroy(w.ctx))
		expectAll(w.T, results, queue.ErrDestroyed, queue.ErrHostLost)
	})
}

func TestClosingTheHostWakesEveryWaiterAndLeavesWhatIsBorrowed(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", nil)
		NoError(w, q.PutBytes(w.ctx, Pattern(1, long)))
		item := w.getPattern(q, 1, long)
		_, results := w.waiters(w.client())
		NoError(w, w.host.Close())
		expectAll(w.T, results, queue.ErrHostLost, queue.ErrDestroyed)
		Await(w, w.admin.Done())
		Equal(w, "the item is what was put", bytes.Equal(item.Data, Pattern(1, long)), true)
		ErrorIs(w, item.Ack(w.ctx), queue.ErrHostLost)
		ErrorIs(w, failure(w.admin.List(w.ctx)), queue.ErrHostLost)
		ErrorIs(w, failure(w.host.NewClient().Create(w.ctx, "q", nil)), queue.ErrHostLost)
	})
}

func TestClosingAHandleOrAClientWakesItsWaiters(t *testing.T) {
	onEveryWay(t, func(w *world) {
		observer, c := w.create("q", nil), w.client()
		q := Must(c.Attach(w.ctx, "q"))
		for _, closer := range []func() error{q.Close, c.Close} {
			got := Go(func() error { return failure(q.Get(w.ctx)) })
			w.awaitWaiting(observer, 0, 1)
			NoError(w, closer())
			NoError(w, closer())
			ErrorIs(w, Await(w, got), net.ErrClosed)
			ErrorIs(w, q.PutBytes(w.ctx, nil), net.ErrClosed)
			w.awaitWaiting(observer, 0, 0)
			q, _ = c.Attach(w.ctx, "q")
		}
		ErrorIs(w, failure(c.List(w.ctx)), net.ErrClosed)
	})
}

func TestACallThatRacesWithCloseDoesNotSayDestroyed(t *testing.T) {
	onEveryWay(t, func(w *world) {
		w.create("q", &queue.Config{WhenFull: queue.Overwrite})
		for range 50 {
			q := Must(w.admin.Attach(w.ctx, "q"))
			put := func() (err error) {
				for err == nil {
					err = q.PutBytes(w.ctx, nil)
				}
				return err
			}
			results := []<-chan error{Go(put), Go(put), Go(put)}
			w.status(q)
			NoError(w, q.Close())
			for _, result := range results {
				ErrorIs(w, Await(w, result), net.ErrClosed)
			}
		}
	})
}

func descriptors() int { return len(Must(os.ReadDir("/proc/self/fd"))) }

func TestAHandleNeverReachesALaterQueue(t *testing.T) {
	onEveryWay(t, func(w *world) {
		c := w.client()
		lasting := Must(c.Create(w.ctx, "lasting", nil))
		before, generations := descriptors(), map[string]bool{}
		for seed := range uint64(20) {
			q, old := w.create("q", &queue.Config{MaxBytes: long}), Must(c.Attach(w.ctx, "q"))
			generations[w.status(q).Generation] = true
			NoError(w, q.PutBytes(w.ctx, Pattern(seed, long)))
			item := w.getPattern(old, seed, long)
			NoError(w, q.Destroy(w.ctx))

			q = w.create("q", nil)
			ErrorIs(w, old.Put(w.ctx, text("x")), queue.ErrDestroyed)
			ErrorIs(w, old.Destroy(w.ctx), queue.ErrStale)
			ErrorIs(w, item.Forward(w.ctx, lasting, nil), queue.ErrDestroyed)
			Equal(w, "the item is what was put", bytes.Equal(item.Data, Pattern(seed, long)), true)
			ErrorIs(w, item.Ack(w.ctx), queue.ErrDestroyed)
			Equal(w, "only the other queue is alive", slices.Equal(Must(c.Alive(w.ctx)), []*queue.Queue{lasting}), true)
			Equal(w, "puts to the new queue", w.status(q).Puts, 0)
			NoError(w, q.Destroy(w.ctx))
		}
		Equal(w, "generations", len(generations), 20)
		Eventually(w, "the pools are closed, with no handle closed", func() bool {
			return descriptors() <= before && !bytes.Contains(Must(os.ReadFile("/proc/self/maps")), []byte("weft-region"))
		})
	})
}

func TestTheItemsOfAClosedHandleKeepNoPoolMapped(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", nil), w.attach("q")
		NoError(w, q.PutBytes(w.ctx, Pattern(1, long)))
		item := w.getPattern(consumer, 1, long)
		NoError(w, consumer.Close())
		NoError(w, q.Destroy(w.ctx))
		Eventually(w, "the pool is unmapped", func() bool {
			return !bytes.Contains(Must(os.ReadFile("/proc/self/maps")), []byte("weft-region"))
		})
		ErrorIs(w, item.Ack(w.ctx), queue.ErrNotHeld)
	})
}

func TestAliveLeavesAHandleThatIsBeingOpened(t *testing.T) {
	withHostProcess(t, func(w *world, host *Process) {
		w.create("q", nil)
		c := w.client()
		host.Stop()
		attached := Go(func() error { return failure(c.Attach(w.ctx, "q")) })
		<-Briefly(w).Done()
		alive, err := c.Alive(Briefly(w)) // there is nothing to ask the host about
		host.Continue()
		NoError(w, err)
		Equal(w, "handles", len(alive), 0)
		NoError(w, Await(w, attached))
	})
}

func TestRoutesCarryBackPressure(t *testing.T) {
	onEveryWay(t, func(w *world) {
		source, middle := w.create("source", &queue.Config{MaxItems: 1}), w.create("middle", &queue.Config{MaxItems: 1})
		slow, quick := w.create("slow", &queue.Config{MaxItems: 1, WhenFull: queue.Fail}), w.create("quick", nil)
		w.put(source, "a")
		NoError(w, source.Bind(w.ctx, middle, quick, quick))
		NoError(w, middle.Bind(w.ctx, slow))
		ErrorSays(w, failure(source.Get(w.ctx)), "routes")
		w.put(source, "b", "c")
		ErrorIs(w, source.TryPut(w.ctx, text("x")), queue.ErrFull)
		last := Go(func() error { return source.Put(w.ctx, text("d")) })
		w.consume(slow, "a", "b", "c", "d")
		w.consume(quick, "a", "b", "c", "d")
		NoError(w, Await(w, last))
		w.expectEmpty(quick)
		Equal(w, "routed", w.status(source).Routed, 4)
		Equal(w, "routes", fmt.Sprint(w.status(source).Routes), "[middle quick]")
	})
}

func TestARouteThatEndsLosesNothing(t *testing.T) {
	onEveryWay(t, func(w *world) {
		source := w.create("source", nil)
		for name, end := range map[string]func(to *queue.Queue) error{
			"unbound":   func(to *queue.Queue) error { return source.Unbind(w.ctx, to) },
			"closed":    func(to *queue.Queue) error { return to.CloseWrite(w.ctx) },
			"destroyed": func(to *queue.Queue) error { return to.Destroy(w.ctx) },
		} {
			to := w.create(name, &queue.Config{MaxItems: 1})
			NoError(w, source.Bind(w.ctx, to))
			w.put(source, "a", "b", "c")
			NoError(w, end(to))
			w.consume(source, "b", "c")
			w.awaitClean(source)
		}
	})
}

func TestCyclesAreRefused(t *testing.T) {
	w := newWorld(t, localWay, nil)
	a, b := w.create("a", nil), w.create("b", nil)
	c := w.create("c", &queue.Config{MaxDeliveries: 1, DeadLetter: a})
	NoError(t, a.Bind(w.ctx, b))
	for _, err := range []error{a.Bind(w.ctx, a), b.Bind(w.ctx, a), b.Bind(w.ctx, w.create("d", nil), c)} {
		ErrorIs(t, err, queue.ErrInvalid)
		ErrorSays(t, err, "cycle")
	}
	ErrorSays(t, b.Bind(w.ctx, w.create("small", &queue.Config{MaxBytes: 1})), "MaxItemSize")
	Equal(t, "routes after those errors", len(w.status(b).Routes), 0)
}
