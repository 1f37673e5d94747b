package rpc

import (
	"context"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/meter"
)

// A Handler serves one call. Its context has the caller's deadline, and ends when the caller gives up, the connection ends or the handler
// returns.
//
// If it returns nil without a reply, the caller gets an empty one. Of an error, the caller gets the text and the [Code] that it wraps.
// A panic fails the call with [Internal], and is logged.
type Handler func(ctx context.Context, r *Request) error

// A Request is a call that is being served. It and its Header are valid until the handler returns, and it is for one goroutine at a time.
type Request struct {
	Method string
	Header []byte
	Len    int        // of the body
	From   *weft.Peer // whose Info says who is calling. Messages on it belong to this package

	conn         *conn
	id           uint64
	ctx          *callContext
	method       *method // nil if it is unknown
	in           reader
	out          writer  // unless it is a stream
	stream       *Stream // or nil
	admitted     bool    // it counts among the host's running handlers
	inline, lone bool
	bodyErr      *Error // why the body cannot be read
	refused      *Error // why the last Reply has sent nothing
	clock        clock
	metered      meter.Call
	sampler      meter.Sampler
	expiry       expiry
	work         func() // runApart, made once so that starting a goroutine does not allocate

	// These are set under the connection's lock, when the caller sends kindCancel or the connection ends.
	cancelled bool
	closed    chan struct{} // only for a stream
}

var freeRequests sync.Pool

func (c *conn) newRequest() *Request {
	r, _ := freeRequests.Get().(*Request)
	if r == nil {
		r = &Request{in: reader{buf: make([]byte, minHeadBuffer)}}
		r.work = r.runApart
	}
	r.conn, r.in.conn, r.in.match.From, r.out.conn = c, c, c.peer, c
	return r
}

var errBodyGone = errorf(FailedPrecondition, 0, "the body of the request has been read or dropped already")

// Body returns the body of the request, which is only for reading and is valid until the handler returns. One from a [Buffer] of the
// caller's is not copied at all on one host, and a hostile caller can then change it.
func (r *Request) Body(ctx context.Context) ([]byte, error) {
	if len(r.in.Body) < r.in.bodyLen {
		if failure := r.takeBody(ctx, func() error { return r.in.borrowBody(ctx) }); failure != nil {
			return nil, failure
		}
	}
	return r.in.Body, nil
}

// ReadBody receives the body of the request straight into the start of dst, which must have at least Len bytes. A long body can be read
// only once, and not after [Request.Reply].
func (r *Request) ReadBody(ctx context.Context, dst []byte) error {
	switch n := r.in.bodyLen; {
	case len(dst) < n:
		return shortBuffer(n, len(dst))
	case len(r.in.Body) == n:
		copy(dst, r.in.Body)
		return nil
	default:
		return asError(r.takeBody(ctx, func() error { return r.in.readBody(ctx, dst[:n]) }))
	}
}

// takeBody has read take a body that is a part.
func (r *Request) takeBody(ctx context.Context, read func() error) *Error {
	if r.bodyErr != nil {
		return r.bodyErr
	}
	r.clock.beginCopy()
	err := read()
	r.clock.endCopy()
	if err != nil {
		r.bodyErr = r.conn.failure(ctx, err)
		return r.bodyErr
	}
	r.bodyErr = errBodyGone
	return nil
}

// skipBody drops what is unread of the body. A caller that is still sending it receives nothing.
func (r *Request) skipBody() *Error {
	if r.in.unread == 0 {
		return nil
	}
	r.bodyErr = errBodyGone
	if err := r.in.skipBody(r.ctx); err != nil {
		return r.conn.failure(r.ctx, err)
	}
	return nil
}

// Reply sends the reply, or the last message of a stream, and so ends the call for the caller: an error that the handler returns
// afterwards does not reach it. When Reply returns, the memory of m is free. A reply of more than 256 KiB waits for the caller to read it.
func (r *Request) Reply(ctx context.Context, m Message) error {
	if r.stream != nil {
		return r.replyOnStream(m)
	}
	c, out := r.conn, &r.out
	if r.refused = r.checkReply(&m); r.refused != nil {
		return r.refused
	}
	f := c.layout(&m)
	if r.copiesBriefly(f, int64(len(m.Header))+int64(len(m.Body))) {
		r.clock.beginCopy()
		defer r.clock.endReply()
	}
	if f.isEager() {
		return asError(out.send(ctx, f|flagLast, &m))
	}
	if failure := out.send(ctx, f, &m); failure != nil {
		return failure
	}
	return asError(out.end(ctx, nil))
}

func (r *Request) checkReply(m *Message) *Error {
	switch {
	case r.out.ended:
		return errSendClosed
	case r.out.failed != nil:
		return r.out.failed
	case r.ctx.state.Load()&ended != 0:
		return contextError(r.ctx)
	}
	if failure := r.conn.checkLength(m); failure != nil {
		return failure
	}
	return r.skipBody()
}

func (r *Request) replyOnStream(m Message) error {
	if r.refused = r.skipBody(); r.refused != nil {
		return r.refused
	}
	if err := r.stream.Send(m); err != nil {
		r.refused = handlerError(err)
		return err
	}
	return r.stream.CloseSend()
}

// Stream returns the stream of a call that was made with [Client.Open], or else a [FailedPrecondition]. The request's body comes before
// the stream's messages, so unless that has been read, Stream first does what [Request.Body] does.
func (r *Request) Stream() (*Stream, error) {
	if r.stream == nil {
		return nil, errorf(FailedPrecondition, 0, "the method %q needs a stream, which Client.Open makes", r.Method)
	}
	if r.in.unread > 0 {
		if _, err := r.Body(r.ctx); err != nil {
			return nil, err
		}
	}
	return r.stream, nil
}

// Caller returns a client that calls the caller's handlers, over the same connection, and has that connection's pool. It stays valid
// after the handler has returned. It never connects again and has no interceptors, and closing it closes the connection.
func (r *Request) Caller() *Client { return &r.conn.client }
