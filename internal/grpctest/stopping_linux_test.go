package grpctest

import (
	"context"
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestStoppingIsAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){"GracefulStop during a call": gracefulStopDuringCall}), scenarios{
		"GracefulStop lets a stream go on":                 gracefulStopDuringStream,
		"GracefulStop keeps replies that are not read yet": gracefulStopBeforeReading,
		"Stop during Invoke":                               stopDuringInvoke,
		"Stop during a stream":                             stopDuringStream,
		"Stop during GracefulStop":                         stopDuringGracefulStop,
		"Stop with a handler that goes on":                 stopWithBusyHandler,
		"Close during a call":                              closeDuringCall,
		"a closed client": func(w *world) {
			w.invoke("request")
			w.clientSees("Close", w.client.Close())
			w.clientSees("Invoke", w.tryInvoke())
			w.clientSees("NewStream", w.tryOpen())
		},
		"a server that is not there": func(w *world) {
			w.conn()
			w.stop()
			w.clientSees("Invoke", transportError{w.tryInvoke()})
			w.clientSees("NewStream", transportError{w.tryOpen()})
		},
		"WaitForReady on a server that is not there": func(w *world) {
			w.conn()
			w.stop()
			w.timeout(20 * time.Millisecond)
			w.clientSees("Invoke", transportError{w.tryInvoke(grpc.WaitForReady(true))})
		},
	})
}

func (w *world) stop() { w.server.Stop() }

// beginGracefulStop returns once the server refuses new calls. The result is raised when GracefulStop has returned.
func (w *world) beginGracefulStop() (stopped signal) {
	stopped = newSignal()
	go func() {
		defer stopped.raise()
		w.server.GracefulStop()
		w.serverSees("GracefulStop has returned")
	}()
	for status.Code(w.conn().Invoke(w.ctx, "/unknown/Method", text(""), new(message))) == codes.Unimplemented {
		runtime.Gosched()
	}
	w.seen.note("another caller", "Invoke", transportError{w.tryInvoke()})
	return stopped
}

func gracefulStopDuringCall(w *world, call caller) {
	var stopped signal
	begun := newSignal()
	w.handle(func(ctx context.Context) (any, error) {
		stopped = w.beginGracefulStop()
		begun.raise()
		w.serverSees("context", ctx.Err())
		return text("reply"), nil
	})
	call(w, "request")
	w.await(begun)
	w.await(stopped)
}

func gracefulStopDuringStream(w *world) {
	w.stream = echoEach
	s := w.open(bidiStream)
	s.send("before")
	_ = s.recv()
	stopped := w.beginGracefulStop()
	s.send("during")
	_ = s.recv()
	s.closeAndFinish()
	w.await(stopped)
}

// The replies fit in the window of HTTP/2, so the server can deliver them all and stop while the client reads none.
func gracefulStopBeforeReading(w *world) {
	sent := newSignal()
	w.stream = func(s handlerStream) error {
		defer sent.raise()
		for _, size := range []int{1, 40_000, 2} {
			_ = s.send(long(size))
		}
		return detailedError()
	}
	s := w.open(bidiStream)
	w.await(sent)
	stopped := newSignal()
	w.when(sent, func() {
		w.server.GracefulStop()
		stopped.raise()
	})
	w.await(stopped)
	s.finish()
}

// holdUntilReleased has every method wait for the end of its context, and then for release. So the client learns of
// the end from the connection, and never from the handler.
func (w *world) holdUntilReleased() (started, release signal) {
	started, release = newSignal(), newSignal()
	done := newSignal()
	w.handle(func(ctx context.Context) (any, error) {
		defer done.raise()
		started.raise()
		w.await(ctx.Done())
		w.serverSees("context", ctx.Err())
		w.await(release)
		return nil, ctx.Err()
	})
	w.afterwards = func() { w.await(done) }
	return started, release
}

func stopDuringInvoke(w *world) {
	started, release := w.holdUntilReleased()
	defer release.raise()
	w.conn()
	w.when(started, w.stop)
	w.clientSees("Invoke", transportError{w.tryInvoke()})
}

func stopDuringStream(w *world) {
	started, release := w.holdUntilReleased()
	defer release.raise()
	s := w.open(bidiStream)
	s.closeSend()
	w.when(started, w.stop)
	w.clientSees("RecvMsg", transportError{s.RecvMsg(new(message))})
	w.clientSees("RecvMsg", transportError{s.RecvMsg(new(message))})
	s.closeSend()
	s.header()
	w.clientSees("Trailer", s.Trailer())
}

// Programs call Stop when GracefulStop has taken too long.
func stopDuringGracefulStop(w *world) {
	started := w.holdAfterRequests()
	w.open(bidiStream).closeSend()
	w.await(started)
	stopped := w.beginGracefulStop()
	w.stop()
	w.await(stopped)
}

func stopWithBusyHandler(w *world) {
	started, release := w.holdUntilReleased()
	defer release.raise()
	w.open(bidiStream).closeSend()
	w.await(started)
	w.stop()
	w.clientSees("Stop has returned")
}

func closeDuringCall(w *world) {
	started, release := w.holdUntilReleased()
	defer release.raise()
	s := w.open(bidiStream)
	s.closeSend()
	w.await(started)
	w.clientSees("Close", w.client.Close())
	// grpc-go gives either code, depending on which of its goroutines is first.
	code := status.Code(s.RecvMsg(new(message)))
	w.clientSees("RecvMsg is Canceled or Unavailable", code == codes.Canceled || code == codes.Unavailable)
}
