//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"math/bits"
)

// PollBatch is the most completions that one Poll returns.
const PollBatch = 64

// ackBatch is how many completion events are acknowledged at once, which takes a lock in the library.
const ackBatch = 256

// A Completion is the end of a work request. If Status is not 0, only ID is known besides.
type Completion struct {
	ID        uint64
	Status    Status
	Length    uint32 // of what was received
	Immediate uint32 // 0 if there was none
}

// results is pinned memory for the library to write to.
type results struct {
	polled      [PollBatch]cWC
	unused      [2]uintptr
	completions [PollBatch]Completion
}

// Poll returns the completions of both queues, which are valid until the next call. It does not wait.
func (q *QueuePair) Poll() ([]Completion, error) {
	if q.cq == 0 {
		return nil, errDestroyed
	}
	n := int32(q.caller.call(q.verbs.pollCQ, q.cq, PollBatch, addressOf(&q.out.polled)))
	if n < 0 {
		return nil, fmt.Errorf("poll the completion queue: error %d", n)
	}
	for i := range n {
		wc, c := &q.out.polled[i], &q.out.completions[i]
		*c = Completion{ID: wc.id, Status: wc.status}
		if wc.status != 0 {
			continue
		}
		c.Length = wc.length
		if wc.flags&withImmediate != 0 {
			c.Immediate = bits.ReverseBytes32(wc.immediate)
		}
	}
	return q.out.completions[:n], nil
}

// Arm asks for one event, at the next completion. One that came before gives none: Poll again before waiting.
func (q *QueuePair) Arm() error {
	if q.cq == 0 {
		return errDestroyed
	}
	if err := failure(q.caller.call(q.verbs.notifyCQ, q.cq, 0)); err != nil {
		return fmt.Errorf("arm the completion queue: %w", err)
	}
	return nil
}

// Descriptor returns the descriptor that is readable while there are events. It does not block, and Close closes it.
func (q *QueuePair) Descriptor() int { return q.descriptor }

// TakeEvents takes all events, and returns how many there were.
func (q *QueuePair) TakeEvents() (n int) {
	if q.cq == 0 {
		return 0
	}
	for int32(q.caller.call(lib.getCQEvent, q.channel, addressOf(&q.out.unused[0]), addressOf(&q.out.unused[1]))) == 0 {
		n++
	}
	if q.unacked += n; q.unacked >= ackBatch {
		q.ackEvents()
	}
	return n
}

func (q *QueuePair) ackEvents() {
	q.caller.call(lib.ackCQEvents, q.cq, uintptr(q.unacked))
	q.unacked = 0
}
