package host

import (
	"context"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// One goroutine at a time receives the requests, which keeps each client's in order. As a rule that is the host's own.
// But waking a local client for each item costs several times what the item does. So while local clients wait often,
// the host's goroutine stands by, and each of them may run the receive loop for as long as it waits.

const (
	// standByTick is how often the host's goroutine checks that local clients still come. A request waits for two ticks at most.
	standByTick = time.Millisecond
	// busyCalls is how many local calls within a tick make the host's goroutine stand by, and busyTurns how many turns keep it so.
	busyCalls = 64
	busyTurns = 16
)

type receiver struct {
	inbox  []byte
	latest *session      // spares a lookup
	lent   bool          // local clients may receive
	holder *Call         // the local call that is receiving
	back   chan struct{} // the holder has stopped receiving, after lent was cleared

	calls, turns int
	since        time.Time // of calls
	wokeLocal    bool

	// The holder receives with ctx, so that it can be told of an answer that did not come by its own work. That lasts
	// for as long as the holders' own contexts end together.
	ctx       context.Context
	interrupt context.CancelFunc
	parent    <-chan struct{}
}

func newReceiver() receiver {
	return receiver{inbox: make([]byte, codec.MaxMessage), back: make(chan struct{}, 1)}
}

// receive is the host's goroutine.
func (h *Host) receive() {
	for {
		m, err := h.endpoint.Recv(context.Background(), weft.Any(), h.receiver.inbox)
		if err != nil {
			h.stop()
			return
		}
		h.mu.Lock()
		h.receiver.wokeLocal = false
		h.serveMessage(m)
		lend := h.receiver.wokeLocal && h.receiver.busy()
		h.receiver.lent = lend
		h.mu.Unlock()
		if lend {
			h.standBy()
		}
	}
}

func (h *Host) serveMessage(m weft.Message) {
	// What a client asked before its end was never answered, so it can be dropped.
	v := &h.receiver
	if v.latest == nil || v.latest.peer != m.From {
		v.latest = h.sessions[m.From]
	}
	if v.latest != nil && !v.latest.over {
		h.serve(v.latest, m.Tag, v.inbox[:m.Len], nil)
	}
}

func (v *receiver) busy() bool {
	if v.calls < busyCalls {
		return false
	}
	now := time.Now()
	busy := now.Sub(v.since) < time.Duration(v.calls/busyCalls)*standByTick
	v.calls, v.since = 0, now
	return busy
}

func (h *Host) standBy() {
	v := &h.receiver
	for lent := true; lent; {
		time.Sleep(standByTick)
		h.mu.Lock()
		lent = v.turns >= busyTurns
		held := v.holder != nil
		v.lent, v.turns, v.calls, v.since = lent, 0, 0, time.Now()
		h.mu.Unlock()
		if !lent && held {
			<-v.back
		}
	}
	h.mu.Lock()
	v.forget()
	h.mu.Unlock()
}

func (v *receiver) forget() {
	if v.ctx != nil {
		v.interrupt()
		v.ctx = nil
	}
}

// receiveFor receives until k is answered or ctx ends, if local clients may and no other does. It lets go of mu meanwhile.
func (h *Host) receiveFor(ctx context.Context, k *Call) {
	v := &h.receiver
	if !v.lent || v.holder != nil {
		return
	}
	if v.ctx == nil || v.parent != ctx.Done() {
		v.forget()
		v.ctx, v.interrupt = context.WithCancel(ctx)
		v.parent = ctx.Done()
	}
	v.turns++
	v.holder = k
	for receiving := v.ctx; !k.answered; {
		k.receiving = true
		h.mu.Unlock()
		m, err := h.endpoint.Recv(receiving, weft.Any(), v.inbox)
		h.mu.Lock()
		if k.receiving = false; err != nil {
			break
		}
		h.serveMessage(m)
	}
	if v.holder = nil; !v.lent {
		v.back <- struct{}{}
	}
}

// answerLocal gives a local call its reply, wherever it waits.
func (v *receiver) answerLocal(k *Call, reply []byte) {
	k.Reply, k.answered = reply, true
	switch {
	case k.receiving:
		v.forget()
	case k.sleeping:
		k.sleeping, v.wokeLocal = false, true
		k.wake <- struct{}{}
	}
}
