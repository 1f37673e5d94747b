package rma

import (
	"math"
	"net"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Carrier is the connection whose link a Link shares. It calls the Link's Take, Transmit, BeginClose and End.
type Carrier interface {
	// Post has Transmit called, at once if it can. After a post it is told how many are unfinished, and
	// may have the frames wait a moment for more; otherwise 0.
	Post(unfinished int)
	// PostLater has it called in the connection's next turn.
	PostLater()
}

// A Link is remote memory on one connection, in both directions. Every request is answered, in order.
type Link[P any] struct {
	ep      *Endpoint[P]
	engine  *progress.Engine
	carrier Carrier
	peer    P

	link    transport.Link    // nil once the connection has ended
	courier transport.Courier // nil if nothing is to be mapped

	maxPiece int

	caps              caps.Pair
	outbound, inbound caps.Mask

	initiator[P]
	target[P]
	native[P]
	turn

	err error // why no operation can start, once the connection is closing or has ended
}

// initiator is what this end asks of the peer.
type initiator[P any] struct {
	remotes list.List[Remote[P]]
	slots   slots

	ops              list.List[op[P]] // all in progress
	posted, blocking list.List[op[P]] // those with parts to issue; the first go in order, the others take turns
	inFlight         [classes]list.List[op[P]]
	posts            uint64      // how many were ever posted
	unfinished       int         // and of those, how many have not ended
	behind           atomic.Bool // whether any has not

	requests      list.Queue[request[P]] // that are unanswered
	answered      uint64
	awaited       int    // the bytes that their answers will have
	abandonedUpTo uint64 // the requests up to here may change memory for an operation that has ended
	attaching     bool

	failure failure
	changed progress.Cond // a posted operation has ended, or a request was answered for none
}

// Connect starts l on a link that carrier drives.
func (e *Endpoint[P]) Connect(l *Link[P], peer P, carrier Carrier, link transport.Link, declared caps.Pair) {
	l.ep, l.engine, l.carrier, l.peer, l.link, l.caps = e, e.scope.Hub.Engine, carrier, peer, link, declared
	l.outbound, l.inbound = caps.Reduce(declared.Local, declared.Peer), caps.Reduce(declared.Peer, declared.Local)
	l.stalled.Value, l.maxPiece = l, link.PieceSize(math.MaxInt)
	if l.connectNIC(link); e.cfg.Mapping {
		l.courier, _ = link.(transport.Courier)
	}
}

// Rename has l report another handle from now on. It needs the lock.
func (l *Link[P]) Rename(peer P) { l.peer = peer }

// Allows reports whether the two endpoints let this one do all of m.
func (l *Link[P]) Allows(m caps.Mask) bool { return m&^l.outbound == 0 }

// Take handles a frame that is about remote memory.
func (l *Link[P]) Take(h wire.Header, payload []byte) error {
	switch {
	case h.Own:
		l.onMoved(payload)
		return nil
	case h.Kind == wire.Revoke || h.Kind == wire.Release:
		l.onRemark(h)
		return nil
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

// A turn is the state of one Transmit.
type turn struct {
	left   int // bytes that may still be copied
	status progress.Status
	first  int // the lane that begins the next
}

// frameCost is what a frame counts as in a turn, besides its payload.
const frameCost = 64

// Transmit writes answers and requests, and copies about limit bytes. Answers, posted operations and blocking ones
// take turns by the frame, so that none can starve another.
func (l *Link[P]) Transmit(limit int) progress.Status {
	const lanes = 3
	l.left, l.status = max(limit, wire.EagerSize), 0
	for lane, idle := l.first, 0; idle < lanes; lane = (lane + 1) % lanes {
		held := l.status &^ progress.Worked
		if idle++; l.runLane(lane) {
			idle = 0
			l.status |= progress.Worked
		} else if held == 0 && l.status&^progress.Worked != 0 {
			l.first = lane
		}
	}
	return l.status
}

func (l *Link[P]) runLane(lane int) (worked bool) {
	switch lane {
	case 0:
		return l.remarks.Len() > 0 && l.writeRemark() || l.answers.Len() > 0 && l.answer()
	case 1:
		o := l.posted.Front()
		return o != nil && o.due() && o.issue()
	}
	for o := range l.blocking.All() {
		if o.due() && o.issue() {
			if o.queued.In() != nil {
				o.queued.MoveTo(&l.blocking)
			}
			return true
		}
	}
	return false
}

// spend reports whether this turn has time left, and takes that of copying n bytes.
func (l *Link[P]) spend(n int) bool {
	if l.left <= 0 {
		l.status |= progress.More
		return false
	}
	l.left -= n + frameCost
	return true
}

// mayWrite reports whether a frame of n bytes is worth trying. Once the link has had no room, a shorter frame must not
// take what a longer one waits for.
func (l *Link[P]) mayWrite(n int) bool { return l.status&progress.Blocked == 0 && l.spend(n) }

func (l *Link[P]) hadRoom(ok bool) bool {
	if !ok {
		l.status |= progress.Blocked
	}
	return ok
}

// write writes a frame, and reports whether it could.
func (l *Link[P]) write(h wire.Header, payload []byte) bool {
	return l.mayWrite(len(payload)) && l.hadRoom(l.link.WritePiece(h, payload))
}

// reserve is write for a payload that the caller puts together, and then commits.
func (l *Link[P]) reserve(h wire.Header, n int) (payload []byte, ok bool) {
	if !l.mayWrite(n) {
		return nil, false
	}
	payload, ok = l.link.Reserve(h, n)
	return payload, l.hadRoom(ok)
}

// Place implements transport.Placer.
func (l *Link[P]) Place(h wire.Header, n int) []byte {
	if h.Kind == wire.Put {
		if r, fault := l.admit(wire.UnpackRequest(h.A).Slot, caps.Put, h.B, uint64(n)); fault == 0 {
			return r.span(int(h.B), n)
		}
	} else if l.requests.Len() > 0 {
		if r := l.requests.At(0); r.op != nil && r.continuedBy(h, n) {
			return r.op.Old[r.at+r.got:][:n]
		}
	}
	return nil
}

// Mute has later requests take effect without an answer. A message behind them may still be received.
func (l *Link[P]) Mute() { l.muted = true }

// Asking reports whether this end has an operation in progress.
func (l *Link[P]) Asking() bool { return !l.ops.Empty() }

// Owing reports whether it has a request to answer.
func (l *Link[P]) Owing() bool { return l.answers.Len() > 0 || l.remarks.Len() > 0 }

// Trim frees what is kept for later operations.
func (l *Link[P]) Trim() {
	l.requests.Trim()
	l.answers.Trim()
	l.ep.trim()
}

// BeginClose lets no more operations start, and ends the blocking ones. It returns their number.
func (l *Link[P]) BeginClose() (interrupted int) {
	if l.err == nil {
		l.failure.reported = l.failure.count // End tells only of later ones
	}
	l.refuse(net.ErrClosed)
	for _, o := range slices.Collect(l.ops.All()) {
		if !o.Posted() {
			o.finish(net.ErrClosed)
			interrupted++
		}
	}
	return interrupted
}

// End ends every operation with err, and returns their number, and the error of one that Close has waited for.
func (l *Link[P]) End(err error) (dropped int, failedInClosing error) {
	if l.err != nil && l.failure.count != l.failure.reported {
		failedInClosing = l.failure.err
	}
	l.refuse(err)
	for o := l.ops.Front(); o != nil; o = l.ops.Front() {
		o.finish(err)
		dropped++
	}
	l.ep.stalled.Remove(&l.stalled)
	l.dropPins()
	l.native = native[P]{}
	l.requests, l.target, l.link, l.courier = list.Queue[request[P]]{}, target[P]{}, nil, nil
	l.engine.Broadcast(&l.changed)
	return dropped, failedInClosing
}

func (l *Link[P]) refuse(err error) {
	l.err = err
	for r := range l.remotes.All() {
		r.usable.Store(false)
	}
}

// CloseRemotes closes what is attached through a connection that has ended.
func (l *Link[P]) CloseRemotes() { closeAll(l.engine, &l.remotes) }

func closeAll[P any](engine *progress.Engine, in *list.List[Remote[P]]) {
	engine.Lock()
	remotes := slices.Collect(in.All())
	engine.Unlock()
	for _, r := range remotes {
		r.Close()
	}
}
