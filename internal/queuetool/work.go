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
	// MaxJobs and maxPaused together leave each item one of a client's 8,192 calls.
	MaxJobs = 4096

	// A failed item goes back after a pause, which doubles with each delivery from the first of these to the second.
	firstRetryPause = 10 * time.Millisecond
	lastRetryPause  = 10 * time.Second
	// maxPaused is how many failed items can wait out their pause while others run. An item returns to the head of its queue,
	// so one that always fails would otherwise hold up all the rest.
	maxPaused = 4000

	// endPoll is how often a worker with a free slot asks for items that have come back to a closed queue.
	endPoll = 200 * time.Millisecond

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
	Done    int64 `json:"done"`     // acknowledged
	Failed  int64 `json:"failed"`   // the command has failed
	GivenUp int64 `json:"given_up"` // those of the failures that were an item's last delivery
	Late    int64 `json:"late"`     // the command has succeeded, but the item was no longer this worker's
}

// A run is one call of Worker.Run.
type run struct {
	*Worker
	queue    *queue.Queue
	settings queue.Status
	stop     context.CancelCauseFunc

	// An item takes a slot in running while its command runs, and one in paused while it waits to go back.
	running, paused chan struct{}
	held            atomic.Int64
	released        chan struct{} // signalled after held has fallen

	done, failed, givenUp, late atomic.Int64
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
		Worker: w, queue: q, settings: status, stop: stop,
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
	return Summary{r.done.Load(), r.failed.Load(), r.givenUp.Load(), r.late.Load()}, err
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
		case <-time.After(endPoll):
		case <-ctx.Done():
			return item, ctx.Err()
		}
	}
}

// work runs the command for an item, and releases the item. It frees the slot in running that dispatch has taken for it.
func (r *run) work(ctx context.Context, item queue.Item) {
	stopExtending := r.keepHolding(ctx, item)
	err := r.Command.run(ctx, item)
	if _, fatal := errors.AsType[workerError](err); fatal {
		r.stop(err)
	}
	slots, release := r.running, r.acknowledge
	switch {
	case err == nil:
	case ctx.Err() != nil:
		release = giveBack(queue.Item.Requeue)
	default:
		release = giveBack(queue.Item.Return)
		if r.logFailure(item, err) {
			slots = r.pause(ctx, item.Deliveries)
		}
	}
	stopExtending()
	// A command that has succeeded counts even if the worker is stopping.
	releasing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(releaseTimeout, cancel) })()
	release(releasing, item)
	<-slots
}

// logFailure reports whether the item will be tried again.
func (r *run) logFailure(item queue.Item, err error) (again bool) {
	r.failed.Add(1)
	switch s := &r.settings; {
	case s.MaxDeliveries == 0 || item.Deliveries < s.MaxDeliveries:
		r.Log.Warn("the command has failed, and the item goes back", describe(item), "err", err)
		return true
	case s.DeadLetter != "":
		r.Log.Error("the command has failed for the last time, and the item is a dead letter", describe(item), "err", err, "queue", s.DeadLetter)
	default:
		r.Log.Error("the command has failed for the last time, and the item is dropped", describe(item), "err", err)
	}
	r.givenUp.Add(1)
	return false
}

// pause lets another command start meanwhile, if it can. It returns the channel in which the item now has its slot.
func (r *run) pause(ctx context.Context, deliveries int) (slots chan struct{}) {
	select {
	case r.paused <- struct{}{}:
		<-r.running
		slots = r.paused
	default:
		slots = r.running
	}
	select {
	case <-time.After(min(firstRetryPause<<min(max(deliveries-1, 0), 16), lastRetryPause)):
	case <-ctx.Done():
	}
	return slots
}

// keepHolding extends the item's hold until stop is called, so that it expires only if this process cannot run.
func (r *run) keepHolding(ctx context.Context, item queue.Item) (stop func()) {
	if r.settings.MaxHold == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var extending sync.WaitGroup
	extending.Go(func() {
		for err := error(nil); err == nil; {
			select {
			case <-time.After(r.settings.MaxHold / 4):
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

// giveBack ignores errors, after which the item has gone back already, or does when the client ends.
func giveBack(how func(queue.Item, context.Context) error) func(context.Context, queue.Item) {
	return func(ctx context.Context, item queue.Item) { _ = how(item, ctx) }
}

func (r *run) acknowledge(ctx context.Context, item queue.Item) {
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
