//go:build linux && !portable

package enginetest

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weft/weft/internal/testenv"
)

// A Mode says whether an operation is started by its posted or its blocking call.
type Mode string

// The modes.
const (
	Posted   Mode = "posted"
	Blocking Mode = "blocking"
)

// Modes lists them.
var Modes = []Mode{Posted, Blocking}

// An Op is an operation that was started, in either mode. A post that is refused is an Op that has ended.
type Op struct {
	// Buf is the buffer of a send or a receive.
	Buf []byte

	rig    *Rig
	cancel func()
	cq     *CQ             // of a posted operation
	ends   chan Completion // of a blocking one
	result *Completion
}

// Go runs a blocking call on a goroutine, and returns once the call sleeps or has returned.
func (r *Rig) Go(call func(context.Context) error) *Op {
	r.tb.Helper()
	return r.block(func(ctx context.Context) (Message, error) { return Message{}, call(ctx) })
}

func (r *Rig) block(call func(context.Context) (Message, error)) *Op {
	r.tb.Helper()
	started := make(chan struct{})
	signal := sync.OnceFunc(func() { close(started) })
	op := r.spawn(func(ctx context.Context) (Message, error) { return call(sleepContext{ctx, signal}) })
	select {
	case <-started:
	case c := <-op.ends:
		op.result = &c
	case <-time.After(testenv.Patience):
		r.tb.Fatalf("a call neither sleeps nor returns")
	}
	return op
}

// A sleepContext tells when a call goes to sleep: Weft asks for the Done channel then, and only then.
type sleepContext struct {
	context.Context
	onSleep func()
}

func (c sleepContext) Done() <-chan struct{} {
	c.onSleep()
	return c.Context.Done()
}

func (r *Rig) spawn(call func(context.Context) (Message, error)) *Op {
	ctx, cancel := context.WithCancel(r.ctx)
	op := &Op{rig: r, cancel: cancel, ends: make(chan Completion, 1)}
	r.calls.Go(func() {
		message, err := call(ctx)
		op.ends <- Completion{Message: message, Err: err}
	})
	return op
}

// Post posts an operation of e to a CQ of its own.
func (e *Endpoint) Post(post func(Notify) error) *Op {
	n := Notify{CQ: e.Domain.NewCQ(2)} // the second entry shows a second completion
	op := &Op{rig: e.Domain.rig, cq: n.CQ, cancel: func() { e.Cancel(n) }}
	if err := post(n); err != nil {
		op.result = &Completion{Err: err}
	}
	return op
}

// StartSend starts sending a copy of data.
func (p *Peer) StartSend(mode Mode, tag uint64, data []byte) (op *Op) {
	buf := bytes.Clone(data)
	if mode == Posted {
		op = p.Endpoint.Post(func(n Notify) error { return p.PostSend(tag, buf, n) })
	} else {
		op = p.Endpoint.Domain.rig.Go(func(ctx context.Context) error { return p.Send(ctx, tag, buf) })
	}
	op.Buf = buf
	return op
}

// StartSendMessage is StartSend with options.
func (p *Peer) StartSendMessage(mode Mode, m Outgoing) (op *Op) {
	switch m.Buf = bytes.Clone(m.Buf); {
	case m.Data == 0 && !m.Sync:
		return p.StartSend(mode, m.Tag, m.Buf)
	case mode == Posted:
		op = p.Endpoint.Post(func(n Notify) error { return p.PostSendMessage(m, n) })
	default:
		op = p.Endpoint.Domain.rig.Go(func(ctx context.Context) error { return p.SendMessage(ctx, m) })
	}
	op.Buf = m.Buf
	return op
}

// StartRecv starts a receive into a new buffer of size bytes.
func (e *Endpoint) StartRecv(mode Mode, m Match, size int) (op *Op) {
	buf := make([]byte, size)
	if mode == Posted {
		op = e.Post(func(n Notify) error { return e.PostRecv(m, buf, n) })
	} else {
		op = e.Domain.rig.block(func(ctx context.Context) (Message, error) { return e.Recv(ctx, m, buf) })
	}
	op.Buf = buf
	return op
}

// StartRecvNotice starts a receive of a notice.
func (e *Endpoint) StartRecvNotice(mode Mode) *Op {
	if mode == Posted {
		return e.Post(e.PostRecvNotice)
	}
	return e.Domain.rig.block(e.RecvNotice)
}

// Start starts w.
func (r *Remote) Start(mode Mode, w Work) *Op {
	e := r.Peer.Endpoint
	if mode == Posted {
		return e.Post(func(n Notify) error { return r.Post(w, n) })
	}
	return e.Domain.rig.Go(func(ctx context.Context) error { return r.Do(ctx, w) })
}

// Ended reports whether the operation is known to have ended. It fails the test if that has happened twice.
func (o *Op) Ended() bool {
	o.rig.tb.Helper()
	if o.cq != nil {
		o.record(o.cq.Poll(2)...)
	}
	select {
	case c := <-o.ends:
		o.record(c)
	default:
	}
	return o.result != nil
}

func (o *Op) record(completions ...Completion) {
	o.rig.tb.Helper()
	for _, c := range completions {
		if o.result != nil {
			o.rig.tb.Fatalf("an operation has ended twice: with %+v and with %+v", *o.result, c)
		}
		o.result = &c
	}
}

// Wait returns the outcome. For a blocking call it drives no engine.
func (o *Op) Wait() Completion {
	o.rig.tb.Helper()
	switch {
	case o.result != nil:
	case o.cq != nil:
		ctx, cancel := context.WithTimeout(o.rig.ctx, testenv.Patience)
		defer cancel()
		completions, _ := o.cq.Wait(ctx, 2) // an error leaves no result
		o.record(completions...)
	default:
		select {
		case c := <-o.ends:
			o.record(c)
		case <-time.After(testenv.Patience):
		}
	}
	if o.result == nil {
		o.rig.tb.Fatalf("gave up waiting until an operation ends")
	}
	return *o.result
}

// Cancel cancels the operation, unless it has ended, and waits for its end.
func (o *Op) Cancel() *Op {
	o.rig.tb.Helper()
	o.cancel()
	o.Wait()
	return o
}

// Pending settles, and fails the test if the operation has ended. It can miss a blocking call that is about to return.
func (o *Op) Pending() {
	o.rig.tb.Helper()
	if o.rig.Settle(); o.Ended() {
		o.rig.tb.Fatalf("an operation has ended too soon, with %+v", *o.result)
	}
}

// Ends fails the test unless the operation ends with an error that is want, or with none if that is nil.
func (o *Op) Ends(want error) Message {
	o.rig.tb.Helper()
	if o.cq != nil && o.result == nil {
		if o.rig.Settle(); !o.Ended() {
			o.rig.tb.Fatalf("a posted operation has not ended, want it to end with error %v", want)
		}
	}
	c := o.Wait()
	if !errors.Is(c.Err, want) {
		o.rig.tb.Fatalf("an operation has ended with error %v, want %v", c.Err, want)
	}
	return c.Message
}

// Receives fails the test unless the operation receives this message.
func (o *Op) Receives(from *Peer, tag uint64, data []byte) {
	o.rig.tb.Helper()
	if got, want := o.Ends(nil), (Message{From: from, Tag: tag, Len: len(data)}); got != want {
		o.rig.tb.Fatalf("received %+v, want %+v", got, want)
	}
	if !bytes.Equal(o.Buf[:len(data)], data) {
		o.rig.tb.Fatalf("received other bytes than the %d of the expected message with tag %d", len(data), tag)
	}
}
