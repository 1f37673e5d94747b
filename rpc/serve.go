package rpc

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

// A loop is the state of the goroutine that receives a connection's calls.
//
// Waking another goroutine costs several times what a whole call does. So the loop runs a handler itself, inline, if its method has lately
// been quick. Should that take long after all, the watchdog starts a new loop, and the old goroutine ends with its handler.
type loop struct {
	onEnd func()

	// started is when the inline handler began, or 0. It publishes inline, and whoever swaps it back to 0 has the loop.
	started atomic.Int64
	inline  atomic.Pointer[Request] // without the loop, only its clock's phase may be read
	watched atomic.Bool             // the connection is in the watchdog's list
	seen    time.Duration           // started, at the watchdog's last check
}

// serve is the loop.
func (c *conn) serve() {
	match := weft.Match{From: c.peer, Ignore: ignoreForLoop}
	var err error
	for r := c.newRequest(); err == nil; {
		var m weft.Message
		if m, err = r.in.receive(context.Background(), match); err != nil {
			break
		}
		k, id := splitTag(m.Tag)
		if k != kindCall {
			err = c.control(m)
			continue
		}
		start := now()
		if err = r.begin(id, m.Len, start); err != nil {
			break
		}
		if !c.admitInline(r, start) {
			err = c.spawn(r)
			r = c.newRequest()
		} else if !c.runInline(r, start) {
			return
		}
	}
	if c.loop.onEnd != nil {
		c.loop.onEnd()
	}
	c.end(err)
}

func (r *Request) begin(id uint64, length int, start time.Duration) error {
	c, in := r.conn, &r.in
	if err := in.parse(length); err != nil {
		return err
	}
	if in.flags&(flagEnd|flagLast) != 0 || id == 0 {
		return errMalformed
	}
	r.ctx = &callContext{request: r, from: c.peer}
	if in.timeout > 0 {
		r.ctx.deadline = start + min(in.timeout, math.MaxInt64-start)
	}
	r.id, in.match.Tag, r.out.tag = id, kindToCallee.tag(id), kindToCaller.tag(id)
	r.method, r.Method = c.host.find(in.method)
	r.Len, r.From, r.lone = in.bodyLen, c.peer, in.flags&flagLone != 0
	r.metered = c.host.meterOf(r.method).Begin(&r.sampler)
	return nil
}

// admitInline takes what a call needs to run inline, if it can at once.
func (c *conn) admitInline(r *Request, start time.Duration) bool {
	in := &r.in
	if r.method == nil || in.flags&flagStream != 0 || !r.method.speed.allowsInline(start, r.lone) ||
		!r.copiesBriefly(in.flags, in.apart()) || !c.tryAdmit(r) {
		return false
	}
	if n := in.apart(); n > 0 {
		if !c.requestBytes.tryTake(n) {
			return false
		}
		in.quota, in.counted = c.requestBytes, n
	}
	return true
}

func (c *conn) tryAdmit(r *Request) bool {
	r.admitted = r.admitted || c.served.tryTake(1)
	return r.admitted
}

// runInline reports whether this goroutine is still the loop. If so, r can be used again.
func (c *conn) runInline(r *Request, start time.Duration) (stillLoop bool) {
	l, returned := &c.loop, false
	defer func() {
		if !returned { // the handler has called runtime.Goexit
			c.takeOver(start, maxInlineTime)
		}
		if stillLoop = l.started.CompareAndSwap(int64(start), 0); stillLoop {
			r.reset()
			c.served.own.give(1)
		} else {
			r.retire()
		}
	}()
	if l.inline.Load() != r { // it rarely changes, and a load costs less than a store
		l.inline.Store(r)
	}
	r.inline, r.clock.start, r.clock.since = true, start, start
	l.started.Store(int64(start))
	c.host.watchdog.watch(c)
	r.run()
	returned = true
	return
}

// takeOver starts a new loop, if the handler that began at a time is still running inline. Its method is charged with the stall.
func (c *conn) takeOver(start, stall time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.loop.started.CompareAndSwap(int64(start), 0) {
		return
	}
	r := c.loop.inline.Load()
	if r.clock.phase.Load() != copying {
		r.clock.counted.Store(true)
		r.method.speed.note(stall, true)
	}
	if c.register(r) != nil {
		go c.client.Close() //nolint:errcheck // it always returns nil
	}
	go c.serve()
}

// register lets r be cancelled. The connection is locked.
func (c *conn) register(r *Request) error {
	if c.requests[r.id] != nil {
		r.cancel()
		return protocolf("two calls have the ID %d", r.id)
	}
	c.requests[r.id] = r
	return nil
}

// spawn gives a call a goroutine. While the call has to wait for a limit, the loop receives no others, which stay in Weft's budget.
func (c *conn) spawn(r *Request) error {
	if r.in.flags&flagStream != 0 {
		r.stream, r.closed = newStream(r.ctx, c, r.id, kindToCaller, kindToCallee), make(chan struct{})
	}
	c.mu.Lock()
	err := c.register(r)
	c.mu.Unlock()
	if c.tryAdmit(r) {
		go r.work()
		return err
	}
	waiting, admitted := context.WithCancel(context.Background())
	go r.awaitAdmission(admitted)
	for match := (weft.Match{From: c.peer, Tag: uint64(kindCancel), Ignore: ignoreForControl}); err == nil; {
		var m weft.Message
		if m, err = c.host.endpoint.Recv(waiting, match, nil); err == nil {
			err = c.control(m)
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

var errShuttingDown = errorf(Unavailable, notDelivered, "the server is shutting down")

func (r *Request) awaitAdmission(admitted func()) {
	c := r.conn
	if c.served.own.take(context.Background(), 1) != nil { // the connection has ended
		r.ctx.end(cancelled)
		r.metered.End(uint32(Unavailable))
		admitted()
		return
	}
	r.admitted = c.served.shared.take(r.ctx, 1) == nil
	admitted()
	r.work()
}

// control handles a message for the loop that is not a call.
func (c *conn) control(m weft.Message) error {
	switch k, id := splitTag(m.Tag); {
	case m.Len > 0:
	case k == kindCancel:
		c.onCancel(id, m.Data)
		return nil
	case k == kindStop && id == 0:
		c.calls.close()
		c.drained = c.drained || m.Data == signalDrained
		return nil
	case k == kindStop:
		c.onStop(id)
		return nil
	}
	return errMalformed
}

func (c *conn) onCancel(id, signal uint64) {
	c.mu.Lock()
	r := c.requests[id]
	if r != nil {
		if signal == signalExpired && r.ctx.deadline != 0 {
			r.ctx.end(expired)
		}
		r.cancel()
	}
	c.mu.Unlock()
	if r == nil { // it has ended, or waits behind a call that is not yet admitted
		c.discard(c.match(kindCall, id))
		c.sendFinished(id)
	}
}

// sendFinished answers kindCancel. It waits if the caller does not receive, so a flood of cancels takes no memory.
func (c *conn) sendFinished(id uint64) {
	c.discard(c.match(kindToCallee, id))
	_ = c.peer.SendMessage(context.Background(), weft.Outgoing{Tag: kindToCaller.tag(id), Data: signalFinished}) // or the connection has ended
}
