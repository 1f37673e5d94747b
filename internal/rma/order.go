package rma

import (
	"context"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/wire"
)

// An operation takes effect after those that were posted before it, and so does a message. Nothing waits for a
// blocking operation: whatever starts before that has returned is concurrent with it.
//
// The target applies Put and Atomic frames as it takes them, so being behind them in the link is enough. It copies
// the bytes for a Get only when there is room for the answer, so what could change them waits for that answer. A
// mapping is reached without the link, and waits for every answer. So does a NIC's read or write, except that the NIC keeps
// its writes before all that follows.

// A class says what a posted operation holds up until it has ended.
type class uint8

const (
	anyGet class = iota // but through a mapping
	framedWrite
	direct // through a mapping, or a NIC's write
	classes
)

func (o *op[P]) class() class {
	switch {
	case o.mapped() || o.native && o.Kind == wire.Put:
		return direct
	case o.Kind == wire.Get:
		return anyGet
	}
	return framedWrite
}

// gone reports whether none of the first so many posted operations is in q.
func gone[P any](q *list.List[op[P]], posts uint64) bool {
	o := q.Front()
	return o == nil || o.after >= posts
}

// due reports whether nothing has to go before o.
func (o *op[P]) due() bool {
	l := o.remote.link
	switch {
	case o.Kind == wire.Attach:
		return !l.attaching // the link holds one file at a time
	case o.class() == anyGet:
		return gone(&l.posted, o.after) && (!o.native || gone(&l.inFlight[framedWrite], o.after))
	case o.class() == framedWrite:
		return l.Passed(o.after)
	}
	return l.Passed(o.after) && gone(&l.inFlight[framedWrite], o.after)
}

// Mark returns the place in the order of a message that is sent now.
func (l *Link[P]) Mark() uint64 { return l.posts }

// Passed reports whether a frame that is written now takes effect after the operations before a mark.
func (l *Link[P]) Passed(mark uint64) bool {
	return gone(&l.posted, mark) && gone(&l.inFlight[anyGet], mark)
}

// Flush waits until the operations posted so far have ended, and those that were given up can change nothing any
// more. It returns the error of a posted one that has failed since the last Flush that returned.
func (l *Link[P]) Flush(ctx context.Context) error {
	l.engine.Lock()
	defer l.engine.Unlock()
	posts, reported := l.posts, l.failure.reported
	if err := l.awaitUntil(ctx, func() bool { return l.ended(posts) }); err != nil {
		return err
	}
	abandoned := l.abandonedUpTo
	if err := l.awaitUntil(ctx, func() bool { return l.answered >= abandoned || l.link == nil }); err != nil {
		return err
	}
	return l.failure.since(reported)
}

func (l *Link[P]) ended(posts uint64) bool {
	for class := range classes {
		if !gone(&l.inFlight[class], posts) {
			return false
		}
	}
	return true
}

func (l *Link[P]) awaitUntil(ctx context.Context, holds func() bool) (err error) {
	for err == nil && !holds() {
		err = l.engine.Await(ctx, &l.changed)
	}
	return err
}

// A failure is what Flush has to report. Each Flush that is in progress when it happens reports it.
type failure struct {
	err             error
	count, reported uint64
}

func (f *failure) note(err error) {
	if f.count == f.reported {
		f.err = err
	}
	f.count++
}

func (f *failure) since(reported uint64) error {
	if f.reported = f.count; reported == f.count {
		return nil
	}
	return f.err
}
