package queue

import (
	"context"
	"time"

	"github.com/weft/weft"
)

// One goroutine at a time receives the requests, which keeps each client's in order. As a rule that is the host's own.
// But waking a local client for each item costs several times what the item does. So while local clients wait often,
// the host's goroutine stands by, and each of them receives for as long as it waits.

const (
	// standByTick is how long the requests can lie if the local clients stop coming, at the most twice over.
	standByTick = time.Millisecond
	// busyCalls is how many local calls within a tick get the desk lent, and busyTurns how many turns keep it so.
	busyCalls = 64
	busyTurns = 16
)

type desk struct {
	inbox  []byte   // the receiver's
	latest *session // spares a lookup
	lent   bool
	holder *call         // the local call that is receiving
	back   chan struct{} // it has left a desk that is no longer lent

	calls, turns int
	since        time.Time // of calls
	wokeLocal    bool

	// The holder receives with ctx, so that it can be told of an answer that did not come by its own work. That lasts
	// for as long as the holders' own contexts end together.
	ctx       context.Context
	interrupt context.CancelFunc
	parent    <-chan struct{}
}

func newDesk() desk { return desk{inbox: make([]byte, maxMessage), back: make(chan struct{}, 1)} }

// receive is the host's goroutine.
func (h *Host) receive() {
	for {
		m, err := h.endpoint.Recv(context.Background(), weft.Any(), h.desk.inbox)
		if err != nil {
			h.shut()
			return
		}
		h.mu.Lock()
		h.desk.wokeLocal = false
		h.serveMessage(m)
		lend := h.desk.wokeLocal && h.desk.busy()
		h.desk.lent = lend
		h.mu.Unlock()
		if lend {
			h.standBy()
		}
	}
}

func (h *Host) serveMessage(m weft.Message) {
	// What a client asked before its end was never answered, so it can be dropped.
	d := &h.desk
	if d.latest == nil || d.latest.peer != m.From {
		d.latest = h.sessions[m.From]
	}
	if d.latest != nil && !d.latest.over {
		h.serve(d.latest, m.Tag, d.inbox[:m.Len], nil)
	}
}

func (d *desk) busy() bool {
	if d.calls < busyCalls {
		return false
	}
	now := time.Now()
	busy := now.Sub(d.since) < time.Duration(d.calls/busyCalls)*standByTick
	d.calls, d.since = 0, now
	return busy
}

func (h *Host) standBy() {
	d := &h.desk
	for lent := true; lent; {
		time.Sleep(standByTick)
		h.mu.Lock()
		lent = d.turns >= busyTurns
		held := d.holder != nil
		d.lent, d.turns, d.calls, d.since = lent, 0, 0, time.Now()
		h.mu.Unlock()
		if !lent && held {
			<-d.back
		}
	}
	h.mu.Lock()
	d.forget()
	h.mu.Unlock()
}

func (d *desk) forget() {
	if d.ctx != nil {
		d.interrupt()
		d.ctx = nil
	}
}

// attend receives until k is answered or ctx ends, if the desk is free. It lets go of mu meanwhile.
func (h *Host) attend(ctx context.Context, k *call) {
	d := &h.desk
	if !d.lent || d.holder != nil {
		return
	}
	if d.ctx == nil || d.parent != ctx.Done() {
		d.forget()
		d.ctx, d.interrupt = context.WithCancel(ctx)
		d.parent = ctx.Done()
	}
	d.turns++
	d.holder = k
	for receiving := d.ctx; !k.answered; {
		k.receiving = true
		h.mu.Unlock()
		m, err := h.endpoint.Recv(receiving, weft.Any(), d.inbox)
		h.mu.Lock()
		if k.receiving = false; err != nil {
			break
		}
		h.serveMessage(m)
	}
	if d.holder = nil; !d.lent {
		d.back <- struct{}{}
	}
}

// answerLocal gives a local call its reply, wherever it waits.
func (d *desk) answerLocal(k *call, reply []byte) {
	k.reply, k.answered = reply, true
	switch {
	case k.receiving:
		d.forget()
	case k.sleeping:
		k.sleeping, d.wokeLocal = false, true
		k.wake <- struct{}{}
	}
}
