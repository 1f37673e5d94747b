package weftgrpc_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// manyMessages is more than package rpc sends ahead of its reader. If they are empty, grpc-go sends them all.
const manyMessages = 3000

func repeat(n int, step func() error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = step()
	}
	return err
}

func sendReplies(stream duplexStream, n, size int) error {
	return repeat(n, func() error { return stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(size)}) })
}

func TestAcknowledgementsCanBeReadAtTheEnd(t *testing.T) {
	s := setup{service: service{duplex: func(stream duplexStream) error {
		return errors.Join(sendReplies(stream, manyMessages, 1000), repeat(manyMessages, func() error { return failure(stream.Recv()) }))
	}}}
	onBothTransports(t, s, func(t *testing.T, w *world) {
		stream := Must(w.FullDuplexCall(w.ctx))
		NoError(t, repeat(manyMessages, func() error {
			return errors.Join(failure(stream.Recv()), stream.Send(&pb.StreamingOutputCallRequest{}))
		}))
		ErrorIs(t, failure(stream.Recv()), io.EOF)
	})
}

func TestAClientCanFinishSendingBeforeItReadsTheStatus(t *testing.T) {
	for name, c := range map[string]struct {
		replies int
		text    string
	}{"many replies": {manyMessages, "enough"}, "a long status": {0, strings.Repeat("enough", 5000)}} {
		t.Run(name, func(t *testing.T) {
			w := setup{service: service{duplex: func(stream duplexStream) error {
				_ = sendReplies(stream, c.replies, 0) // the client counts them
				return status.Error(codes.Aborted, c.text)
			}}}.start(t)
			stream := Must(w.FullDuplexCall(w.ctx))
			_ = repeat(40, func() error { return stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(100_000)}) }) // nil or io.EOF
			NoError(t, repeat(c.replies, func() error { return failure(stream.Recv()) }))
			hasStatus(t, failure(stream.Recv()), codes.Aborted, c.text)
		})
	}
}

func TestAClientCanReadAfterGracefulStop(t *testing.T) {
	s := setup{service: service{duplex: func(stream duplexStream) error { return sendReplies(stream, 100, 100) }}}
	onBothTransports(t, s, func(t *testing.T, w *world) {
		stream := Must(w.FullDuplexCall(w.ctx))
		Must(stream.Header())
		w.server.GracefulStop()
		NoError(t, repeat(100, func() error { return failure(stream.Recv()) }))
		ErrorIs(t, failure(stream.Recv()), io.EOF)
	})
}

func TestStopFailsStreamsWithUnavailable(t *testing.T) {
	for range 10 {
		w := setup{addr: shm}.start(t)
		streams := make([]pb.TestService_FullDuplexCallClient, 50)
		for i := range streams {
			streams[i] = Must(w.FullDuplexCall(w.ctx))
			NoError(t, errors.Join(streams[i].Send(&pb.StreamingOutputCallRequest{}), failure(streams[i].Recv())))
		}
		w.server.Stop()
		for _, stream := range streams {
			hasStatus(t, failure(stream.Recv()), codes.Unavailable)
		}
	}
}

// addChildren delays the end of other contexts that are derived from ctx, since package context cancels them one by one.
func addChildren(ctx context.Context, t *testing.T) {
	for range 5000 {
		_, cancel := context.WithCancel(ctx)
		t.Cleanup(cancel)
	}
}

func TestAHandlerGetsNoEOFAfterALostMessage(t *testing.T) {
	outcomes := make(chan error, 1)
	w := setup{service: service{duplex: func(stream duplexStream) error {
		outcomes <- errors.Join(stream.SendHeader(nil), failure(stream.Recv()))
		return nil
	}}}.start(t)
	t.Run("the call is cancelled", func(t *testing.T) {
		for range 10 {
			ctx, cancel := context.WithCancel(w.ctx)
			stream := Must(w.FullDuplexCall(ctx))
			Must(stream.Header())
			addChildren(stream.Context(), t)
			go cancel()
			Await(t, stream.Context().Done())
			ErrorIs(t, stream.Send(&pb.StreamingOutputCallRequest{}), io.EOF)
			NoError(t, stream.CloseSend())
			hasStatus(t, Await(t, outcomes), codes.Canceled)
		}
	})
	t.Run("OnFinish closes the stream", func(t *testing.T) {
		var stream grpc.ClientStream
		stream = Must(w.FullDuplexCall(w.ctx, grpc.MaxCallSendMsgSize(1), grpc.OnFinish(func(error) { _ = stream.CloseSend() })))
		Must(stream.Header())
		hasStatus(t, stream.SendMsg(request(10)), codes.ResourceExhausted)
		hasStatus(t, Await(t, outcomes), codes.Canceled)
	})
}

// A lateContext ends the contexts that are derived from it a moment after its own end.
type lateContext struct{ context.Context }

func (c lateContext) AfterFunc(f func()) func() bool {
	return context.AfterFunc(c.Context, func() { time.AfterFunc(10*time.Millisecond, f) })
}

func TestAStreamsContextKeepsItsDeadlineError(t *testing.T) {
	outcomes := make(chan error, 1)
	s := setup{service: service{duplex: func(stream duplexStream) error {
		_, err := stream.Recv()
		select {
		case outcomes <- stream.Context().Err():
		default:
		}
		return err
	}}}
	s.server.RPC.Interceptors = []func(rpc.Handler) rpc.Handler{func(next rpc.Handler) rpc.Handler {
		return func(ctx context.Context, r *rpc.Request) error { return next(lateContext{ctx}, r) }
	}}
	w := s.start(t)
	Must(w.UnaryCall(w.ctx, request(0)))
	for { // on a slow machine the deadline can pass before the handler starts
		ctx, cancel := context.WithTimeout(w.ctx, 30*time.Millisecond)
		if stream, err := w.FullDuplexCall(ctx); err == nil {
			hasStatus(t, failure(stream.Recv()), codes.DeadlineExceeded)
		}
		<-ctx.Done()
		cancel()
		select {
		case err := <-outcomes:
			ErrorIs(t, err, context.DeadlineExceeded)
			return
		default:
			NoError(t, w.ctx.Err())
		}
	}
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second collection empties the pools
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestShortUnreadMessagesDoNotKeepLongBuffers(t *testing.T) {
	const rounds, size = 64, 1 << 20
	streams := make(chan duplexStream, 1)
	w := setup{service: service{duplex: func(stream duplexStream) error {
		streams <- stream
		<-stream.Context().Done()
		return nil
	}}}.start(t)
	Must(w.FullDuplexCall(w.ctx))
	unread := Await(t, streams)
	NoError(t, sendReplies(unread, manyMessages, 0))
	before := liveHeap()
	for range rounds {
		Must(w.UnaryCall(w.ctx, request(size)))
		NoError(t, sendReplies(unread, 4, 0))
	}
	if grown := liveHeap() - before; grown > rounds*size/4 {
		t.Errorf("the heap has grown by %d bytes", grown)
	}
}
