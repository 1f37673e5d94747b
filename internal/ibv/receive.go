//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"unsafe"
)

// A RecvQueue is the receive queue of one queue pair, or one that several share. The caller serialises its methods.
type RecvQueue struct {
	post, queue uintptr
	device      *Device // of a shared one
	poster[cRecvWR]
}

// NewSharedRecvQueue returns a queue whose buffers are registered in d. Its queue pairs may be in other domains, except on
// Soft-RoCE, which checks each buffer against the domain of the queue pair.
func (d *Domain) NewSharedRecvQueue(depth int) (*RecvQueue, error) {
	r := &RecvQueue{post: d.device.verbs.postSRQRecv, device: d.device}
	if err := d.device.adopt(r); err != nil {
		return nil, err
	}
	attr := cSRQInitAttr{depth: uint32(depth), sges: 1}
	queue, errno := callErrno(lib.createSRQ, d.pd, uintptr(unsafe.Pointer(&attr)))
	if queue == 0 {
		r.Close()
		return nil, explain("create a shared receive queue on "+d.device.Name, errno)
	}
	r.queue = queue
	r.init(depth)
	return r, nil
}

// Queue adds a registered buffer for Post, which takes as many as the queue is deep.
func (r *RecvQueue) Queue(id uint64, buf []byte, localKey uint32) {
	l := &r.links[r.n]
	l.wr.id, l.wr.next = id, 0
	l.wr.list, l.wr.sges = l.point(buf, localKey)
	if r.n > 0 {
		r.links[r.n-1].wr.next = addressOf(&l.wr)
	}
	r.n++
}

// Queued returns how many buffers wait for Post.
func (r *RecvQueue) Queued() int { return r.n }

// Post gives the device the queued buffers, in one call.
func (r *RecvQueue) Post() error {
	if r.n == 0 {
		return nil
	}
	r.n = 0
	if err := r.postFrom(0, r.post, r.queue); err != nil {
		return fmt.Errorf("post to the receive queue: %w", err)
	}
	return nil
}

// Close destroys a shared queue, after its queue pairs. Any other is closed by its queue pair. A second call does nothing.
func (r *RecvQueue) Close() {
	if r.device != nil {
		if r.queue != 0 {
			call(lib.destroySRQ, r.queue) // fails only if the device is gone
		}
		r.device.forget(r)
	}
	r.queue = 0
	r.pins.Unpin()
}
