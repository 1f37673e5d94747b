package rma

import (
	"math/bits"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A lane is one kind of work for WriteBulk. Blocking operations have one for each thing that they can be short of, so that
// if the first in a lane cannot go on, neither can the others.
type lane uint8

const (
	attachLane lane = iota
	requestLane
	mappingLane
	nicLane
	answerLane
	postedLane
	heldLane // releases the blocking operations that waited for posted ones

	blockingLanes = answerLane
)

// lane returns that of a blocking operation.
func (o *op[P]) lane() lane {
	switch {
	case o.Kind == wire.Attach:
		return attachLane
	case o.mapped() && !o.onlyNotice:
		return mappingLane
	case o.native && !o.onlyNotice:
		return nicLane
	}
	return requestLane
}

// A laneSet has a bit for each lane.
type laneSet uint8

// setIf returns the set of just this lane, or the empty set.
func (which lane) setIf(member bool) (set laneSet) {
	if member {
		set = 1 << which
	}
	return set
}

// firstFrom returns the first member at or after from, wrapping around. The set must not be empty.
func (s laneSet) firstFrom(from lane) lane {
	return (from + lane(bits.TrailingZeros8(bits.RotateLeft8(uint8(s), -int(from))))) % 8
}

// occupied returns the lanes in which something waits. It runs several times for each operation, so it and holdsAny
// name each list instead of looping.
func (l *Link[P]) occupied() laneSet {
	return attachLane.setIf(!l.blocking[attachLane].Empty()) |
		requestLane.setIf(!l.blocking[requestLane].Empty()) |
		mappingLane.setIf(!l.blocking[mappingLane].Empty()) |
		nicLane.setIf(!l.blocking[nicLane].Empty()) |
		answerLane.setIf(l.keyFrames.Len()+l.answers.Len() > 0) |
		postedLane.setIf(!l.posted.Empty()) |
		heldLane.setIf(l.holdsAny())
}

// A turn is the state of one WriteBulk.
type turn struct {
	left   int // bytes that may still be copied
	status progress.Status
	first  lane // that begins the next
	used   bool // there has been one since the last Sweep
}

// frameCost is what a frame counts as in a turn, besides its payload.
const frameCost = 64

// WriteBulk implements conn.Protocol. It writes answers and requests. The lanes take turns by the frame, so that none can
// starve another.
func (l *Link[P]) WriteBulk(limit int) progress.Status {
	l.left, l.status, l.used = max(limit, wire.EagerSize), 0, true
	for next, untried := l.first, l.occupied(); untried != 0; next++ {
		wasStopped := l.status&^progress.Worked != 0
		next = untried.firstFrom(next)
		untried &^= 1 << next
		if l.runLane(next) {
			untried = l.occupied()
			l.status |= progress.Worked
		} else if !wasStopped && l.status&^progress.Worked != 0 {
			l.first = next
		}
	}
	l.EndBatch()
	return l.status
}

func (l *Link[P]) runLane(which lane) (worked bool) {
	switch which {
	case answerLane:
		return l.keyFrames.Len() > 0 && l.writeKeyFrame() || l.answers.Len() > 0 && l.answer()
	case postedLane:
		o := l.posted.Front()
		return o != nil && o.due() && !o.awaitsAnswers() && o.issue()
	case heldLane:
		return l.releaseHeld()
	}
	return l.runBlocking(which)
}

func (l *Link[P]) runBlocking(which lane) (worked bool) {
	for o := range l.blocking[which].All() {
		if o.awaitsAnswers() { // at most wire.MaxUnanswered do
			continue
		}
		worked = o.issue()
		if in := o.queued.In(); worked && in != nil && (!o.onlyNotice || which != requestLane) { // a notice follows its Put at once
			o.queued.MoveTo(&l.blocking[o.lane()])
		}
		break
	}
	return worked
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
	if !l.mayWrite(len(payload)) {
		return false
	}
	position, _ := l.link.Write(h, payload)
	return l.hadRoom(position != 0)
}

// writeFrom is write for the program's memory, which may fault.
func (l *Link[P]) writeFrom(h wire.Header, mem []byte) (ok bool, err error) {
	if !l.mayWrite(len(mem)) {
		return false, nil
	}
	position, err := transport.WriteFrom(l.link, h, mem)
	return err == nil && l.hadRoom(position != 0), err
}

// assemble is writeFrom for a payload of n bytes that fill puts together.
func (l *Link[P]) assemble(h wire.Header, n int, fill func(payload []byte) error) (ok bool, err error) {
	if !l.mayWrite(n) {
		return false, nil
	}
	payload, ok := l.link.Reserve(h, n)
	if !l.hadRoom(ok) {
		return false, nil
	}
	if err := fill(payload); err != nil {
		return false, err
	}
	l.link.Commit()
	return true, nil
}
