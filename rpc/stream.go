package rpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A Stream is a call with any number of messages in each direction, which arrive in order. The caller has it from [Client.Open], and the
// handler from [Request.Stream]. Its methods wait under the context of the call. One goroutine can send while another receives.
type Stream struct {
	conn *conn
	// ctx is the call's. sendCtx also ends when the other end reads no more.
	ctx, sendCtx context.Context
	// These are nil at the handler's end.
	cancel, stopSending context.CancelCauseFunc

	sending sync.Mutex
	out     writer
	window  streamWindow

	reading   sync.Mutex // held during Recv and RecvFunc
	receiving sync.Mutex // likewise, except while the program uses a message
	in        reader
	recvErr   error
	received  bool        // some message has come
	sawEnd    atomic.Bool // the other end has sent its last
}

// A streamEnd is the cause with which this package ends a stream's context, as opposed to a cause of the program's.
type streamEnd struct{ failure *Error }

func (e streamEnd) Error() string { return e.failure.Error() }

var handlerReturned = streamEnd{errorf(Canceled, 0, "the handler has returned")}

func newStream(ctx context.Context, c *conn, id uint64, out, in kind) *Stream {
	return &Stream{
		conn: c, ctx: ctx, sendCtx: ctx,
		out: writer{conn: c, tag: out.tag(id)},
		in:  reader{conn: c, match: c.match(in, id), buf: make([]byte, minHeadBuffer)},
	}
}

// open is the rest of conn.call for a stream.
func (c *conn) open(ctx context.Context, call *Call, t ticket, f flags, timeout time.Duration) *Error {
	ctx, cancel := context.WithCancelCause(ctx)
	s := newStream(ctx, c, t.id, kindToCallee, kindToCaller)
	s.cancel = cancel
	s.sendCtx, s.stopSending = context.WithCancelCause(ctx)
	c.mu.Lock()
	c.streams[t.id] = s
	c.mu.Unlock()
	err := c.sendRequest(s.sendCtx, call, t.id, f|flagStream, timeout)
	s.sending.Lock()
	s.window.unmarked, t.window = t.window, 0 // the first mark also follows the request
	s.sending.Unlock()
	context.AfterFunc(ctx, func() { s.finish(t) })
	if err != nil && !s.stopped() && !isDisconnect(err) { // otherwise Recv tells why
		defer cancel(streamEnd{errClosed})
		return c.failure(ctx, err)
	}
	call.stream = s
	return nil
}

// finish follows the end of the context at the caller's end.
func (s *Stream) finish(t ticket) {
	c := s.conn
	s.sending.Lock()
	s.receiving.Lock()
	c.postCancel(s.ctx, t.id) // every later Send and Recv sees the context's end first
	s.receiving.Unlock()
	s.sending.Unlock()
	c.mu.Lock()
	delete(c.streams, t.id)
	c.mu.Unlock()
	c.awaitFinished(t)
	s.window.release(c)
}

// stopped reports whether the handler is known to have returned.
func (s *Stream) stopped() bool { return errors.Is(context.Cause(s.sendCtx), handlerReturned) }

var errSendClosed = errorf(FailedPrecondition, 0, "this end of the call has sent its last message")

// Send sends a message. When it returns, the memory of m is free. It waits while about 512 KiB are unread, and for a message of more than
// 256 KiB until that has been read.
//
// At the caller's end, [io.EOF] means that the handler has returned; Recv then gives its remaining messages and its outcome.
func (s *Stream) Send(m Message) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := s.checkSend(); err != nil {
		return err
	}
	if failure := s.conn.checkLength(&m); failure != nil {
		return failure
	}
	f, err := s.window.reserve(s.sendCtx, s.conn, s.out.tag, &m)
	if err != nil {
		s.out.failed = s.conn.failure(s.sendCtx, err)
		return s.sendError(s.out.failed)
	}
	return s.sendError(s.out.send(s.sendCtx, f, &m))
}

func (s *Stream) checkSend() error {
	switch {
	case s.out.ended:
		return errSendClosed
	case s.sendCtx.Err() != nil:
		return s.sendError(s.conn.failure(s.sendCtx, s.sendCtx.Err()))
	}
	return asError(s.out.failed)
}

func (s *Stream) sendError(failure *Error) error {
	switch {
	case failure == nil:
		return nil
	case s.cancel != nil && s.stopped():
		return io.EOF
	case s.cancel != nil && failure.Code == Internal: // the handler has part of a message, and may wait for another
		s.cancel(streamEnd{failure})
	}
	return failure
}

// CloseSend has the other end's Recv return [io.EOF], after the messages that were sent. At the handler's end that is the successful end
// of the call, which returning nil is too.
func (s *Stream) CloseSend() error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.out.ended || s.cancel != nil && s.stopped() {
		return nil
	}
	if err := s.checkSend(); err != nil {
		return err
	}
	return asError(s.out.end(s.sendCtx, nil))
}

// Recv waits for the next message and fills m, as [Client.Call] does a reply. After the last it returns [io.EOF], or at the caller's end
// the handler's error. Every error is final.
func (s *Stream) Recv(m *Message) error {
	s.reading.Lock()
	defer s.reading.Unlock()
	defer s.in.release()
	return s.receive(func() error { return s.in.copyTo(s.ctx, m) })
}

// RecvFunc is [Stream.Recv] that lends the message to use, as [Client.CallFunc] does a reply. That must not call Recv.
func (s *Stream) RecvFunc(use func(Message) error) error {
	s.reading.Lock()
	defer s.reading.Unlock()
	defer s.in.release()
	if err := s.receive(func() error { return s.in.borrow(s.ctx) }); err != nil {
		return err
	}
	return use(s.in.Message)
}

// receive has read take the next message.
func (s *Stream) receive(read func() error) error {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	in := &s.in
	for s.recvErr == nil {
		err := s.ctx.Err() // once it has ended, the messages are being dropped
		if err == nil {
			err = in.next(s.ctx)
		}
		if err == nil && in.flags&flagEnd != 0 {
			s.endReceiving(in.failure())
			break
		}
		if err == nil {
			s.received = true
			err = in.count(s.ctx, s.conn.messageBytes)
		}
		if err == nil {
			err = read()
		}
		switch {
		case err == nil:
			return nil
		case brokenOff(err): // the end follows, or a cancel
			in.release()
		default:
			s.failReceiving(err)
		}
	}
	return s.recvErr
}

func (s *Stream) endReceiving(failure *Error) {
	s.sawEnd.Store(true)
	if s.recvErr = io.EOF; failure != nil {
		s.recvErr = failure
	}
	if s.cancel != nil {
		s.cancel(handlerReturned)
	}
}

func (s *Stream) failReceiving(err error) {
	failure := s.conn.failure(s.ctx, err)
	if s.cancel != nil && !s.received {
		failure = s.conn.lost(s.ctx, err)
	}
	if s.recvErr = failure; s.cancel != nil {
		s.cancel(streamEnd{failure})
	}
}

// Close at the caller's end cancels the call, unless that has ended, and returns nil. At the handler's end it is [Stream.CloseSend].
func (s *Stream) Close() error {
	if s.cancel == nil {
		return s.CloseSend()
	}
	s.cancel(streamEnd{errClosed})
	return nil
}

func (c *conn) onStop(id uint64) {
	c.mu.Lock()
	s := c.streams[id]
	c.mu.Unlock()
	if s != nil {
		s.stopSending(handlerReturned)
	}
}
