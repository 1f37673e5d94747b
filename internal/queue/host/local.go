package host

import (
	"context"

	"github.com/weft/weft/internal/queue/codec"
)

// A Local is the connection of a client in the host's own process. It passes the same bytes as any other, by function calls.
type Local struct{ *session }

// An Observer is a local client as the host sees it. Its functions are called under the host's lock.
type Observer struct {
	Notice func(message []byte)
	Fail   func(error) // the host has ended
}

// A Call is where a local request gets its reply. One serves any number of requests in turn.
type Call struct {
	// Reply is the host's memory, and is valid until the next request with the same tag.
	Reply []byte

	// These are guarded by the host's lock.
	answered, receiving, sleeping bool
	wake                          chan struct{}
}

// Connect adds a local client.
func (h *Host) Connect(o Observer) Local {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.newSession()
	h.locals[s] = o
	if h.closed {
		o.Fail(codec.ErrHostLost)
	}
	return Local{s}
}

// Ask makes a request and waits for its reply. If ctx ends first, sent is true and Cancel must follow.
func (l Local) Ask(ctx context.Context, tag uint64, request []byte, k *Call) (sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	h := l.host
	h.stopIfDomainClosed()
	h.mu.Lock()
	if l.over {
		h.mu.Unlock()
		return false, codec.ErrClosed
	}
	h.receiver.calls++
	k.answered = false
	h.serve(l.session, tag, request, k)
	if !k.answered {
		h.receiveFor(ctx, k)
	}
	if k.answered {
		h.mu.Unlock()
		return true, nil
	}
	if k.wake == nil {
		k.wake = make(chan struct{}, 1)
	}
	k.sleeping = true
	h.mu.Unlock()
	select {
	case <-k.wake:
		return true, nil
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

// Cancel has a request answered now, unless it has been, and waits for the reply.
func (l Local) Cancel(tag uint64, k *Call) {
	l.host.mu.Lock()
	l.host.serve(l.session, tag, codec.CancelRequest, k)
	l.host.mu.Unlock()
	<-k.wake
}

// Retain is weft.Region.Retain for the pool in which a hold lies. The bytes are nil if the hold or the pool is gone.
func (l Local) Retain(hold uint64) (bytes []byte, release func()) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	if block := l.blockOf(hold); block != nil {
		return block.pool.region.Retain()
	}
	return nil, func() {}
}

// Close fails the client's calls, and takes back all that it holds.
func (l Local) Close() {
	l.host.stopIfDomainClosed()
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	l.end(codec.ErrClosed)
	delete(l.host.locals, l.session)
}

// Parked returns how many requests of local clients are parked, and how often any parked request has been tried again.
// Tests use it to show that a call leaves unrelated requests alone.
func (h *Host) Parked() (requests int, retries uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.locals {
		for _, r := range s.requests {
			if r.line != nil {
				requests++
			}
		}
	}
	return requests, h.retries
}
