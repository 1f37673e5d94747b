package queue_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// readLate takes an item, and looks at its bytes only when it is told to.
func readLate(args []string) {
	item := Must(attachAsRole(args[0]).Get(background))
	Say("holding")
	Hear()
	intact := bytes.Equal(item.Data, Pattern(1, long))
	err := item.Ack(background)
	Say(fmt.Sprint("intact ", intact, ", expired ", errors.Is(err, queue.ErrHoldExpired), ", evicted ", errors.Is(err, queue.ErrEvicted)))
	Hear()
}

func TestTheItemOfAStoppedConsumerGoesToAnotherAndKeepsItsBytes(t *testing.T) {
	for _, evict := range []bool{false, true} {
		on(t, remoteWays, func(w *world) {
			cfg := &queue.Config{PoolBytes: 2*long + 128, MaxHold: 50 * time.Millisecond, MaxDeliveries: 1}
			if evict {
				cfg.MaxHold = 0
			}
			cfg.DeadLetter = w.create("next", nil) // where nothing expires under this test
			q := w.create("q", cfg)
			NoError(w, q.PutBytes(w.ctx, Pattern(1, long)))
			reader := Start(w, "reader", w.addr)
			reader.Expect("holding")
			reader.Stop()
			holder := w.status(q).Holders[0]
			Equal(w, "the holder is named", holder.PID == reader.PID() || holder.Addr != "", true)
			if evict {
				NoError(w, q.Evict(w.ctx, holder.Client))
			}
			NoError(w, w.getPattern(cfg.DeadLetter, 1, long).Ack(w.ctx))
			NoError(w, cfg.DeadLetter.Put(w.ctx, queue.Entry{Buffer: w.filled(q, 2, long)}))
			Equal(w, "the pool has room for a third", w.status(q).PoolFree >= long, false)

			reader.Continue()
			reader.Tell("go on")
			reader.Expect(fmt.Sprint("intact true, expired ", !evict, ", evicted ", evict))
			NoError(w, w.getPattern(cfg.DeadLetter, 2, long).Ack(w.ctx))
			w.awaitClean(q)
		})
	}
}

func TestExtendTellsWhetherTheItemIsStillHeld(t *testing.T) {
	onEveryWay(t, func(w *world) {
		unlimited, brief := w.create("unlimited", nil), w.create("brief", &queue.Config{MaxHold: time.Millisecond})
		w.put(unlimited, "a")
		item := w.get(unlimited, "a", 1)
		NoError(w, item.Extend(w.ctx))
		NoError(w, item.Ack(w.ctx))
		ErrorIs(w, item.Extend(w.ctx), queue.ErrNotHeld)
		ErrorIs(w, queue.Item{}.Extend(w.ctx), queue.ErrNotHeld)

		w.put(brief, "b")
		item = w.get(brief, "b", 1)
		Await(w, brief.NotEmpty())
		for _, err := range []error{item.Extend(w.ctx), item.Forward(w.ctx, unlimited, nil), item.Ack(w.ctx)} {
			ErrorIs(w, err, queue.ErrHoldExpired)
			ErrorIs(w, err, queue.ErrNotHeld)
		}
		s := w.status(brief)
		Equal(w, "the limit, expiries and depth", fmt.Sprint(s.MaxHold, s.HoldsExpired, s.Depth), "1ms 1 1")
	})
}

func TestOnlyAManagerEvicts(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{Tokens: queue.Tokens{Manage: "m"}})
		consumer := w.attach("q")
		w.put(q, "a")
		w.get(consumer, "a", 1)
		waiting := Go(func() error { return failure(consumer.Get(w.ctx)) })
		w.awaitWaiting(q, 0, 1)
		holder := w.status(consumer).Holders[0]
		Equal(w, "what it holds", holder.Items == 1 && holder.Held > 0, true)

		ErrorIs(w, w.attach("q").Evict(w.ctx, holder.Client), weft.ErrDenied)
		ErrorIs(w, q.Evict(w.ctx, strings.Repeat("x", 1<<17)), queue.ErrNotFound)
		NoError(w, q.Evict(w.ctx, holder.Client))
		ErrorIs(w, Await(w, waiting), queue.ErrEvicted)
		Await(w, consumer.Done())
		ErrorIs(w, consumer.Err(), queue.ErrEvicted)
		ErrorIs(w, consumer.Err(), queue.ErrStale)
		w.get(q, "a", 2)
	})
}

func TestAHoldersNameStaysText(t *testing.T) {
	on(t, remoteWays, func(w *world) {
		q := w.create("q", nil)
		w.put(q, "a")
		w.get(Must(dial(w.T, w.addr, &queue.ClientConfig{Name: "wörker\x1b[2J\n\u202e\xff"}).Attach(w.ctx, "q")), "a", 1)
		holder := w.status(q).Holders[0]
		Equal(w, "the name", holder.Name, "wörker\ufffd[2J\ufffd\ufffd\ufffd")
		Equal(w, "where it is", holder.PID == os.Getpid() || holder.Addr != "", true)
		ErrorIs(w, failure(queue.Dial(w.ctx, openDomain(w), w.addr, &queue.ClientConfig{Name: strings.Repeat("x", 129)})), weft.ErrOutOfRange)
	})
}

func TestEnsureAcceptsOnlyAnEqualQueue(t *testing.T) {
	onEveryWay(t, func(w *world) {
		dead, other := w.create("dead", nil), w.create("other", nil)
		cfg := queue.Config{MaxItems: 8, MaxDeliveries: 2, DeadLetter: dead, Tokens: queue.Tokens{Put: "p", Manage: "m"}}
		w.put(Must(w.admin.Ensure(w.ctx, "q", &cfg)), "a")
		spelledOut := cfg
		spelledOut.MaxBytes, spelledOut.MaxItemSize = 64<<20, 64<<20
		again := Must(w.admin.Ensure(w.ctx, "q", &spelledOut))
		Equal(w, "the rights", again.Rights(), queue.CanPut|queue.CanGet|queue.CanManage)
		w.consume(again, "a")

		for setting, change := range map[string]func(*queue.Config){
			"Tokens":        func(c *queue.Config) { c.Tokens.Put = "" },
			"MaxItems":      func(c *queue.Config) { c.MaxItems = 0 },
			"MaxBytes":      func(c *queue.Config) { c.MaxBytes = 1 << 20 },
			"MaxItemSize":   func(c *queue.Config) { c.MaxItemSize = 1 << 20 },
			"WhenFull":      func(c *queue.Config) { c.WhenFull = queue.Fail },
			"MaxAge":        func(c *queue.Config) { c.MaxAge = time.Hour },
			"MaxHold":       func(c *queue.Config) { c.MaxHold = time.Hour },
			"MaxDeliveries": func(c *queue.Config) { c.MaxDeliveries = 3 },
			"DeadLetter":    func(c *queue.Config) { c.DeadLetter = other },
			"PoolBytes":     func(c *queue.Config) { c.PoolBytes = 64 << 20 },
			"SharePool":     func(c *queue.Config) { c.SharePool = other },
		} {
			differing := cfg
			change(&differing)
			err := failure(w.admin.Ensure(w.ctx, "q", &differing))
			ErrorIs(w, err, queue.ErrExists)
			ErrorSays(w, err, "differs in "+setting)
		}
		NoError(w, dead.CloseWrite(w.ctx))
		Must(w.admin.Ensure(w.ctx, "q", &cfg))
		for range 2 {
			Must(w.admin.Ensure(w.ctx, "sharer", &queue.Config{SharePool: other}))
		}
		ErrorSays(w, failure(w.admin.Ensure(w.ctx, "sharer", nil)), "differs in SharePool")
	})
}

func TestAGetGoesOnWaitingWhenAnotherHoldOfItsClientExpires(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxHold: 20 * time.Millisecond})
		w.put(q, "a")
		w.get(q, "a", 1)
		w.get(q, "a", 2)
	})
}
