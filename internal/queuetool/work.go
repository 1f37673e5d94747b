package queuetool

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/queue"
)

const (
	// MaxJobs leaves room among a client's calls for each job to extend and acknowledge its item.
	MaxJobs = 4096

	// A failed item goes back after a pause, which doubles with each delivery from the first of these to the second.
	firstRetryPause = 10 * time.Millisecond
	lastRetryPause  = 10 * time.Second
	// maxPaused is how many failed items can wait out their pause while others run. An item returns to the head of its queue,
	// so one that always fails would otherwise hold up all the rest.
	maxPaused = 64

	// releaseTimeout bounds the wait for the host once the worker is stopping.
	releaseTimeout = 2 * time.Second
	// loggedBytes is how much of a failed item the log shows.
	loggedBytes = 100
)

// A Worker runs a command for each item of a queue, and acknowledges the item only if that succeeds.
type Worker struct {
	Command Command
	Jobs    int // how many commands run at once
	Log     *slog.Logger
}

// A Summary counts a worker's deliveries.
type Summary struct {
	Done   int64 `json:"done"`   // acknowledged
	Failed int64 `json:"failed"` // the command has failed
	Late   int64 `json:"late"`   // the command has succeeded, but the item was no longer this worker's
}

// A run is one call of Worker.Run.
type run struct {
	*Worker
	queue   *queue.Queue
	maxHold time.Duration
	stop    context.CancelCauseFunc

	// Each has a token for an item whose command runs, or that waits out its pause.
	running, paused chan struct{}
	held            atomic.Int64
	released        chan struct{} // signalled after held has fallen

	done, failed, late atomic.Int64
}

// Run works until the queue is closed and every item is acknowledged, and then returns nil. If ctx ends first, it stops the
// commands that are running, and their items go back.
func (w *Worker) Run(ctx context.Context, q *queue.Queue) (Summary, error) {
	status, err := q.Status(ctx)
	if err != nil {
		return Summary{}, err
	}
	working, stop := context.WithCancelCause(ctx)
	r := &run{
		Worker: w, queue: q, maxHold: status.MaxHold, stop: stop,
		running: make(chan struct{}, w.Jobs), paused: make(chan struct{}, maxPaused), released: make(chan struct{}, 1),
	}
	var jobs sync.WaitGroup
	jobs.Go(func() {
		select {
		case <-q.Done():
			stop(q.Err())
		case <-working.Done():
		}
	})
	stop(r.dispatch(working, &jobs))
	jobs.Wait()
	err = context.Cause(working)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return Summary{r.done.Load(), r.failed.Load(), r.late.Load()}, err
}

// dispatch takes an item only when its command can start, so that the others are left to other workers.
func (r *run) dispatch(ctx context.Context, jobs *sync.WaitGroup) error {
	for {
		select {
		case r.running <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		item, err := r.next(ctx)
		if err != nil {
			return err
		}
		r.held.Add(1)
		jobs.Go(func() {
			r.work(ctx, item)
			r.held.Add(-1)
			select {
			case r.released <- struct{}{}:
			default:
			}
		})
	}
}

// next gives io.EOF only at the real end. A handle that holds items gets it sooner, though some may yet come back.
func (r *run) next(ctx context.Context) (queue.Item, error) {
	for {
		holding := r.held.Load() > 0
		item, err := r.queue.Get(ctx)
		if !errors.Is(err, io.EOF) || !holding {
			return item, err
		}
		select {
		case <-r.released:
		case <-ctx.Done():
			return item, ctx.Err()
		}
	}
}

// work has a token of running, and gives that back.
func (r *run) work(ctx context.Context, item queue.Item) {
	stopExtending := r.keepHolding(ctx, item)
	err := r.Command.run(ctx, item)
	_, cannotStart := errors.AsType[startError](err)
	tokens := r.running
	switch {
	case cannotStart:
		r.stop(err)
	case err != nil && ctx.Err() == nil:
		r.failed.Add(1)
		r.Log.Warn("the command has failed, and the item goes back", describe(item), "err", err)
		tokens = r.pause(ctx, item.Deliveries)
	}
	stopExtending()
	r.release(ctx, item, err == nil)
	<-tokens
}

// pause lets another command start meanwhile, if it can. It returns the channel in which the item now has its token.
func (r *run) pause(ctx context.Context, deliveries int) (tokens chan struct{}) {
	select {
	case r.paused <- struct{}{}:
		<-r.running
		tokens = r.paused
	default:
		tokens = r.running
	}
	select {
	case <-time.After(min(firstRetryPause<<min(max(deliveries-1, 0), 16), lastRetryPause)):
	case <-ctx.Done():
	}
	return tokens
}

// keepHolding extends the item's hold until stop is called, so that it expires only if this process cannot run.
func (r *run) keepHolding(ctx context.Context, item queue.Item) (stop func()) {
	if r.maxHold == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var extending sync.WaitGroup
	extending.Go(func() {
		for err := error(nil); err == nil; {
			select {
			case <-time.After(r.maxHold / 4):
				err = item.Extend(ctx) // the release reports what went wrong
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	})
	return func() {
		cancel()
		extending.Wait()
	}
}

// release acknowledges or returns the item. A command that has succeeded counts even if the worker is stopping.
func (r *run) release(working context.Context, item queue.Item, succeeded bool) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(working))
	defer cancel()
	defer context.AfterFunc(working, func() { time.AfterFunc(releaseTimeout, cancel) })()
	if !succeeded {
		_ = item.Return(ctx) // after any error it has gone back already, or does when the client ends
		return
	}
	described := describe(item) // its bytes end with the call
	if err := item.Ack(ctx); err != nil {
		r.late.Add(1)
		r.Log.Warn("the command has succeeded, but the item may be delivered again", described, "err", err)
	} else {
		r.done.Add(1)
	}
}

// describe names an item for the log, by its header or else by the start of its payload.
func describe(item queue.Item) slog.Attr {
	name := item.Header
	if len(name) == 0 {
		name = item.Data
	}
	return slog.Group("", "item", string(name[:min(len(name), loggedBytes)]), "deliveries", item.Deliveries)
}
