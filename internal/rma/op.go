package rma

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/wire"
)

// An op is an operation that could not be done at once. It waits in one of its link's queues until all its
// parts are issued, and ends when they are answered.
type op[P any] struct {
	notify.Op[P]
	Work
	remote *Remote[P]
	after  uint64 // how many operations had been posted before it

	done       int  // bytes that are issued
	onlyNotice bool // is left to issue
	unanswered int
	run        int // how many of its latest requests came directly after each other
	native     bool
	stopped    error // why it ends, once the NIC is done with it

	member   list.Link[op[P]]  // in link.ops
	ofRemote list.Link[op[P]]  // in remote.ops
	queued   list.Place[op[P]] // in link.posted, link.held, link.blocking or link.stopping
	pending  list.Place[op[P]] // if posted, in one of link.inFlight

	scratch [24]byte
	reader  fileReader[P]
}

func (l *Link[P]) newOp(r *Remote[P], w *Work) *op[P] {
	o := l.spares.Get()
	if o == nil {
		o = new(op[P])
		o.Init(o, &l.conn.Owner)
		o.member.Value, o.ofRemote.Value, o.queued.Value, o.pending.Value = o, o, o, o
	}
	o.Work, o.remote, o.after, o.done, o.onlyNotice = *w, r, l.posts, 0, false
	o.native = r.isNative(w)
	return o
}

// scalar returns place i of o's own three, with one value in it.
func (o *op[P]) scalar(i int, v uint64) []byte {
	binary.LittleEndian.PutUint64(o.scratch[8*i:], v)
	return o.scratch[8*i:][:o.Type.Size()]
}

func (o *op[P]) recycle() {
	l := o.remote.link
	o.Work, o.remote = (Work{}), nil
	if l.link != nil {
		l.spares.Put(o)
	}
}

func (o *op[P]) mapped() bool { return o.remote.mapping != nil && o.remote.mapping.serves(&o.Work) }

// enlist puts o among the operations in progress, and in a queue.
func (o *op[P]) enlist(queue *list.List[op[P]]) {
	o.remote.link.ops.Push(&o.member)
	o.remote.link.opCount++
	o.remote.ops.Push(&o.ofRemote)
	o.queued.MoveTo(queue)
}

func (o *op[P]) await(ctx context.Context) error {
	l := o.remote.link
	o.onlyNotice = o.HasNotice && o.done > 0
	if o.due() {
		o.enlist(&l.blocking[o.lane()])
	} else {
		o.enlist(&l.held[o.class()])
	}
	l.transmit(0)
	_, err := o.Wait(ctx, &l.conn.Poller)
	return err
}

func (o *op[P]) post(t *notify.Target[P]) {
	l := o.remote.link
	o.Post(t)
	o.enlist(&l.posted)
	o.pending.MoveTo(&l.inFlight[o.class()])
	l.posts++
	l.unfinished++
	if l.unfinished == 1 {
		l.behind.Store(true)
	}
	l.transmit(l.unfinished)
}

// advance notes that n more bytes are issued.
func (o *op[P]) advance(n int) {
	o.done += n
	switch {
	case o.done < o.size():
	case o.HasNotice && !o.onlyNotice:
		o.onlyNotice = true
	default:
		o.queued.MoveTo(nil)
		o.settle()
	}
}

// settle ends o if nothing of it is left.
func (o *op[P]) settle() {
	if o.unanswered == 0 && o.queued.In() == nil {
		o.finish(nil)
	}
}

// Abort implements notify.Aborter.
func (o *op[P]) Abort(err error) {
	l := o.remote.link
	o.finish(err)
	l.transmitLater() // others may have waited for it
}

func (o *op[P]) finish(err error) {
	l := o.remote.link
	mayBeMoving := o.native && o.unanswered > 0 || o.stopped != nil
	if o.unanswered > 0 {
		l.abandon(o)
	}
	if mayBeMoving && l.conn.Moving() {
		o.stop(err)
		return
	}
	err, o.stopped = cmp.Or(o.stopped, err), nil
	if o.member.Linked() {
		l.ops.Remove(&o.member)
		l.opCount--
	}
	o.remote.ops.Remove(&o.ofRemote)
	o.queued.MoveTo(nil)
	o.reader.reset()
	if err == nil {
		l.countInitiated(&o.Work)
	}
	length := o.size()
	if o.Kind == wire.Attach {
		length, err = 0, o.remote.endAttach(err)
	} else if o.Posted() {
		o.pending.MoveTo(nil)
		l.finishPosted(err)
	}
	if o.Finish(notify.Message[P]{From: l.peer, Len: length}, err) {
		o.recycle()
	}
}

// abandon has the answers to o's requests dropped when they come.
func (l *Link[P]) abandon(o *op[P]) {
	l.abandonMoves(o)
	for i := range l.requests.Len() {
		r := l.requests.At(i)
		if r.op != o {
			continue
		}
		r.op = nil
		if o.Kind == wire.Put || o.Kind == wire.Atomic {
			l.abandonedUpTo = max(l.abandonedUpTo, l.answered+uint64(i)+1)
		}
	}
	o.unanswered = 0
}

func (l *Link[P]) finishPosted(err error) {
	l.unfinished--
	if l.unfinished == 0 {
		l.behind.Store(false)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		l.failure.note(err)
	}
	if !l.ended.Idle() {
		l.ended.Reach(&l.conn.Mutex, l.oldestPosted())
	}
}
