package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// streamHandler returns a handler that gives f its stream.
func streamHandler(f func(context.Context, *rpc.Stream) error) rpc.Handler {
	return func(ctx context.Context, r *rpc.Request) error {
		s, err := r.Stream()
		if err != nil {
			return err
		}
		return f(ctx, s)
	}
}

var echoStream = streamHandler(func(_ context.Context, s *rpc.Stream) error {
	for m := new(rpc.Message); ; {
		if err := s.Recv(m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.Send(*m); err != nil {
			return err
		}
	}
})

func (w *world) openStream(method string) *rpc.Stream {
	w.Helper()
	s, err := w.client.Open(w.ctx, method, rpc.Message{})
	NoError(w, err)
	return s
}

func (w *world) expectNext(s *rpc.Stream, want rpc.Message) {
	w.Helper()
	var got rpc.Message
	NoError(w, s.Recv(&got))
	expectMessage(w, got, want)
}

func (w *world) expectStreamEcho(s *rpc.Stream, m rpc.Message) {
	w.Helper()
	NoError(w, s.Send(m))
	w.expectNext(s, m)
}

func (w *world) expectEnd(s *rpc.Stream) {
	w.Helper()
	Equal(w, "the end of the stream", s.Recv(new(rpc.Message)), io.EOF)
}

func sendAll(s *rpc.Stream, messages ...rpc.Message) error {
	for _, m := range messages {
		if err := s.Send(m); err != nil {
			return err
		}
	}
	return nil
}

// sendUntilError counts the messages that it has sent.
func sendUntilError(s *rpc.Stream, size int, sent *atomic.Int64) error {
	for m := sized(size); ; sent.Add(1) {
		if err := s.Send(m); err != nil {
			return err
		}
	}
}

func TestAStreamKeepsTheOrderOfMessagesOfEveryLength(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", echoStream)
		s := w.openStream("m")
		sent := Go(func() error { return errors.Join(sendAll(s, boundaryMessages()...), s.CloseSend()) })
		for i, m := range boundaryMessages() {
			if i%2 == 0 {
				w.expectNext(s, m)
				continue
			}
			NoError(w, s.RecvFunc(func(got rpc.Message) error {
				expectMessage(w, got, m)
				return nil
			}))
		}
		NoError(w, Await(w, sent))
		w.expectEnd(s)
		w.expectEnd(s)
	})
}

func TestTheRequestOfAStreamComesBeforeItsMessages(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			s, first := Must(r.Stream()), rpc.Message{}
			return errors.Join(s.Recv(&first), s.Send(first), echo(ctx, r))
		})
		for _, request := range boundaryMessages() {
			s := Must(w.client.Open(w.ctx, "m", request))
			w.expectStreamEcho(s, patterned(8, 1, 2))
			w.expectNext(s, request)
			w.expectEnd(s)
		}
	})
}

func TestAHandlerSendsAfterItsCallerHasClosedItsDirection(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", streamHandler(func(_ context.Context, s *rpc.Stream) error {
			count := 0
			for s.Recv(new(rpc.Message)) == nil {
				count++
			}
			return s.Send(sized(count))
		}))
		s := w.openStream("m")
		NoError(w, sendAll(s, sized(0), sized(wholeBody), sized(1)))
		NoError(w, s.CloseSend())
		NoError(w, s.CloseSend())
		ErrorIs(w, s.Send(sized(1)), rpc.FailedPrecondition)
		w.expectNext(s, sized(3))
		w.expectEnd(s)
	})
}

func TestSendGivesEOFOnceTheHandlerHasReturnedAndRecvGivesItsOutcome(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", streamHandler(func(_ context.Context, s *rpc.Stream) error {
			return errors.Join(sendAll(s, sized(1), sized(piecesBody)), rpc.Aborted)
		}))
		for _, size := range bodySizes {
			s := w.openStream("m")
			Equal(w, "the error of Send", sendUntilError(s, size, new(atomic.Int64)), io.EOF)
			NoError(w, s.CloseSend())
			w.expectNext(s, sized(1))
			w.expectNext(s, sized(piecesBody))
			for range 2 {
				expectFailure(w, s.Recv(new(rpc.Message)), rpc.Aborted, false)
			}
			Equal(w, "the error of Send", s.Send(sized(1)), io.EOF)
		}
	})
}

func TestAHandlerMayReturnWithoutReadingTheRequestOfAStream(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", func(context.Context, *rpc.Request) error { return nil })
		for _, request := range boundaryMessages() {
			w.expectEnd(Must(w.client.Open(w.ctx, "m", request)))
			ErrorIs(w, Must(w.client.Open(w.ctx, "missing", request)).Recv(new(rpc.Message)), rpc.ErrUnknownMethod)
		}
	})
}

func TestClosingAStreamCancelsItsHandler(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		errs := make(chan error, 2)
		w.server.Handle("m", func(_ context.Context, r *rpc.Request) error {
			s := Must(r.Stream())
			received := Go(func() error { return s.Recv(new(rpc.Message)) })
			errs <- sendUntilError(s, r.Len, new(atomic.Int64))
			errs <- <-received
			return nil
		})
		for _, size := range bodySizes {
			s := Must(w.client.Open(w.ctx, "m", sized(size)))
			w.expectNext(s, sized(size))
			NoError(w, s.Close())
			NoError(w, s.Close())
			for _, err := range []error{s.Recv(new(rpc.Message)), s.Send(sized(1))} {
				expectFailure(w, err, rpc.Canceled, false)
				ErrorIs(w, err, net.ErrClosed)
			}
			ErrorIs(w, Await(w, errs), context.Canceled)
			ErrorIs(w, Await(w, errs), context.Canceled)
		}
	})
}

func TestAHandlerThatClosesItsStreamEndsTheCallWithSuccess(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		errs := make(chan error, 1)
		w.server.Handle("m", streamHandler(func(ctx context.Context, s *rpc.Stream) error {
			err := errors.Join(s.Send(sized(1)), s.Close())
			errs <- s.Send(sized(2))
			<-ctx.Done()
			return errors.Join(err, rpc.Aborted)
		}))
		s := w.openStream("m")
		w.expectNext(s, sized(1))
		w.expectEnd(s)
		ErrorIs(w, Await(w, errs), rpc.FailedPrecondition)
	})
}

func TestTheGoroutinesThatAHandlerLeavesOnItsStreamEnd(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		g, errs := w.handleGate("unused"), make(chan error, 2)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			s, size := Must(r.Stream()), r.Len
			go func() { errs <- s.Recv(new(rpc.Message)) }()
			go func() { errs <- sendUntilError(s, size, new(atomic.Int64)) }()
			g.entered <- ctx
			<-g.opened
			return rpc.Aborted
		})
		for _, size := range bodySizes {
			s := Must(w.client.Open(w.ctx, "m", sized(size)))
			w.expectNext(s, sized(size))
			g.opened <- struct{}{}
			for range 2 {
				Equal(w, "the goroutine has got an error", Await(w, errs) != nil, true)
			}
			var m rpc.Message
			for s.Recv(&m) == nil {
				expectMessage(w, m, sized(size))
			}
			expectFailure(w, s.Recv(&m), rpc.Aborted, false)
		}
	})
}

func TestAStreamCanEndWhileTheFunctionOfRecvFuncRuns(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		g := w.handleGate("unused")
		w.server.Handle("m", streamHandler(func(ctx context.Context, s *rpc.Stream) error {
			return errors.Join(s.Send(patterned(9, 0, wholeBody)), g.pass(ctx, nil))
		}))
		s := w.openStream("m")
		err := s.RecvFunc(func(m rpc.Message) error {
			handlers := Await(w, g.entered)
			NoError(w, s.Close())
			Await(w, handlers.Done())
			expectMessage(w, m, patterned(9, 0, wholeBody))
			return s.Send(m)
		})
		ErrorIs(w, err, net.ErrClosed)
	})
}

func TestASenderStaysWithinAWindowOfItsReader(t *testing.T) {
	const size, ahead, total = 8 << 10, 600 << 10, 2 << 20
	cleanly(t, nil, nil, func(w *world) {
		var sent atomic.Int64
		w.server.Handle("m", streamHandler(func(_ context.Context, s *rpc.Stream) error { return sendUntilError(s, size, &sent) }))
		s := w.openStream("m")
		Eventually(w, "the sender is ahead", func() bool { return sent.Load() >= 16 })
		for read := range int64(total / size) {
			expectEcho(w, w.client, 0) // which gives the sender time
			Equal(w, "the sender is within the window", (sent.Load()-read)*size <= ahead, true)
			w.expectNext(s, sized(size))
		}
		NoError(w, s.Close())
	})
}

// fillWindows opens streams that nobody reads in either direction, until both windows of the connection are used up.
func (w *world) fillWindows() (streams []*rpc.Stream) {
	const size, window = 200 << 10, 32 << 20
	if InGuest() {
		w.Skip("an emulated device takes too long for this")
	}
	w.server.Handle("fill", streamHandler(func(_ context.Context, s *rpc.Stream) error {
		return sendUntilError(s, size, new(atomic.Int64))
	}))
	for range 2 * window / size / 3 { // a window that is not kept would let them fill the budget
		s := w.openStream("fill")
		go sendUntilError(s, size, new(atomic.Int64)) //nolint:errcheck // it ends with the stream
		streams = append(streams, s)
	}
	Eventually(w, "the windows are used up", func() bool { return min(w.server.Usage().Window, w.client.Usage().Window) > window-2*size })
	return streams
}

func TestUnreadStreamsHoldUpNoOtherCall(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", echoStream)
		unread, s := w.fillWindows(), w.openStream("m")
		for _, m := range boundaryMessages() {
			NoError(w, exchange(w.ctx, w.client, m, false))
			w.expectStreamEcho(s, m)
		}
		for range 8 {
			w.expectNext(unread[0], sized(200<<10))
		}
		for _, s := range append(unread, s) {
			NoError(w, s.Close())
		}
	})
}

func TestIdleStreamsGiveBackTheWindowOfWhatWasRead(t *testing.T) {
	const size, window = 128 << 10, 32 << 20
	if InGuest() {
		t.Skip("an emulated device takes too long for this")
	}
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("m", echoStream)
		var streams []*rpc.Stream
		for atServer, atClient := false, false; !atServer || !atClient; {
			s := Must(w.client.Open(w.ctx, "m", sized(size)))
			w.expectStreamEcho(s, sized(size))
			go s.Recv(new(rpc.Message)) //nolint:errcheck // it ends with the stream
			if streams = append(streams, s); len(streams) > window/size {
				atServer = atServer || w.server.Usage().Window < window/2
				atClient = atClient || w.client.Usage().Window < window/2
			}
		}
		for _, s := range streams {
			NoError(w, s.Close())
		}
	})
}

func TestTheUnreadErrorsOfStreamsHoldUpNoOtherCall(t *testing.T) {
	if InGuest() {
		t.Skip("an emulated device takes too long for this")
	}
	cleanly(t, nil, nil, func(w *world) {
		long := fmt.Errorf("%w: %s", rpc.Aborted, strings.Repeat("x", 8<<10))
		w.server.Handle("m", func(context.Context, *rpc.Request) error { return long })
		var streams []*rpc.Stream
		for range 4000 {
			streams = append(streams, w.openStream("m"))
		}
		Eventually(w, "the errors have come", func() bool { return w.client.Usage().Unmatched >= len(streams) })
		w.expectAllEchoes()
		for _, s := range streams {
			expectFailure(w, s.Recv(new(rpc.Message)), rpc.Aborted, false)
		}
	})
}
