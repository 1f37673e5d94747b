//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// PollBatch is the most completions that one Poll returns.
const PollBatch = 128

// ackBatch is how many completion events are acknowledged at once, which takes a lock in the library.
const ackBatch = 256

// A Completion is the end of a work request. If Status is not 0, only ID and QueuePair are known besides.
type Completion struct {
	ID        uint64
	QueuePair uint32 // its number
	Status    Status
	Length    uint32 // of what was received
	Immediate uint32 // 0 if there was none
}

// A CompletionQueue serves any number of queue pairs, and has a completion channel of its own. The caller serialises its methods.
type CompletionQueue struct {
	device      *Device
	channel, cq uintptr
	descriptor  int
	unacked     int // completion events

	caller caller
	pins   runtime.Pinner
	out    *results
}

// results is pinned memory for the library to write to.
type results struct {
	polled      [PollBatch]cWC
	unused      [2]uintptr
	completions [PollBatch]Completion
}

// Queues take the interrupt vectors in turn. The first is random, so that the processes of a machine differ too.
var (
	firstVector = rand.Uint32()
	queuesMade  atomic.Uint32
)

// NewCompletionQueue returns a queue for so many completions. One more would break all its queue pairs.
func (d *Device) NewCompletionQueue(depth int) (*CompletionQueue, error) {
	q := &CompletionQueue{device: d, descriptor: -1, caller: newCaller(), out: new(results)}
	if err := d.adopt(q); err != nil {
		return nil, err
	}
	q.pins.Pin(q.out)
	if err := q.create(depth); err != nil {
		q.Close()
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return q, nil
}

func (q *CompletionQueue) create(depth int) error {
	var errno unix.Errno
	d := q.device
	q.channel, errno = callErrno(lib.createChannel, d.context)
	if q.channel == 0 {
		return explain("create a completion channel", errno)
	}
	q.descriptor = int(at[cChannel](q.channel).fd) // the kernel has made it close on exec
	if err := unix.SetNonblock(q.descriptor, true); err != nil {
		return err
	}
	vector := (firstVector + queuesMade.Add(1)) % uint32(max(d.verbs.vectors, 1))
	q.cq, errno = callErrno(lib.createCQ, d.context, uintptr(depth), 0, q.channel, uintptr(vector))
	if q.cq == 0 {
		return explain("create a completion queue", errno)
	}
	return nil
}

// Poll returns completions, which are valid until the next call. It does not wait.
func (q *CompletionQueue) Poll() ([]Completion, error) {
	if q.cq == 0 {
		return nil, errDestroyed
	}
	n := int32(q.caller.call(q.device.verbs.pollCQ, q.cq, PollBatch, addressOf(&q.out.polled)))
	if n < 0 {
		return nil, fmt.Errorf("poll the completion queue: error %d", n)
	}
	for i := range n {
		wc, c := &q.out.polled[i], &q.out.completions[i]
		*c = Completion{ID: wc.id, QueuePair: wc.qp, Status: wc.status}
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
func (q *CompletionQueue) Arm() error {
	if q.cq == 0 {
		return errDestroyed
	}
	if err := failure(q.caller.call(q.device.verbs.notifyCQ, q.cq, 0)); err != nil {
		return fmt.Errorf("arm the completion queue: %w", err)
	}
	return nil
}

// Descriptor returns the descriptor that is readable while there are events. It does not block, and Close closes it.
func (q *CompletionQueue) Descriptor() int { return q.descriptor }

// TakeEvents takes all events, and returns how many there were.
func (q *CompletionQueue) TakeEvents() (n int) {
	if q.cq == 0 {
		return 0
	}
	for int32(q.caller.call(lib.getCQEvent, q.channel, addressOf(&q.out.unused[0]), addressOf(&q.out.unused[1]))) == 0 {
		n++
	}
	q.unacked += n
	if q.unacked >= ackBatch {
		q.ackEvents()
	}
	return n
}

func (q *CompletionQueue) ackEvents() {
	q.caller.call(lib.ackCQEvents, q.cq, uintptr(q.unacked))
	q.unacked = 0
}

// Close destroys the queue, after its queue pairs. A second call does nothing.
func (q *CompletionQueue) Close() {
	if q.cq != 0 {
		q.ackEvents()
		call(lib.destroyCQ, q.cq)
	}
	// If the device is gone the library cannot destroy the completion queue, and then keeps its channel.
	if q.channel != 0 && failure(call(lib.destroyChannel, q.channel)) != nil {
		_ = unix.Close(q.descriptor)
	}
	q.cq, q.channel, q.descriptor = 0, 0, -1
	q.pins.Unpin()
	q.device.forget(q)
}
