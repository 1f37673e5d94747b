package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A host is what a Link needs from the operating system.
type host interface {
	descriptor() int
	ring() (heard bool) // makes the other end's descriptor readable, unless it has hung up
	answer()            // empties this end's
	sendFile(fd int) bool
	answerForFile() (fd int)
	freePages(mem []byte)
	hangup()
	close() error
}

// A Link is one end of a shared-memory connection.
type Link struct {
	in  reader
	out writer

	host   host
	failed atomic.Bool // set with err, for Ready
	err    error       // what Poll returns once the frames have run out

	scratch atomic.Uint32
	request uint64 // the number of this end's last request to be rung
	rungAt  uint64 // out.at.slot when this end last rang
	rings   uint64

	awaitsFile bool
	file       int // that has come since, or -1
}

var _ transport.Ring = (*Link)(nil)

func newLink(file []byte, fileID uint64, dialler bool, h host) *Link {
	l := &Link{host: h, file: -1}
	l.out.lane, l.in.lane = newLane(file, 0, fileID), newLane(file, 1, fileID)
	if !dialler {
		l.out.lane, l.in.lane = l.in.lane, l.out.lane
	}
	l.in.polled = l.in.slots
	l.out.limit, l.out.window = cursor{ringSlots - 1, bulkSize}, bulkSize
	l.out.reports.Store(1)
	return l
}

// Ready implements transport.Link.
func (l *Link) Ready(want transport.Events) bool {
	r := &l.in
	next := r.next.Load()
	return want&transport.Readable != 0 && !stamp(r.polled[next%ringSlots].stamp.Load()).vacant(next) && !r.ended.Load() ||
		l.failed.Load() || want&transport.Writable != 0 && l.out.freed.Load() != l.out.blockedAt.Load()
}

// Arm implements transport.Link.
//
// No wake-up is lost: this end stores its request and then looks, the other end publishes and then looks
// for a request, and each has a fence in between, so at least one sees what the other did.
func (l *Link) Arm(want transport.Events) bool {
	if want == 0 {
		l.disarm()
		return true
	}
	l.request++
	if want&transport.Readable != 0 {
		l.in.wantData.Store(l.request)
	}
	if want&transport.Writable != 0 {
		l.out.wantRoom.Store(l.request)
	}
	if l.Ready(want) {
		return false
	}
	if want&transport.Answered != 0 {
		l.remind()
	}
	return l.err == nil
}

// remind rings a peer that has left frames lying while this end waited for it. Its program is probably
// busy elsewhere, and its background goroutine would otherwise take milliseconds to look.
func (l *Link) remind() {
	if l.rungAt != l.out.at.slot && l.out.wantData.Load() == 0 && l.taken() != l.out.at.slot {
		l.ring()
	}
}

func (l *Link) disarm() {
	sys.StoreRelease(&l.in.wantData.Uint64, 0)
	if l.out.wantRoom.Load() != 0 {
		sys.StoreRelease(&l.out.wantRoom.Uint64, 0)
	}
}

// requested reports whether the other end has asked to be rung, other than by the request that was served last.
func (l *Link) requested(want *signal, served uint64) bool {
	sys.Fence(&l.scratch)
	request := want.Load()
	return request != 0 && request != served
}

// serve rings if the other end has asked for that.
func (l *Link) serve(want *signal, served *uint64) {
	if l.requested(want, *served) {
		*served = want.Load()
		l.ring()
	}
}

func (l *Link) ring() {
	l.rings++
	l.rungAt = l.out.at.slot
	if !l.host.ring() {
		l.fail(errs.ErrHangup)
	}
}

// Notice implements transport.Link.
func (l *Link) Notice(events transport.Events) {
	if events&transport.Hangup != 0 {
		l.fail(errs.ErrHangup)
		return
	}
	l.answer()
	l.reportTaken()
}

// State implements transport.Link.
func (l *Link) State() transport.State {
	return transport.State{
		Descriptor: l.host.descriptor(), Written: l.out.at.slot, Taken: l.taken(), Rings: l.rings, Left: l.in.left.Load() != 0, Err: l.err,
	}
}

// Configure implements transport.Link. The reader holds back some room, behind which the longest payload must still fit.
func (l *Link) Configure(o transport.Options) {
	if o.Buffer != 0 {
		l.out.window = uint64(min(max(o.Buffer, freeBulk+wire.MaxPayload), bulkSize))
		l.out.limit.bulk = 0
	}
}

// Hangup implements transport.Ring.
func (l *Link) Hangup() { l.host.hangup() }

// Close implements transport.Link.
func (l *Link) Close() error {
	if l.file >= 0 {
		go sys.CloseFD(l.file) // it may be any file, whose closing may block
	}
	return l.host.close()
}

func (l *Link) fail(err error) {
	if l.err == nil {
		l.err, l.out.limit = err, cursor{} // no more room
		l.failed.Store(true)
	}
}

// CountWithdrawal implements transport.Ring.
func (l *Link) CountWithdrawal() { l.out.withdrawals.Add(1) }

// Withdrawals implements transport.Ring.
func (l *Link) Withdrawals() uint64 {
	sys.Barrier()
	return l.in.withdrawals.Load()
}
