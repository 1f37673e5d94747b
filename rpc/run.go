package rpc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime/debug"
)

// runApart serves a call on a goroutine of its own.
func (r *Request) runApart() {
	defer r.retire()
	r.run()
}

// run calls the handler, and sends the end of the call.
func (r *Request) run() {
	if failure := r.prepare(); failure != nil {
		r.conclude(failure.undelivered())
		return
	}
	failure := errNoReturn
	defer func() {
		if failure == errNoReturn {
			r.logPanic(recover())
		}
		r.conclude(failure)
	}()
	if !r.inline {
		r.clock.since = now()
	}
	failure = handlerError(r.method.handler(r.ctx, r))
	if r.clock.stop(); r.stream == nil && !r.clock.counted.Load() {
		r.method.speed.note(r.clock.spent, r.inline)
	}
}

var errNoReturn = errorf(Internal, 0, "the handler has panicked")

// logPanic gets nil after runtime.Goexit.
func (r *Request) logPanic(value any) {
	if value == nil {
		value = "runtime.Goexit"
	}
	r.conn.host.logger().Error("rpc: a handler has panicked",
		"method", r.Method, "peer", r.conn.peer, "panic", value, "stack", string(debug.Stack()))
}

// prepare returns why the handler is not called.
func (r *Request) prepare() *Error {
	c, in := r.conn, &r.in
	switch {
	case r.ctx.state.Load()&ended != 0:
		return contextError(r.ctx)
	case !r.admitted:
		return errShuttingDown
	case r.method == nil:
		return errorf(Unimplemented, unknownMethod, "there is no method %q", r.Method)
	}
	var err error
	if in.counted == 0 {
		err = in.count(r.ctx, c.requestBytes)
	}
	if err == nil {
		err = in.borrowHeader(r.ctx)
	}
	if err != nil {
		return c.failure(r.ctx, err)
	}
	r.Header = in.Header
	return nil
}

// conclude ends the context, and sends what the caller still waits for.
func (r *Request) conclude(failure *Error) {
	if failure == nil && r.refused != nil {
		failure = handlerError(r.refused)
	}
	if r.stream != nil {
		r.concludeStream(failure)
	} else if !r.out.ended {
		failure = cmp.Or(failure, r.skipParts())
		if !r.conn.isEnding() {
			_ = r.out.end(context.Background(), failure) // or the connection has ended
		}
	}
	r.ctx.end(cancelled)
	r.in.release()
	r.metered.End(failure.code())
	if r.admitted {
		r.conn.served.shared.give(1)
	}
}

// isEnding reports whether the connection is being closed. That may be why a handler has returned, so its caller must get the loss of
// the connection, and neither Canceled nor a success.
func (c *conn) isEnding() bool { return c.ending.Load() || c.host.ctx.Err() != nil }

// skipParts drops what is unread of the request. If that fails, so does the call, and the caller then sends kindCancel.
func (r *Request) skipParts() *Error {
	if in := &r.in; len(in.Header) < in.headerLen {
		claim, err := r.conn.host.endpoint.Claim(r.ctx, in.match)
		if claim.Discard(); err != nil {
			return r.conn.failure(r.ctx, err)
		}
	}
	return r.skipBody()
}

func (r *Request) concludeStream(failure *Error) {
	s := r.stream
	r.ctx.end(cancelled) // interrupts the goroutines that the handler has left behind
	s.sending.Lock()
	defer s.sending.Unlock()
	if r.conn.isEnding() {
		return
	}
	_ = s.out.end(context.Background(), s.window.fitEnd(r.conn, failure)) // or the connection has ended
	if !s.sawEnd.Load() {
		r.conn.post(kindStop, r.id, 0)
	}
}

// cancel follows kindCancel, or the end of the connection. That is locked.
func (r *Request) cancel() {
	if r.cancelled {
		return
	}
	r.cancelled = true
	r.ctx.end(cancelled)
	if r.closed != nil {
		close(r.closed)
	}
}

// retire is the end of a call that is registered. A stream counts until its caller has closed it, as its messages may be unread.
func (r *Request) retire() {
	c := r.conn
	if r.stream != nil {
		<-r.closed
		r.stream.window.release(c)
	}
	c.mu.Lock()
	if c.requests[r.id] == r {
		delete(c.requests, r.id)
	}
	answer := r.cancelled && c.requests != nil
	c.mu.Unlock()
	if answer {
		c.sendFinished(r.id)
	}
	c.served.own.give(1)
	r.reset()
	r.clock.counted.Store(false)
	r.conn, r.in.conn, r.in.match.From, r.out.conn, r.From, r.ctx, r.method = nil, nil, nil, nil, nil, nil, nil
	freeRequests.Put(r)
}

// reset readies r for another call on the same connection.
func (r *Request) reset() {
	r.Header, r.stream, r.closed, r.bodyErr, r.refused, r.out.failed = nil, nil, nil, nil, nil, nil
	r.admitted, r.inline, r.cancelled, r.out.ended, r.clock.since, r.clock.spent = false, false, false, false, 0, 0
}

func shortBuffer(body, room int) *Error {
	return wrap(InvalidArgument, fmt.Errorf("%w: a body of %d bytes does not fit in %d", io.ErrShortBuffer, body, room))
}
