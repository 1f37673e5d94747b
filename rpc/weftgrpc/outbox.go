package weftgrpc

import (
	"sync"
	"sync/atomic"

	"github.com/weft/weft/rpc"
)

// An outbox sends the frames of a stream in order. rpc.Stream.Send can wait until the other end reads, while gRPC's SendMsg returns
// once its message is queued. Programs rely on that when both ends send before they receive, so a goroutine does the sending.
//
// Waking a goroutine costs more than a short message does. So a short frame is sent directly if the other end is known to have
// received all earlier ones. Messages carry the count of frames that their sender has received.
type outbox struct {
	stream *rpc.Stream

	received     atomic.Uint64 // how many frames this end has received
	told         atomic.Uint64 // the value of received in this end's last message
	acknowledged atomic.Uint64 // how many frames the other end says that it has received

	mu      sync.Mutex
	changed sync.Cond
	queue   []*frame // nil stands for CloseSend
	added   uint64   // how many frames, sent or not
	bytes   int      // of the frames that have not been sent
	memory  int      // the capacity of those frames
	sending bool     // some goroutine is, and it will see to the queue
	closed  bool
	err     error // of the first send that has failed
}

const (
	// maxQueued is grpc-go's quota: a message is queued while fewer bytes are.
	maxQueued = 64 << 10
	// maxDirect is the longest frame that package rpc sends ahead of its reader even when the connection's window is full.
	maxDirect = 512
	// maxUntrimmed is the capacity of queued frames beyond which further ones are trimmed. The pool may give a short message a frame of
	// megabytes, and a stream that is not read would keep thousands of those.
	maxUntrimmed = 256 << 10
)

func (o *outbox) init(s *rpc.Stream) { o.stream, o.changed.L = s, &o.mu }

// onFrame counts a frame that this end has received.
func (o *outbox) onFrame(e *envelope) {
	o.received.Add(1)
	if e.has(flagReceived) {
		o.acknowledged.Store(e.received)
	}
}

// sendMessage seals the frame of a message, and sends it.
func (o *outbox) sendMessage(f *frame) error {
	var e envelope
	if n := o.received.Load(); o.told.Swap(n) != n {
		e.flags, e.received = flagReceived, n
	}
	return o.send(f.seal(e))
}

// send takes over a sealed frame. It may return before a failure is known, and then a later call reports it.
func (o *outbox) send(f *frame) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.bytes >= maxQueued && o.err == nil && !o.closed {
		o.changed.Wait()
	}
	switch {
	case o.err != nil:
		return o.err
	case o.closed:
		return errCanceled
	}
	o.add(f)
	return o.err
}

// close sends last, unless that is nil, and then the end of this direction. It does not wait for room in the queue.
func (o *outbox) close(last *frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.closed = true
	o.changed.Broadcast()
	if last != nil {
		o.add(last)
	}
	o.add(nil)
}

// isSending reports whether flush would wait.
func (o *outbox) isSending() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sending
}

// flush waits until the queue is empty.
func (o *outbox) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.sending {
		o.changed.Wait()
	}
	return o.err
}

// add sends a frame or queues it. The outbox is locked.
func (o *outbox) add(f *frame) {
	direct := f == nil || f.size() <= maxDirect && o.added == o.acknowledged.Load() // CloseSend does not wait for the reader
	if f != nil && o.memory >= maxUntrimmed {
		f = f.trim()
	}
	size, capacity := queuedSize(f)
	o.added, o.bytes, o.memory = o.added+1, o.bytes+size, o.memory+capacity
	if o.sending {
		o.queue = append(o.queue, f)
		return
	}
	o.sending = true
	if direct {
		o.transmit(f)
	} else {
		o.queue = append(o.queue, f)
	}
	if o.sending = len(o.queue) > 0; o.sending {
		go o.drain()
	}
}

func queuedSize(f *frame) (size, capacity int) {
	if f == nil {
		return 0, 0
	}
	return f.size(), f.capacity()
}

func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		f := o.queue[0]
		o.queue[0], o.queue = nil, o.queue[1:]
		o.transmit(f)
	}
	o.sending = false
}

// transmit unlocks the outbox while it sends. After a failure it only drops frames.
func (o *outbox) transmit(f *frame) {
	size, capacity := queuedSize(f)
	if o.err == nil {
		o.mu.Unlock()
		err := o.write(f)
		o.mu.Lock()
		o.err = err
	}
	o.bytes, o.memory = o.bytes-size, o.memory-capacity
	o.changed.Broadcast()
}

func (o *outbox) write(f *frame) error {
	if f == nil {
		return o.stream.CloseSend()
	}
	defer f.free()
	err := o.stream.Send(f.Message)
	if f.isRefused(err) {
		return o.stream.Send(f.oversize())
	}
	return err
}
