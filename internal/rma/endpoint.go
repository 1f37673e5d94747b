package rma

import (
	"context"
	"net"
	"sync"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
)

// MaxNotices is how many notices an endpoint keeps. One more is not answered until there is room, so a notice that
// was acknowledged is never dropped, and departed peers need no limit of their own.
const MaxNotices = 1 << 16

// Config is what an endpoint needs to know.
type Config[P any] struct {
	Mapping    bool
	MaxPending int   // posted operations per peer
	NoNotices  error // why no notice can come, or nil
	// OnUnpinned is called with the connection's lock held, when a region could not be exposed to the NIC of a peer's link.
	OnUnpinned func(P, error)
	// OnFault is called likewise, the first time that the memory of a region faults.
	OnFault func(P, error)
}

// An Endpoint is what the links of one endpoint share, which is mostly the notices that they receive.
type Endpoint[P any] struct {
	cfg     Config[P]
	regions *Table[P]
	scope   *notify.Scope

	mu       progress.Mutex // taken after a connection's lock, and after a region's
	owner    notify.Owner   // of the receives
	closed   bool
	notices  list.Queue[notify.Message[P]] // the value is the tag
	receives list.List[receive[P]]
	stalled  list.List[Link[P]]

	mapped        list.List[Remote[P]] // the program may be using their bytes, whatever has become of their peers
	spareReceives list.Spares[receive[P]]

	counting list.List[Link[P]]
	departed Stats // of the links that have ended

	diskReads sync.Pool // of *diskRead[P]
}

// NewEndpoint returns an endpoint that serves these regions, and whose operations belong to scope.
func NewEndpoint[P any](regions *Table[P], scope *notify.Scope, cfg Config[P]) *Endpoint[P] {
	e := &Endpoint[P]{cfg: cfg, regions: regions, scope: scope}
	e.owner = notify.Owner{Scope: scope, Mutex: &e.mu, Locker: &e.mu}
	return e
}

// deliver takes a notice from l, or reports false and gives l a turn when there is room.
func (e *Endpoint[P]) deliver(l *Link[P], value uint64, length int64) bool {
	notice := notify.Message[P]{From: l.peer, Tag: value, Len: int(length)}
	e.mu.Lock()
	defer e.mu.UnlockWithin(&l.conn.Mutex)
	switch r := e.receives.Front(); {
	case e.closed:
		return false
	case r != nil:
		r.finish(notice, nil)
	case e.notices.Len() < MaxNotices:
		*e.notices.Push() = notice
	default:
		if !l.stalled.Linked() {
			e.stalled.Push(&l.stalled)
		}
		return false
	}
	return true
}

// forget is for a link that has ended.
func (e *Endpoint[P]) forget(l *Link[P]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stalled.Remove(&l.stalled)
	e.counting.Remove(&l.counting)
	l.addTo(&e.departed)
}

// A receive waits for a notice.
type receive[P any] struct {
	notify.Op[P]
	ep    *Endpoint[P]
	place list.Link[receive[P]]
}

// RecvNotice waits for the oldest notice.
func (e *Endpoint[P]) RecvNotice(ctx context.Context) (notify.Message[P], error) {
	if err := ctx.Err(); err != nil {
		return notify.Message[P]{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refusal(); err != nil {
		return notify.Message[P]{}, err
	}
	r := e.newReceive()
	r.start()
	defer e.spareReceives.Put(r)
	return r.Wait(ctx, &e.scope.Engine.Poller)
}

// PostRecvNotice starts a RecvNotice.
func (e *Endpoint[P]) PostRecvNotice(t *notify.Target[P]) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refusal(); err != nil {
		return err
	}
	if err := t.Reserve(e.scope.Engine); err != nil {
		return err
	}
	r := e.newReceive()
	r.Post(t)
	r.start()
	return nil
}

func (e *Endpoint[P]) refusal() error {
	if e.closed {
		return net.ErrClosed
	}
	return e.cfg.NoNotices
}

func (e *Endpoint[P]) newReceive() *receive[P] {
	r := e.spareReceives.Get()
	if r == nil {
		r = &receive[P]{ep: e}
		r.Init(r, &e.owner)
		r.place.Value = r
	}
	return r
}

func (r *receive[P]) start() {
	e := r.ep
	if e.notices.Len() == 0 {
		e.receives.Push(&r.place)
		return
	}
	notice := *e.notices.At(0)
	*e.notices.At(0) = notify.Message[P]{}
	e.notices.Pop()
	r.finish(notice, nil)
	if l := e.stalled.Front(); l != nil {
		e.stalled.Remove(&l.stalled)
		l.conn.Schedule()
	}
}

// Abort implements notify.Aborter.
func (r *receive[P]) Abort(err error) { r.finish(notify.Message[P]{}, err) }

func (r *receive[P]) finish(notice notify.Message[P], err error) {
	r.ep.receives.Remove(&r.place)
	if r.Finish(notice, err) {
		r.ep.spareReceives.Put(r)
	}
}

func (e *Endpoint[P]) trim() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.notices.Trim()
	e.spareReceives = list.Spares[receive[P]]{}
}

// BeginClose ends the receives, and drops the notices that nobody received.
func (e *Endpoint[P]) BeginClose() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed, e.notices = true, list.Queue[notify.Message[P]]{}
	for r := e.receives.Front(); r != nil; r = e.receives.Front() {
		r.Abort(net.ErrClosed)
	}
}

// CloseMapped closes the Remotes that are mapped. No operation may need their bytes any more.
func (e *Endpoint[P]) CloseMapped() { closeAll(&e.mu, &e.mapped) }
