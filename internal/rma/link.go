package rma

import (
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Link is remote memory on one connection, in both directions. Every request is answered, in order. It implements
// conn.Memory, and the connection's lock guards it.
type Link[P any] struct {
	ep   *Endpoint[P]
	conn *conn.Conn
	peer P

	link transport.Link // nil once the connection has ended
	ring transport.Ring // nil if nothing is to be mapped

	maxPiece int
	uid      int // of the peer's process, or -1

	caps              caps.Pair
	outbound, inbound caps.Mask

	initiator[P]
	target[P]
	native[P]
	traffic[P]
	turn
	sharing *sharing[P] // nil until something is mapped, or there is a pool

	err     error // why no operation can start, once the connection is closing or has ended
	closing bool  // this end began to close the connection before anything else ended it
}

// initiator is what this end asks of the peer.
type initiator[P any] struct {
	remotes  list.List[Remote[P]]
	mappings int // of Remotes, which may still reach the peer's memory
	slots    slots

	remoteCount, opCount int // the lengths of remotes and ops

	ops        list.List[op[P]]                // all in progress
	posted     list.List[op[P]]                // posted ones with parts to issue, which go in order
	held       [classes]list.List[op[P]]       // blocking ones that wait for posted ones, oldest first
	blocking   [blockingLanes]list.List[op[P]] // the others with parts to issue, which take turns
	inFlight   [classes]list.List[op[P]]
	posts      uint64      // how many were ever posted
	unfinished int         // and of those, how many have not ended
	behind     atomic.Bool // whether any has not

	requests      list.Queue[request[P]] // that are unanswered
	answered      uint64
	awaited       int    // the bytes that their answers will have
	abandonedUpTo uint64 // the requests up to here may change memory for an operation that has ended
	attaching     bool   // an attach is unanswered, or its descriptor is being adopted; the link holds one at a time
	spares        list.Spares[op[P]]

	failure      failure
	ended, quiet progress.Threshold // for Flush: on oldestPosted, and on answered
}

// Connect prepares l for a connection that is about to be started on link.
func (e *Endpoint[P]) Connect(l *Link[P], peer P, on *conn.Conn, link transport.Link, declared caps.Pair) {
	l.ep, l.conn, l.peer, l.link, l.caps = e, on, peer, link, declared
	l.outbound, l.inbound = caps.Reduce(declared.Local, declared.Peer), caps.Reduce(declared.Peer, declared.Local)
	l.stalled.Value, l.maxPiece, l.uid = l, link.PieceSize(math.MaxInt), -1
	l.connectNIC(link)
	if e.cfg.Mapping {
		l.ring, _ = link.(transport.Ring)
	}
}

// Rename has l report another handle from now on. It needs the lock.
func (l *Link[P]) Rename(peer P) { l.peer = peer }

// Allows reports whether the two endpoints let this one do all of m.
func (l *Link[P]) Allows(m caps.Mask) bool { return m&^l.outbound == 0 }

// transmit and transmitLater are those of the connection.
func (l *Link[P]) transmit(unfinished int) {
	l.conn.MarkMemoryBusy()
	l.conn.Transmit(unfinished)
}

func (l *Link[P]) transmitLater() {
	l.conn.MarkMemoryBusy()
	l.conn.TransmitLater()
}

// Receive implements conn.Protocol.
func (l *Link[P]) Receive(h wire.Header, payload []byte) error {
	switch {
	case h.Own:
		l.onMoved(payload)
		return nil
	case h.Kind == wire.Revoke || h.Kind == wire.Release:
		l.onKeyFrame(h)
		return nil
	case h.Kind >= wire.PoolOpen:
		return l.onPoolFrame(h)
	case h.Kind.IsRequest():
		return l.serve(h, payload)
	case h.Kind != wire.Ack:
		return l.onAnswer(h, payload)
	}
	if h.A > uint64(l.requests.Len()) {
		return errs.Protocolf("an answer to %d requests, of which %d were made", h.A, l.requests.Len())
	}
	for range h.A {
		if err := l.onAnswer(h, nil); err != nil {
			return err
		}
	}
	return nil
}

// Place implements transport.Placer.
func (l *Link[P]) Place(h wire.Header, n int) []byte {
	if h.Kind == wire.Put { // the region stays in use until the frame has been received
		if r, fault := l.admit(wire.UnpackRequest(h.A).Slot, caps.Put, h.B, uint64(n)); fault == 0 && r.file == nil {
			if span := r.span(int(h.B), n); r.cannotFault(span) {
				return span
			}
		}
	} else if l.requests.Len() > 0 {
		if r := l.requests.At(0); r.op != nil && r.continuedBy(h, n) && sys.OnHeap(r.op.Old) {
			return r.op.Old[r.at+r.got:][:n]
		}
	}
	return nil
}

// Mute has later requests take effect without an answer. A message behind them may still be received.
func (l *Link[P]) Mute() { l.muted = true }

// Busy implements conn.Protocol.
func (l *Link[P]) Busy() bool { return !l.ops.Empty() }

// Counts returns how many operations are in progress, and how many Remotes are attached.
func (l *Link[P]) Counts() (operations, remotes int) { return l.opCount, l.remoteCount }

// Owing reports whether it has a request to answer.
func (l *Link[P]) Owing() bool { return l.answers.Len() > 0 || l.keyFrames.Len() > 0 }

// Maps reports whether this end can still reach the peer's memory without the link.
func (l *Link[P]) Maps() bool { return l.mappings > 0 }

// Sweep implements conn.Protocol. It frees what is kept for later operations, unless there were some since the last call.
func (l *Link[P]) Sweep() (idle bool) {
	idle, l.used = !l.used, false
	if idle {
		l.requests.Trim()
		l.answers.Trim()
		l.spares = list.Spares[op[P]]{}
		l.ep.trim()
	}
	return idle
}

// BeginClose lets no more operations start, and ends the blocking ones and the attaches. It returns how many were blocking.
func (l *Link[P]) BeginClose() (interrupted int) {
	if l.err == nil {
		l.closing, l.failure.reported = true, l.failure.count // End tells only of later ones
	}
	l.Refuse(net.ErrClosed)
	for _, o := range slices.Collect(l.ops.All()) {
		if !o.Posted() && !o.remote.ofPool {
			o.finish(net.ErrClosed)
			interrupted++
		} else if o.Kind == wire.Attach { // its Remote would be closed at once
			o.finish(net.ErrClosed)
		}
	}
	return interrupted
}

// End ends every operation with err, and returns their number, and the error of one that Close has waited for.
func (l *Link[P]) End(err error) (dropped int, failedInClosing error) {
	if l.closing && l.failure.count != l.failure.reported {
		failedInClosing = l.failure.err
	}
	l.Refuse(err)
	for o := l.ops.Front(); o != nil; o = l.ops.Front() {
		o.finish(err)
		dropped++
	}
	l.endSharing()
	l.ep.forget(l)
	l.spares = list.Spares[op[P]]{}
	l.dropPins()
	l.native = native[P]{}
	l.requests, l.target, l.link, l.ring = list.Queue[request[P]]{}, target[P]{}, nil, nil
	l.quiet.Reach(&l.conn.Mutex, math.MaxUint64)
	return dropped, failedInClosing
}

// Refuse fails every later operation with err. An operation that is using a mapping now fails too.
func (l *Link[P]) Refuse(err error) {
	l.err = err
	for r := range l.remotes.All() {
		r.usable.Store(nil)
	}
	l.refusePools()
}

// CloseRemotes closes what is attached through a connection that has no operation left.
func (l *Link[P]) CloseRemotes() { closeAll(l.conn, &l.remotes) }

func closeAll[P any](lock sync.Locker, in *list.List[Remote[P]]) {
	lock.Lock()
	remotes := slices.Collect(in.All())
	lock.Unlock()
	for _, r := range remotes {
		r.Close()
	}
}
