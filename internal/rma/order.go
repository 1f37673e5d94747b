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
	direct  // through a mapping, or a NIC's write
	classes // holdsAny names each of them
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
func (o *op[P]) due() bool { return o.remote.link.clearOf(holdUp[o.class()], o.after) }

// holdsAny reports whether a blocking operation waits for a posted one.
func (l *Link[P]) holdsAny() bool {
	h := &l.held
	return !h[framedGet].Empty() || !h[nativeGet].Empty() || !h[framedWrite].Empty() || !h[direct].Empty()
}

// releaseHeld gives the blocking operations that have become due their lanes, and reports whether there were any.
func (l *Link[P]) releaseHeld() (released bool) {
	for c := range l.held {
		for o := l.held[c].Front(); o != nil && o.due(); o = l.held[c].Front() {
			o.queued.MoveTo(&l.blocking[o.lane()])
			released = true
		}
	}
	return released
}

// oldestPosted returns how many posted operations came before the oldest that has not ended.
func (l *Link[P]) oldestPosted() uint64 {
	oldest := l.posts
	for c := range l.inFlight {
		if o := l.inFlight[c].Front(); o != nil {
			oldest = min(oldest, o.after)
		}
	}
	return oldest
}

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
	l.conn.Lock()
	defer l.conn.Unlock()
	posts, reported := l.posts, l.failure.reported
	if l.oldestPosted() < posts {
		if err := l.conn.Poller.WaitForGoal(ctx, &l.conn.Mutex, &l.ended, posts); err != nil {
			return err
		}
	}
	if l.answered < l.abandonedUpTo && l.link != nil {
		if err := l.conn.Poller.WaitForGoal(ctx, &l.conn.Mutex, &l.quiet, l.abandonedUpTo); err != nil {
			return err
		}
	}
	return l.failure.since(reported)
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
	f.reported = f.count
	if reported == f.count {
		return nil
	}
	return f.err
}
