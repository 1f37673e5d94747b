package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

const maxPosts = 4096

// PutAsync starts a [Queue.Put] and never waits. The result comes once on the channel, which need not be read, and until
// then the entry's memory is the queue's; after it, or after an error here, it is as for Put. If the queue is full and
// blocks, the put parks until there is room.
//
// The puts of one handle go in in the order in which they were started, asynchronous or not. If one fails, so do the
// asynchronous ones that were waiting behind it. With 4,096 unfinished, the error is [ErrFull].
func (q *Queue) PutAsync(e Entry) (result <-chan error, err error) {
	if err := cmp.Or(q.Err(), q.check([]Entry{e})); err != nil {
		return nil, err
	}
	return q.posts.add(e)
}

// Flush waits for the asynchronous puts that were started before it. It returns the first error of one since the last Flush.
func (q *Queue) Flush(ctx context.Context) error {
	if err := q.posts.await(ctx); err != nil {
		return err
	}
	return q.posts.takeFailure()
}

// posts is a handle's asynchronous puts. While there are any, a goroutine puts those that have gathered as one batch.
type posts struct {
	queue      *Queue
	ctx        context.Context
	cancel     context.CancelFunc
	unfinished atomic.Int32

	mu       sync.Mutex
	gathered []*batch
	latest   *batch // the last of those, or else the one in progress
	running  bool
	finished bool
	failure  error
}

type batch struct {
	entries []Entry
	results []chan error
	done    chan struct{}
	sealed  bool // it is in progress or awaited, and takes no more
}

func (p *posts) init(q *Queue) {
	p.queue = q
	p.ctx, p.cancel = context.WithCancel(context.Background())
}

func (p *posts) pending() bool { return p.unfinished.Load() > 0 }

func (p *posts) add(e Entry) (<-chan error, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished {
		return nil, codec.ErrClosed
	}
	if p.unfinished.Load() == maxPosts {
		return nil, ErrFull
	}
	if p.latest == nil || p.latest.sealed {
		p.latest = &batch{done: make(chan struct{})}
		p.gathered = append(p.gathered, p.latest)
	}
	b, result := p.latest, make(chan error, 1)
	b.entries, b.results = append(b.entries, e), append(b.results, result)
	if p.unfinished.Add(1); !p.running {
		p.running = true
		p.queue.client.spawn(p.run)
	}
	return result, nil
}

func (p *posts) run() {
	var err error
	for b := p.next(); b != nil; b = p.next() {
		for len(b.entries) > 0 && err == nil {
			var n int
			n, err = p.advance(b.entries)
			p.report(b, n, nil)
		}
		if errors.Is(err, context.Canceled) {
			err = codec.ErrClosed
		}
		err = p.end(b, err)
	}
}

// advance puts those of the entries that go in at once, or else waits for the first. So no result waits for a later put.
func (p *posts) advance(entries []Entry) (n int, err error) {
	inline := 0 // a buffer that is refused would be uploaded twice
	for inline < min(len(entries), 256) && entries[inline].Buffer == nil && !entries[inline].needsBuffer() {
		inline++
	}
	if inline > 1 {
		if n, err = p.queue.put(p.ctx, entries[:inline], putting{}); !errors.Is(err, ErrFull) {
			return n, err
		} else if n > 0 {
			return n, nil
		}
	}
	return p.queue.put(p.ctx, entries[:1], putting{wait: true})
}

func (p *posts) next() *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.gathered) == 0 {
		p.running, p.latest = false, nil
		return nil
	}
	b := p.gathered[0]
	b.sealed = true
	p.gathered[0], p.gathered = nil, p.gathered[1:]
	return b
}

// report gives the first n puts of b their result.
func (p *posts) report(b *batch, n int, err error) {
	p.unfinished.Add(-int32(n))
	for _, result := range b.results[:n] {
		result <- err
	}
	clear(b.entries[:n])
	b.entries, b.results = b.entries[n:], b.results[n:]
}

// end fails what is left of b. It returns err if that is the end of the next batch too.
func (p *posts) end(b *batch, err error) (ofNext error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && p.failure == nil {
		p.failure = fmt.Errorf("queue: asynchronous puts to %q have failed: %w", p.queue.name, err)
	}
	p.report(b, len(b.entries), err)
	close(b.done)
	if len(p.gathered) > 0 {
		return err
	}
	return nil
}

// await waits for the puts that have been started.
func (p *posts) await(ctx context.Context) error {
	if !p.pending() {
		return nil
	}
	p.mu.Lock()
	b := p.latest
	if b != nil {
		b.sealed = true
	}
	p.mu.Unlock()
	if b == nil {
		return nil
	}
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *posts) takeFailure() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err, p.failure = p.failure, nil
	return err
}

// finish refuses new puts, and cancels those that are not in by the deadline.
func (p *posts) finish(deadline time.Time) error {
	p.mu.Lock()
	p.finished = true
	p.mu.Unlock()
	defer time.AfterFunc(time.Until(deadline), p.cancel).Stop()
	_ = p.await(context.Background()) // a cancelled put ends within the grace period
	return p.takeFailure()
}
