package msg

import "github.com/weft/weft/internal/wire"

// A controlQueue holds the frames without payload that wait for room in the link. They need no credit.
type controlQueue struct {
	frames []wire.Header
	head   int
	pushed ticket // how many ever were
}

// A ticket names one frame of a controlQueue. The zero ticket names none.
type ticket uint64

func (q *controlQueue) empty() bool { return q.head == len(q.frames) }

func (q *controlQueue) front() wire.Header { return q.frames[q.head] }

func (q *controlQueue) push(h wire.Header) ticket {
	if q.head > len(q.frames)/2 {
		q.frames, q.head = q.frames[:copy(q.frames, q.frames[q.head:])], 0
	}
	q.frames = append(q.frames, h)
	q.pushed++
	return q.pushed
}

func (q *controlQueue) pop() { q.head++ }

// supersede puts h in the place of an earlier frame if that is still waiting, and at the back if not. So a
// peer that never reads cannot make the queue grow.
func (q *controlQueue) supersede(earlier ticket, h wire.Header) ticket {
	if behind := q.pushed - earlier; behind < ticket(len(q.frames)-q.head) {
		q.frames[len(q.frames)-1-int(behind)] = h
		return earlier
	}
	return q.push(h)
}

// trim frees the memory of a queue that is empty, and has been long.
func (q *controlQueue) trim() {
	if q.empty() && cap(q.frames) > 16 {
		q.frames, q.head = nil, 0
	}
}
