package rpc

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/meter"
)

// An Invoker makes a call. An interceptor's may change the call before it passes the same pointer on, may pass it on again
// after an error, and sees the reply afterwards. It must not keep the pointer.
type Invoker func(ctx context.Context, call *Call) error

// A Call is what a client's interceptors see.
type Call struct {
	Method         string
	Request, Reply Message

	streaming, borrows bool
	stream             *Stream // once it is open
	in                 reader  // whose buffer has the head of the request first
	sampler            meter.Sampler
}

// Streaming reports whether the call is that of [Client.Open], which has no Reply.
func (c *Call) Streaming() bool { return c.streaming }

var freeCalls = sync.Pool{New: func() any { return &Call{in: reader{buf: make([]byte, minHeadBuffer)}} }}

func newCall(method string, request Message) *Call {
	c := freeCalls.Get().(*Call)
	c.Method, c.Request = method, request
	return c
}

// reset undoes an earlier attempt.
func (c *Call) reset() {
	c.in.release()
	if c.stream != nil {
		_ = c.stream.Close() // it cannot fail
		c.stream = nil
	}
}

func (c *Call) free() {
	c.in.release()
	c.Request, c.Reply, c.streaming, c.stream, c.in.conn, c.in.match.From = Message{}, Message{}, false, nil, nil, nil
	freeCalls.Put(c)
}

// A ticket is what a call holds of its connection.
type ticket struct {
	id     uint64
	window int64
}

func (c *conn) giveBack(t ticket) {
	if t.window > 0 {
		c.window.give(t.window)
	}
	c.calls.give(1)
}

// call makes one attempt.
func (c *conn) call(ctx context.Context, call *Call) *Error {
	call.reset()
	if failure := c.admit(ctx, call); failure != nil {
		return failure.undelivered()
	}
	timeout, failure := timeLeft(ctx)
	if failure != nil {
		c.calls.give(1)
		return failure.undelivered()
	}
	t, f := c.newTicket(&call.Request)
	if call.streaming {
		return c.open(ctx, call, t, f, timeout)
	}
	if c.calls.used.Load() == 1 {
		f |= flagLone
	}
	err := c.sendRequest(ctx, call, t.id, f, timeout)
	if err == nil || isDisconnect(err) { // an answer may have come first
		call.in.conn, call.in.match = c, c.match(kindToCaller, t.id)
		err = c.awaitHead(ctx, &call.in, t.id)
	}
	if err != nil {
		failure = c.lost(ctx, err)
	} else if failure, err = call.receiveReply(ctx); err != nil {
		failure = c.failure(ctx, err)
	}
	if err != nil || failure != nil && f&flagsApart != 0 {
		c.postCancel(ctx, t.id)
		go c.awaitFinished(t)
	} else {
		c.giveBack(t)
	}
	return failure
}

// admit takes one of the connection's calls.
func (c *conn) admit(ctx context.Context, call *Call) *Error {
	if len(call.Method) > MaxMethod {
		return errorf(InvalidArgument, 0, "the name of a method has %d bytes, and the limit is %d", len(call.Method), MaxMethod)
	}
	if failure := c.checkLength(&call.Request); failure != nil {
		return failure
	}
	switch {
	case !isClosed(c.peerDone) && c.calls.take(ctx, 1) == nil:
		return nil
	case ctx.Err() != nil:
		return contextError(ctx)
	case isClosed(c.peerDone):
		return c.failure(ctx, c.peer.Err())
	}
	return errorf(Unavailable, 0, "the connection takes no more calls")
}

// timeLeft returns 0 if there is no deadline. A deadline is sent as a duration, since the clocks of two hosts differ.
func timeLeft(ctx context.Context) (time.Duration, *Error) {
	if ctx.Err() != nil {
		return 0, contextError(ctx)
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0, nil
	}
	left := time.Until(deadline)
	if left <= 0 {
		return 0, wrap(DeadlineExceeded, context.DeadlineExceeded)
	}
	return left, nil
}

// newTicket also returns the layout of the request.
func (c *conn) newTicket(request *Message) (ticket, flags) {
	t := ticket{id: c.lastID.Add(1)}
	if leanLayout(request) == 0 {
		return t, 0
	}
	f := c.layout(request)
	if need := windowFor(f, request); c.takeWindow(need) {
		t.window = need
		return t, f
	}
	return t, leanLayout(request)
}

func (c *conn) sendRequest(ctx context.Context, call *Call, id uint64, f flags, timeout time.Duration) (err error) {
	m := &call.Request
	buf := appendPrefix(call.in.buf[:0], f, timeout, call.Method, m)
	if f&flagsApart != 0 {
		buf, err = c.sendMessage(ctx, kindCall.tag(id), kindToCallee.tag(id), buf, f, m)
	} else { // concurrent blocking sends share their system calls better than put does
		var rest []byte
		if buf, rest = appendInline(buf, f, m); rest == nil {
			err = c.peer.Send(ctx, kindCall.tag(id), buf)
		} else {
			err = c.peer.SendMessage(ctx, weft.Outgoing{Tag: kindCall.tag(id), Buf: buf}, rest)
		}
	}
	call.in.buf = buf[:cap(buf)]
	return err
}

// busyCalls is how many calls start during another on a connection that counts as busy.
const busyCalls = 4

// awaitHead receives the head of a reply. On a busy connection it first lets the other callers send. They then come back in the order of
// their replies, and each finds its own at the front of the link.
func (c *conn) awaitHead(ctx context.Context, in *reader, id uint64) error {
	wasBusy := c.busy.Load()
	if wasBusy {
		runtime.Gosched()
	}
	err := in.next(ctx)
	if busy := c.lastID.Load()-id >= busyCalls; busy != wasBusy {
		c.busy.Store(busy)
	}
	return err
}

// receiveReply follows the first head. It returns the failure that the callee has told, or else an error after which more of its
// messages may come.
func (c *Call) receiveReply(ctx context.Context) (*Error, error) {
	in := &c.in
	if in.flags&flagEnd != 0 {
		c.Reply = Message{c.Reply.Header[:0], c.Reply.Body[:0]}
		return in.failure(), nil
	}
	err := c.readReply(ctx)
	if err == nil && in.flags&flagLast != 0 || err != nil && !brokenOff(err) {
		return nil, err
	}
	return c.receiveEnd(ctx, err)
}

func brokenOff(err error) bool {
	return errors.Is(err, errBrokenOff) || errors.Is(err, weft.ErrWithdrawn)
}

func (c *Call) readReply(ctx context.Context) (err error) {
	in := &c.in
	if !in.flags.isEager() { // pieces must not wait, as they have no window
		err = in.count(ctx, in.conn.messageBytes)
	}
	switch {
	case err != nil:
	case c.borrows:
		err = in.borrow(ctx)
		c.Reply = in.Message
	default:
		err = in.copyTo(ctx, &c.Reply)
	}
	return err
}

// receiveEnd follows a reply that has waited for this end, or was broken off. A send that is cancelled may still arrive, so only the
// callee knows whether such a reply counts.
func (c *Call) receiveEnd(ctx context.Context, replyErr error) (*Error, error) {
	other := newCall("", Message{}) // the reply may lie in this one's buffer
	defer other.free()
	end := &other.in
	end.conn, end.match = c.in.conn, c.in.match
	switch err := end.next(ctx); {
	case err != nil:
		return nil, err
	case end.flags&flagEnd == 0:
		return nil, errMalformed
	}
	if failure := end.failure(); failure != nil {
		return failure, nil
	}
	return nil, replyErr
}

// lost describes the error of a call that has got no answer.
func (c *conn) lost(ctx context.Context, err error) *Error {
	failure := c.failure(ctx, err)
	if failure.Code != Unavailable || errors.Is(err, net.ErrClosed) { // closing this end drops the answers
		return failure
	}
	select {
	case <-c.life.Done():
	case <-ctx.Done():
		return contextError(ctx)
	}
	if c.drained {
		return errShuttingDown
	}
	return failure
}

// postCancel says whether the deadline has passed, since the cancel may arrive before the callee's own timer goes off.
func (c *conn) postCancel(ctx context.Context, id uint64) {
	var signal uint64
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		signal = signalExpired
	}
	c.post(kindCancel, id, signal)
}

// awaitFinished follows kindCancel. It drops what the callee sends up to its answer, and then ends the call.
func (c *conn) awaitFinished(t ticket) {
	defer c.giveBack(t)
	for {
		claim, err := c.host.endpoint.Claim(context.Background(), c.match(kindToCaller, t.id))
		claim.Discard()
		if err != nil || claim.Data == signalFinished {
			return
		}
	}
}
