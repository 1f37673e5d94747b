package weftgrpc

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/weft/weft/rpc"
)

// A clientStream is a grpc.ClientStream. It has no goroutine that receives: Header and RecvMsg do that.
type clientStream struct {
	clientCall
	desc   *grpc.StreamDesc
	stream *rpc.Stream
	cancel context.CancelFunc // nil until the stream is being opened

	out        outbox
	sendClosed atomic.Bool

	first    sync.Once
	firstErr error // the outcome, if that has come in place of a header
	replied  bool  // a message has come

	mu      sync.Mutex // also guards the header and the trailer
	outcome error      // io.EOF or a status, once the call has finished
}

// newStream is the innermost grpc.Streamer.
func (c *Client) newStream(
	ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: clientCall{client: c, ctx: ctx, method: method, given: options}, desc: desc}
	err := s.start(desc)
	if err == nil {
		err = s.open()
	}
	if err != nil {
		return nil, s.finish(err)
	}
	stop := context.AfterFunc(c.ctx, func() { _ = s.finish(errClientClosed) })
	context.AfterFunc(s.ctx, func() {
		stop()
		_ = s.finish(asStatus(s.ctx.Err()))
	})
	return s, nil
}

func (s *clientStream) open() (err error) {
	s.ctx, s.cancel = context.WithCancel(peer.NewContext(s.ctx, s.conn.peer))
	s.request.flags |= flagStream
	f := newFrame().seal(s.request)
	defer f.free()
	for {
		if s.stream, err = s.inner.Open(s.ctx, s.method, f.Message); !s.shouldRetry(err) {
			s.out.init(s.stream)
			return clientError(s.ctx, err)
		}
	}
}

// finish ends the call with io.EOF or a status, unless it has ended. It returns the outcome that counts.
func (s *clientStream) finish(outcome error) error {
	s.mu.Lock()
	if s.outcome != nil {
		defer s.mu.Unlock()
		return s.outcome
	}
	s.outcome = outcome
	err := outcome
	if isEOF(err) {
		err = nil
	}
	s.end(err)
	s.mu.Unlock()
	s.notify(err)
	if s.cancel != nil {
		s.cancel()
	}
	return outcome
}

// isEOF does not unwrap, since a status that wraps io.EOF is not the end of a stream.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// finished returns nil while the call goes on.
func (s *clientStream) finished() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outcome
}

func (s *clientStream) Context() context.Context { return s.ctx }

// Header leaves it to RecvMsg to report an error, as grpc-go does.
func (s *clientStream) Header() (metadata.MD, error) {
	if err := s.awaitHeader(); err != nil {
		_ = s.finish(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.copyHeader(), nil
}

func (s *clientStream) Trailer() metadata.MD {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trailer.Copy()
}

func (s *clientStream) SendMsg(m any) error {
	if s.sendClosed.Load() {
		_ = s.finish(errSendClosed)
		return errSendClosed
	}
	f, err := s.options.encode(m)
	if err != nil {
		_ = s.finish(err)
		return err
	}
	length, compressed := f.length, len(f.Body)
	sent := s.ctx.Err() == nil && s.out.sendMessage(f) == nil
	if sent {
		s.client.observers.sent(s.ctx, true, m, length, compressed)
	}
	switch {
	case !s.desc.ClientStreams: // generated code would drop the stream after an error, and with it the status
		return s.CloseSend()
	case !sent: // RecvMsg tells why
		return io.EOF
	}
	return nil
}

// CloseSend sends nothing after the end of the call. Package rpc learns of that end a moment later, and SendMsg may have dropped a message
// by then, so the handler would get io.EOF after an incomplete stream.
func (s *clientStream) CloseSend() error {
	s.sendClosed.Store(true)
	if s.ctx.Err() == nil && s.finished() == nil {
		s.out.close(nil)
	}
	return nil
}

func (s *clientStream) RecvMsg(m any) error {
	err := s.next(m)
	switch {
	case s.desc.ServerStreams && err == nil:
		return nil
	case isEOF(err) && !s.desc.ServerStreams && !s.replied:
		_ = s.finish(errNoReply)
		return errNoReply
	case err != nil:
		return s.finish(err)
	}
	s.replied = true
	if err = s.next(m); err == nil {
		err = errManyReplies
	}
	if err = s.finish(err); isEOF(err) {
		return nil
	}
	return err
}

// awaitHeader receives the server's first frame, once.
func (s *clientStream) awaitHeader() error {
	s.first.Do(func() {
		s.firstErr = s.receive(func(e *envelope, frame rpc.Message) error {
			if e.flags != flagHeader {
				return errMalformed
			}
			s.whileOpen(func() { s.onHeader(e, len(frame.Header)) })
			return nil
		})
	})
	return s.firstErr
}

// next receives a message into m, or returns the outcome.
func (s *clientStream) next(m any) error {
	if err := s.finished(); err != nil {
		return err
	}
	if err := s.awaitHeader(); err != nil {
		return err
	}
	return s.receive(func(e *envelope, frame rpc.Message) error {
		if !e.isMessage() {
			return errMalformed
		}
		return s.onMessage(e, frame.Body, m)
	})
}

// receive passes the next frame to use. If that frame is the status, it returns the outcome instead.
func (s *clientStream) receive(use func(*envelope, rpc.Message) error) error {
	if err := s.ctx.Err(); err != nil {
		return asStatus(err)
	}
	var e envelope
	err := s.stream.RecvFunc(func(frame rpc.Message) error {
		if err := e.parse(frame.Header); err != nil {
			return err
		}
		s.out.onFrame(&e)
		if e.flags != flagStatus {
			return use(&e, frame)
		}
		s.whileOpen(func() { s.onTrailer(&e, len(frame.Header)) })
		return e.status()
	})
	switch {
	case err == nil && e.flags == flagStatus:
		return io.EOF
	case isEOF(err): // there was no status
		return errMalformed
	}
	return clientError(s.ctx, err)
}

// whileOpen runs f under the lock, unless the call has finished.
func (s *clientStream) whileOpen(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outcome == nil {
		f()
	}
}
