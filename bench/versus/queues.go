//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/queue"
)

// batchSize is the items of one batched put or get, for Weft and Redis alike.
const batchSize = 128

// A flow is how the items of a trial get from a producer process to a consumer.
type flow struct {
	Batch   int
	Redis   bool
	Apart   bool // the consumer has a process of its own, and is not in the host's
	Buffers bool // items are buffers, of which only the first 8 bytes are touched
}

func queueRows(apart placement) (all []row) {
	small := perf.Trial{Test: perf.Rate, Size: 64}
	for _, c := range []struct {
		name       string
		batch      int
		rate, gain float64 // against Redis
	}{{"one at a time", 1, 2e6, 20}, {"batched", batchSize, 10e6, 0}} {
		name, redis := "queue: 64 B, "+c.name, flow{Batch: c.batch, Redis: true, Apart: true}.in("Redis", placement{})
		goal := target{c.gain, c.gain}
		all = append(all,
			contest(name, small, flow{Batch: c.batch}.in("Weft", apart), redis, goal, c.rate),
			contest(name+", unpinned", small, flow{Batch: c.batch}.in("Weft", placement{}), redis, goal, c.rate))
		three := flow{Batch: c.batch, Apart: true}.in("Weft", placement{})
		all = append(all, contest(name+", three processes", small, three, redis, target{2, 2}, 0))
	}
	buffers := flow{Batch: 1, Buffers: true}.in("Weft", apart)
	page := contender{"4 KiB", func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		t.Size = 4 << 10
		return buffers.measure(ctx, t)
	}}
	huge := perf.Trial{Test: perf.Latency, Size: 64 << 20}
	return append(all, contest("queue: handing over 64 MiB", huge, buffers, page, target{2, 2}, 0))
}

// in returns a contender that starts a host or Redis, a consumer and a producer for each trial.
func (f flow) in(name string, where placement) contender {
	return contender{name, func(ctx context.Context, t perf.Trial) (result perf.Result, err error) {
		r := role{Trial: t, Flow: f, Time: *trialTime}
		var stop func() error
		if r.Addr, stop, err = f.startHost(ctx, where, r); err != nil {
			return result, err
		}
		defer func() { err = errors.Join(err, stop()) }()
		if r.Name = "consumer"; f.Apart {
			consumer, err := where.start(ctx, serverSide, r)
			if err != nil {
				return result, err
			}
			defer func() { _ = consumer.Stop() }() // the producer tells whether it has done its work
		}
		r.Name = "producer"
		return runRole[perf.Result](ctx, where, r)
	}}
}

func (f flow) startHost(ctx context.Context, where placement, r role) (addr string, stop func() error, err error) {
	if f.Redis {
		return startRedis(ctx)
	}
	r.Name = "queue host"
	host, err := where.start(ctx, serverSide, r)
	if err != nil {
		return "", nil, err
	}
	return host.Addr, host.Stop, nil
}

// A pipe is a queue of items, each of which starts with its number. The last has the number 0.
type pipe interface {
	put(ctx context.Context, items [][]byte) error
	// get waits for items, shows each to see, and is then done with them.
	get(ctx context.Context, see func([]byte)) error
}

// pipes returns the pipe for the items, and the one on which the consumer says that it has had them all.
func (r role) pipes(ctx context.Context, c *queue.Client) (items, receipts pipe, err error) {
	if r.Flow.Redis {
		return dialRedis(ctx, r.Addr, r.Flow.Batch)
	}
	if c == nil {
		d, err := weft.Open(nil)
		if err == nil {
			c, err = queue.Dial(ctx, d, r.Addr, nil)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	forth, forthErr := c.Attach(ctx, "items")
	back, backErr := c.Attach(ctx, "receipts")
	p := &weftPipe{queue: forth, items: make([]queue.Item, r.Flow.Batch)}
	if r.Flow.Buffers {
		p.bufferSize = int(r.Trial.Size)
	}
	return p, &weftPipe{queue: back, items: make([]queue.Item, 1)}, errors.Join(forthErr, backErr)
}

func (r role) hostQueues(ctx context.Context) error {
	d, err := weft.Open(nil)
	if err != nil {
		return err
	}
	host, err := queue.NewHost(d, nil)
	if err != nil {
		return err
	}
	l, err := host.Listen("shm://")
	if err != nil {
		return err
	}
	c, cfg := host.NewClient(), &queue.Config{}
	if r.Flow.Buffers {
		cfg = &queue.Config{MaxItems: 8, MaxBytes: 512 << 20}
	}
	_, itemsErr := c.Create(ctx, "items", cfg)
	_, receiptsErr := c.Create(ctx, "receipts", nil)
	if err = errors.Join(itemsErr, receiptsErr); err != nil {
		return err
	}
	if r.Addr = l.Addr().String(); !r.Flow.Apart {
		return r.consume(ctx, c)
	}
	perf.Announce(os.Stdout)(r.Addr)
	<-ctx.Done()
	return nil
}

// consume checks that the items of each run come once and in order, and answers its end with their count.
func (r role) consume(ctx context.Context, c *queue.Client) error {
	items, receipts, err := r.pipes(ctx, c)
	perf.Announce(os.Stdout)(r.Addr)
	var inOrder uint64
	var ended, spoilt bool
	see := func(item []byte) {
		n := binary.LittleEndian.Uint64(item)
		if ended = n == 0; n == inOrder+1 && !spoilt {
			inOrder++
		} else if !ended {
			inOrder, spoilt = 0, true
		}
	}
	for err == nil {
		if err = items.get(ctx, see); err == nil && ended {
			err = receipts.put(ctx, [][]byte{binary.LittleEndian.AppendUint64(nil, inOrder)})
			inOrder = 0
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // that is how it is stopped
	}
	return err
}

func (r role) produce(ctx context.Context) (result perf.Result, err error) {
	items, receipts, err := r.pipes(ctx, nil)
	for _, length := range []time.Duration{r.Time / 4, r.Time} { // the first run warms up
		if err == nil {
			result, err = r.run(ctx, items, receipts, length)
		}
	}
	return result, err
}

// run is timed from the first put until the consumer has said that it is done with the last item.
func (r role) run(ctx context.Context, items, receipts pipe, length time.Duration) (_ perf.Result, err error) {
	batch := make([][]byte, r.Flow.Batch)
	for i := range batch {
		batch[i] = make([]byte, min(r.Trial.Size, 64))
	}
	var sent, received uint64
	start := time.Now()
	for round := 0; err == nil && (round%64 != 0 || time.Since(start) < length); round++ {
		for _, item := range batch {
			sent++
			binary.LittleEndian.PutUint64(item, sent)
		}
		err = items.put(ctx, batch)
	}
	if clear(batch[0]); err == nil {
		err = items.put(ctx, batch[:1])
	}
	if err == nil {
		err = receipts.get(ctx, func(count []byte) { received = binary.LittleEndian.Uint64(count) })
	}
	if err == nil && received != sent {
		err = fmt.Errorf("of %d items, %d came in order", sent, received)
	}
	rate := float64(sent) / time.Since(start).Seconds()
	return perf.Result{Messages: int(sent), MeanNanos: 1e9 / rate, MessagesPerSec: rate}, err
}

type weftPipe struct {
	queue      *queue.Queue
	bufferSize int
	entries    []queue.Entry
	items      []queue.Item
}

func (p *weftPipe) put(ctx context.Context, items [][]byte) error {
	if p.bufferSize > 0 {
		b, err := p.queue.NewBuffer(ctx, p.bufferSize)
		if err != nil {
			return err
		}
		copy(b.Bytes(), items[0][:8])
		return p.queue.Put(ctx, queue.Entry{Buffer: b})
	}
	if len(items) == 1 {
		return p.queue.PutBytes(ctx, items[0])
	}
	p.entries = p.entries[:0]
	for _, item := range items {
		p.entries = append(p.entries, queue.Entry{Data: item})
	}
	_, err := p.queue.PutBatch(ctx, p.entries)
	return err
}

func (p *weftPipe) get(ctx context.Context, see func([]byte)) error {
	if len(p.items) == 1 {
		item, err := p.queue.Get(ctx)
		if err != nil {
			return err
		}
		see(item.Data)
		return item.Ack(ctx)
	}
	n, err := p.queue.GetBatch(ctx, p.items)
	if err != nil {
		return err
	}
	for i := range p.items[:n] {
		see(p.items[i].Data)
	}
	return queue.AckBatch(ctx, p.items[:n])
}
