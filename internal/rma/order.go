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
// its writes before all that follows, and its reads only before its later reads.

// A class says what a posted operation holds up until it has ended.
type class uint8

const (
	framedGet class = iota
	nativeGet
	framedWrite
	direct // through a mapping, or a NIC's write
	classes
)

func (o *op[P]) class() class {
	switch {
	case o.mapped() || o.native && o.Kind == wire.Put:
		return direct
	case o.native:
		return nativeGet
	case o.Kind == wire.Get:
		return framedGet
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
	if o.Kind == wire.Attach {
		return !l.attaching // the link holds one file at a time
	}
	return l.clearOf(holdUp[o.class()], o.after)
}

var everyClass = []class{framedGet, nativeGet, framedWrite, direct}

// holdUp has the classes that an operation of each waits for.
var holdUp = [classes][]class{
	framedGet:   {nativeGet},
	nativeGet:   {framedGet, framedWrite},
	framedWrite: {framedGet, nativeGet},
	direct:      {framedGet, nativeGet, framedWrite},
}

// clearOf reports whether the operations before a mark are issued, and those of some classes have ended.
func (l *Link[P]) clearOf(some []class, mark uint64) bool {
	for _, class := range some {
		if !gone(&l.inFlight[class], mark) {
			return false
		}
	}
	return gone(&l.posted, mark)
}

// Mark returns the place in the order of a message that is sent now.
func (l *Link[P]) Mark() uint64 { return l.posts }

// Passed reports whether a frame that is written now takes effect after the operations before a mark.
func (l *Link[P]) Passed(mark uint64) bool { return l.clearOf(holdUp[framedWrite], mark) }

// Flush waits until the operations posted so far have ended, and those that were given up can change nothing any
// more. It returns the error of a posted one that has failed since the last Flush that returned.
func (l *Link[P]) Flush(ctx context.Context) error {
	l.engine.Lock()
	defer l.engine.Unlock()
	posts, reported := l.posts, l.failure.reported
	if err := l.awaitUntil(ctx, func() bool { return l.clearOf(everyClass, posts) }); err != nil {
		return err
	}
	abandoned := l.abandonedUpTo
	if err := l.awaitUntil(ctx, func() bool { return l.answered >= abandoned || l.link == nil }); err != nil {
		return err
	}
	return l.failure.since(reported)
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
