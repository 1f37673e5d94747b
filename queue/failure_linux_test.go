package queue_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

var background = context.Background()

func attachAsRole(addr string) *queue.Queue {
	return Must(Must(queue.Dial(background, Must(weft.Open(domainConfig)), addr, nil)).Attach(background, "q"))
}

var roles = map[string]Role{
	"host": func(args []string) {
		Say(Must(Must(queue.NewHost(Must(weft.Open(domainConfig)), nil)).Listen(args[0])).Addr().String())
		Hear()
	},
	"holder": func(args []string) {
		q := attachAsRole(args[0])
		b := Must(q.NewBuffer(background, long))
		Must(q.Get(background))
		Say("holding")
		Hear()
		copy(b.Bytes(), Pattern(1, long))
		Say(fmt.Sprint(q.Put(background, queue.Entry{Buffer: b})))
		Hear()
	},
	"reader":       readLate,
	"saver":        saveOften,
	"large saver":  saveLargeState,
	"large loader": loadLargeState,
	"producer":     produce,
	"consumer":     consume,
}

// A mark names an item of the killing test. Its size and bytes follow from it.
type mark struct{ producer, number uint32 }

func (m mark) bytes() []byte {
	return Pattern(uint64(m.producer)<<32|uint64(m.number), []int{16, 300, 20_000}[m.number%3])
}

// note writes a line of a length that divides a page, since a kill could cut one that spans two.
func (m mark) note(journal *os.File, n int) {
	Must(fmt.Fprintf(journal, "%10d %10d %9d\n", m.producer, m.number, n))
}

// A journal is a file with a line for each thing that a process has done, written before it goes on.
func journal(path string) *os.File {
	return Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
}

func produce(args []string) {
	q, log := attachAsRole(args[0]), journal(args[1])
	Say("started")
	for m := (mark{producer: uint32(Must(strconv.Atoi(args[2])))}); ; m.number++ {
		header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, m.producer), m.number)
		if err := q.Put(background, queue.Entry{Header: header, Data: m.bytes()}); err != nil {
			panic(err)
		}
		m.note(log, 0)
	}
}

func consume(args []string) {
	q, log := attachAsRole(args[0]), journal(args[1])
	Say("started")
	next := map[uint32]uint32{}
	for items := make([]queue.Item, 3); ; {
		n, err := q.GetBatch(background, items)
		if errors.Is(err, io.EOF) {
			return
		}
		for _, item := range items[:Must(n, err)] {
			m := mark{binary.BigEndian.Uint32(item.Header), binary.BigEndian.Uint32(item.Header[4:])}
			if !bytes.Equal(item.Data, m.bytes()) || item.Deliveries == 1 && m.number < next[m.producer] {
				item.Deliveries = -1
			} else if item.Deliveries == 1 {
				next[m.producer] = m.number + 1
			}
			m.note(log, item.Deliveries)
		}
		Must(0, queue.AckBatch(background, items[:n]))
	}
}

// readJournal gives the numbers that were written for each mark.
func readJournal(t *testing.T, path string) map[mark][]int {
	all := map[mark][]int{}
	for lines := bufio.NewScanner(bytes.NewReader(Must(os.ReadFile(path)))); lines.Scan(); {
		var m mark
		var n int
		if _, err := fmt.Sscanln(lines.Text(), &m.producer, &m.number, &n); err != nil {
			t.Fatalf("the journal has %q: %v", lines.Text(), err)
		}
		all[m] = append(all[m], n)
	}
	return all
}

func TestKilledWorkersLoseNothing(t *testing.T) {
	on(t, remoteWays, func(w *world) {
		q, dir := w.create("q", &queue.Config{MaxItems: 16, MaxBytes: 1 << 20}), w.TempDir()
		puts, gets := filepath.Join(dir, "puts"), filepath.Join(dir, "gets")
		started, workers := 0, make([]*Process, 8)
		start := func(i int) {
			if started++; i < 4 {
				workers[i] = Start(w, "producer", w.addr, puts, strconv.Itoa(started))
			} else {
				workers[i] = Start(w, "consumer", w.addr, gets)
			}
			workers[i].Expect("started")
		}
		for i := range workers {
			start(i)
		}
		kills, random := 200, rand.New(rand.NewPCG(1, 2))
		if sys.Race {
			kills = 30
		} else if InGuest() {
			kills = 15
		}
		for n := 0; n < kills || n < 10*kills && w.status(q).Redeliveries == 0; n++ {
			i := random.IntN(len(workers))
			w.ctx = Context(w) // under emulation, starting the workers can use one up
			workers[i].Kill()
			start(i)
		}
		for _, producer := range workers[:4] {
			producer.Kill()
		}
		NoError(w, q.CloseWrite(w.ctx))
		for _, consumer := range workers[4:] {
			consumer.Wait()
		}
		w.awaitClean(q)
		checkJournals(w, readJournal(w.T, puts), readJournal(w.T, gets), w.status(q))
	})
}

func checkJournals(w *world, put, consumed map[mark][]int, s queue.Status) {
	for m := range put {
		if consumed[m] == nil {
			w.Fatalf("%v was put and never consumed", m)
		}
	}
	repeats := 0
	for m, deliveries := range consumed {
		for i, n := range deliveries {
			if n < 0 {
				w.Fatalf("%v was damaged, or first delivered after a later one", m)
			} else if i > 0 && n <= deliveries[i-1] {
				w.Fatalf("%v was consumed with the counts %v", m, deliveries)
			}
		}
		repeats += len(deliveries) - 1
	}
	w.Logf("%d items, %d redeliveries, %d consumed again", s.Puts, s.Redeliveries, repeats)
	Equal(w, "items consumed", uint64(len(consumed)), s.Puts)
	Equal(w, "some kill met an item", s.Redeliveries > 0, true)
}

func TestAStoppedClientKeepsItsBuffer(t *testing.T) {
	on(t, remoteWays, func(w *world) {
		q := w.create("q", &queue.Config{PoolBytes: long + 64})
		w.put(q, "a")
		holder := Start(w, "holder", w.addr)
		holder.Expect("holding")
		holder.Stop()
		ErrorIs(w, failure(q.NewBuffer(Briefly(w), long)), context.DeadlineExceeded)
		w.expectEmpty(q)
		holder.Continue()
		holder.Tell("put")
		holder.Expect("<nil>")
		NoError(w, w.getPattern(q, 1, long).Ack(w.ctx))
		holder.Kill()
		NoError(w, w.get(q, "a", 2).Ack(w.ctx))
		w.awaitClean(q)
	})
}

// withHostProcess runs test with the host in a process of its own.
func withHostProcess(t *testing.T, test func(*world, *Process)) {
	for _, way := range remoteWays {
		t.Run(way.name, func(t *testing.T) {
			host := Start(t, "host", way.address)
			w := &world{T: t, way: way, ctx: Context(t), addr: host.Line()}
			w.admin = w.client()
			test(w, host)
		})
	}
}

func TestKillingTheHostWakesEveryWaiter(t *testing.T) {
	withHostProcess(t, func(w *world, host *Process) {
		q := w.create("q", nil)
		NoError(w, q.PutBytes(w.ctx, Pattern(1, long)))
		item := w.getPattern(q, 1, long)
		full, results := w.waiters(w.client())
		parked := Go(func() error { return w.attach("full").Put(w.ctx, text("x")) })
		w.awaitWaiting(full, 4, 0)
		host.Kill()
		expectAll(w.T, results, queue.ErrHostLost, queue.ErrDestroyed)
		ErrorIs(w, Await(w, parked), queue.ErrOutcomeUnknown)
		Await(w, q.Done())
		Equal(w, "the item is what was put", bytes.Equal(item.Data, Pattern(1, long)), true)

		Start(w, "host", w.addr).Expect(w.addr)
		again := Must(w.client().Create(w.ctx, "q", nil))
		err := q.Put(w.ctx, text("x"))
		ErrorIs(w, err, queue.ErrStale)
		Equal(w, "the outcome of a later put is unknown", errors.Is(err, queue.ErrOutcomeUnknown), false)
		ErrorIs(w, item.Ack(w.ctx), queue.ErrHostLost)
		ErrorIs(w, failure(w.admin.Alive(w.ctx)), queue.ErrHostLost)
		Equal(w, "puts to the new queue", w.status(again).Puts, 0)
	})
}

func TestAStoppedHostLeavesTheOutcomeUnknownAndNothingLeaks(t *testing.T) {
	withHostProcess(t, func(w *world, host *Process) {
		observer, c := w.create("full", &queue.Config{MaxItems: 1}), dial(w.T, w.addr, &queue.ClientConfig{Grace: 20 * time.Millisecond})
		w.put(observer, "a")
		source := w.create("source", nil)
		w.put(source, "held", "waiting")
		full, from := Must(c.Attach(w.ctx, "full")), Must(c.Attach(w.ctx, "source"))
		b, item := w.filled(full, 1, 100), w.get(from, "held", 1)
		put := func(ctx context.Context) error { return full.Put(ctx, queue.Entry{Buffer: b}) }
		ctx, cancel := context.WithCancel(w.ctx)
		results := []<-chan error{Go(func() error { return put(ctx) }), Go(func() error { return item.Forward(ctx, full, nil) })}
		w.awaitWaiting(observer, 2, 0)

		host.Stop()
		ErrorIs(w, failure(from.Get(Briefly(w))), context.DeadlineExceeded)
		cancel()
		for _, result := range results {
			ErrorIs(w, Await(w, result), queue.ErrOutcomeUnknown)
		}
		ErrorIs(w, b.Release(), queue.ErrNotHeld)
		Eventually(w, "a request has left before its context ended", func() bool {
			_, err := c.Attach(Briefly(w), "full")
			if !errors.Is(err, queue.ErrOutcomeUnknown) {
				ErrorIs(w, err, context.DeadlineExceeded)
			}
			return errors.Is(err, queue.ErrOutcomeUnknown)
		})
		ErrorIs(w, failure(from.NewBuffer(Briefly(w), long)), context.DeadlineExceeded)
		host.Continue()

		w.status(from) // the host has now seen all of that
		Eventually(w, "both items are back", func() bool { return w.status(source).Depth == 2 })
		NoError(w, w.get(source, "held", 2).Ack(w.ctx))
		w.consume(source, "waiting")
		w.consume(observer, "a")
		w.awaitClean(source)
		w.awaitClean(observer)
		NoError(w, full.Close())
		Eventually(w, "the handle that nobody saw is closed", func() bool { return w.status(observer).Clients == 1 })
	})
}

func TestNothingOvertakesAnItemThatAGetGaveUpOn(t *testing.T) {
	for _, next := range []string{"Get", "Queue.Close", "Client.Close"} {
		t.Run(next, func(t *testing.T) {
			withHostProcess(t, func(w *world, host *Process) {
				observer, c := w.create("q", nil), dial(w.T, w.addr, &queue.ClientConfig{Grace: Patience})
				w.put(observer, "a")
				NoError(w, observer.CloseWrite(w.ctx))
				q := Must(c.Attach(w.ctx, "q"))
				host.Stop()
				ErrorIs(w, failure(q.Get(Briefly(w))), context.DeadlineExceeded)
				var item queue.Item
				done := Go(map[string]func() error{
					"Get":         func() (err error) { item, err = q.Get(w.ctx); return err },
					"Queue.Close": q.Close, "Client.Close": c.Close,
				}[next])
				ErrorIs(w, failure(observer.Status(Briefly(w))), context.DeadlineExceeded)
				host.Continue()
				if NoError(w, Await(w, done)); next != "Get" {
					item = Must(observer.Get(w.ctx))
				}
				Equal(w, "the deliveries", item.Deliveries, 1)
			})
		})
	}
}

// Cancellation races with the other end here, so that it meets every stage of a call.
func TestCancelledCallsTellTheTruth(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", &queue.Config{MaxItems: 1}), w.attach("q")
		hasty := func(random *rand.Rand, call func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(w.ctx, time.Duration(random.IntN(200))*time.Microsecond)
			defer cancel()
			return call(ctx)
		}
		size := func(n uint64) int { return []int{8, 20_000}[n%2] }
		const items = 400
		produced := Go(func() error {
			random := rand.New(rand.NewPCG(1, 1))
			for n := uint64(0); n < items; {
				put := func(ctx context.Context) error { return q.PutBytes(ctx, Pattern(n, size(n))) }
				err := hasty(random, put)
				if errors.Is(err, context.DeadlineExceeded) && random.IntN(4) == 0 {
					err = put(w.ctx)
				}
				if err == nil {
					n++
				} else if !errors.Is(err, context.DeadlineExceeded) {
					return err
				}
			}
			return nil
		})
		random := rand.New(rand.NewPCG(2, 2))
		for n := range uint64(items) {
			var item queue.Item
			get := func(ctx context.Context) (err error) {
				item, err = consumer.Get(ctx)
				return err
			}
			if err := hasty(random, get); err != nil {
				ErrorIs(w, err, context.DeadlineExceeded)
				NoError(w, get(w.ctx))
			}
			Equal(w, "the item is the next, and new", bytes.Equal(item.Data, Pattern(n, size(n))) && item.Deliveries == 1, true)
			NoError(w, item.Ack(w.ctx))
		}
		NoError(w, Await(w, produced))
		w.awaitClean(q)
	})
}
