//go:build linux

package provider

import (
	"context"
	"time"

	"github.com/weft/weft/libfabric/internal/fi"
)

// An Entry is a completion, with the fields of every format and of an error.
type Entry struct {
	Context   uintptr
	Flags     uint64
	Len       int
	Buf       []byte // starts where the message is
	Data, Tag uint64
	Source    uint64
	Excess    int // the bytes of a truncated message that did not fit
	Err       error
}

// A CQ is a fid_cq. It grows as needed, so it cannot overrun.
type CQ struct {
	waitable
	entries   entryRing
	signalled bool // no wait has ended for the last signal yet
	signals   uint // how many there were, so that each ends all the waits of its time
	busyReads uint // that have found an entry waiting
}

// A Sink takes the entries of a read, each with its number among them.
type Sink interface{ Put(i int, e *Entry) }

// OpenCQ is fi_cq_open. Unless blocking is set, its wait object is FI_WAIT_NONE.
func (d *Domain) OpenCQ(blocking bool) *CQ {
	q := new(CQ)
	q.open(d, blocking, func() bool { return q.entries.length > 0 })
	return q
}

// unread returns the number of entries. q may be nil.
func (q *CQ) unread() int {
	if q == nil {
		return 0
	}
	return q.entries.length
}

// Read is fi_cq_read, for at most count entries.
func Read[S Sink](q *CQ, count int, sink S) (int, error) {
	d := q.domain
	d.mu.Lock()
	d.takeDeferred()
	yield := false
	if q.entries.length == 0 || count == 0 {
		yield = d.poll()
	} else {
		q.pollIfDue()
	}
	n, err := take(q, count, sink)
	d.unlock()
	if yield {
		d.idle.yield()
	}
	return n, err
}

// busyReadsPerPoll keeps sends that complete at once from hiding every other completion, where a program reads after each.
const busyReadsPerPoll = 64

// pollIfDue is for a read that has an entry without polling.
func (q *CQ) pollIfDue() {
	q.busyReads++
	if q.busyReads%busyReadsPerPoll == 0 {
		q.domain.pollFor(1)
	}
}

// Wait is fi_cq_sread. A negative timeout is none.
func Wait[S Sink](q *CQ, count int, timeout time.Duration, sink S) (int, error) {
	if !q.blocking {
		return 0, fi.ENOSYS
	}
	ctx, cancel := within(timeout)
	defer cancel()
	d := q.domain
	d.lock()
	defer d.unlock()
	if q.ready() {
		q.pollIfDue()
	}
	signals := q.signals
	_ = d.await(ctx, func() bool { return q.ready() || q.signalled || q.signals != signals }) // a timeout gives fi.EAGAIN, as an empty queue does
	if !q.ready() {
		q.signalled = false
	}
	return take(q, count, sink)
}

func within(timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout < 0 {
		return context.Background(), func() {}
	}
	return context.WithTimeout(context.Background(), timeout)
}

// take hands on the entries before the first error.
func take[S Sink](q *CQ, count int, sink S) (n int, err error) {
	if q.entries.length == 0 {
		q.rearm()
		return 0, fi.EAGAIN
	}
	for ; q.entries.length > 0; n++ {
		e := q.entries.front()
		if e.Err != nil && n == 0 {
			return 0, fi.EAVAIL
		}
		if e.Err != nil || n == count {
			break
		}
		sink.Put(n, e)
		q.entries.pop()
	}
	return n, nil //nolint:nilerr // an entry's error is for the next read
}

// ReadError is fi_cq_readerr.
func (q *CQ) ReadError() (Entry, error) {
	q.domain.lock()
	defer q.domain.unlock()
	if q.entries.length == 0 {
		q.domain.progress()
	}
	if q.entries.length == 0 || q.entries.front().Err == nil {
		return Entry{}, fi.EAGAIN
	}
	entry := *q.entries.front()
	q.entries.pop()
	return entry, nil
}

// Signal is fi_cq_signal. If no thread waits, the next that would returns at once.
func (q *CQ) Signal() error {
	if !q.blocking {
		return fi.ENOSYS
	}
	q.domain.lock()
	defer q.domain.unlock()
	q.signalled = true
	q.signals++
	q.descriptor.raise()
	return nil
}

// An entryRing is a queue whose size is a power of two.
type entryRing struct {
	slots        []Entry
	head, length int
}

func (r *entryRing) front() *Entry { return &r.slots[r.head] }

// add returns a new entry at the back, without a source.
func (r *entryRing) add() *Entry {
	if r.length == len(r.slots) {
		grown := make([]Entry, max(2*r.length, 16))
		copy(grown[copy(grown, r.slots[r.head:]):], r.slots[:r.head])
		r.slots, r.head = grown, 0
	}
	e := &r.slots[(r.head+r.length)&(len(r.slots)-1)]
	r.length++
	*e = Entry{}
	e.Source = fi.AddrNotAvail
	return e
}

// pop starts again at the first slot whenever it can, so that a ring which was once long stays in the cache.
func (r *entryRing) pop() {
	r.length--
	r.head = (r.head + 1) & (len(r.slots) - 1)
	if r.length == 0 {
		r.head = 0
	}
}
