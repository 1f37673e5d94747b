package grpctest

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// holdAfterRequests has every method wait for the end of its context. The result is raised when one begins to wait.
func (w *world) holdAfterRequests() (started signal) {
	started = newSignal()
	w.handle(func(ctx context.Context) (any, error) {
		started.raise()
		w.await(ctx.Done())
		w.serverSees("context", ctx.Err())
		return nil, ctx.Err()
	})
	return started
}

// when does something on another goroutine once a signal is raised.
func (w *world) when(s signal, do func()) {
	done := newSignal()
	go func() {
		defer done.raise()
		w.await(s)
		do()
	}()
	w.t.Cleanup(func() { <-done })
}

func TestCancellingIsAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"while the handler runs": func(w *world, call caller) {
			w.when(w.holdAfterRequests(), w.cancellable())
			call(w, "request")
		},
	}), scenarios{
		"before the call": func(w *world) {
			w.invoke("connects")
			w.cancellable()()
			w.invoke("request", w.onFinish("Invoke"))
			w.clientSees("NewStream", w.tryOpen(w.onFinish("NewStream")))
		},
		"with a cause": func(w *world) {
			ctx, cancel := context.WithCancelCause(w.ctx)
			w.ctx = ctx
			w.when(w.holdAfterRequests(), func() { cancel(errors.New("the cause")) })
			w.invoke("request", w.onFinish("Invoke"))
		},
		"while the handler receives":  cancelDuringRecv,
		"while the handler sends":     cancelDuringSend,
		"while the client sends":      cancelDuringClientSend,
		"a stream that nobody reads":  cancelUnreadStream,
		"after the call has finished": cancelAfterFinish,
	})
}

func cancelDuringRecv(w *world) {
	cancel, done := w.cancellable(), newSignal()
	w.stream = func(s handlerStream) error {
		defer done.raise()
		_ = s.send("reply")
		_, err := s.recv()
		w.await(s.Context().Done())
		_, _ = s.recv()
		w.serverSees("SendMsg", transportError{s.SendMsg(text("late"))})
		w.serverSees("SetHeader", transportError{s.SetHeader(metadata.Pairs("key", "late"))})
		return err
	}
	s := w.open(bidiStream)
	_ = s.recv()
	cancel()
	w.await(done)
	s.finish()
	s.useAfterEnd()
}

func cancelDuringSend(w *world) {
	cancel, done := w.cancellable(), newSignal()
	w.stream = func(s handlerStream) (err error) {
		defer done.raise()
		for err == nil {
			err = s.SendMsg(text(long(50_000)))
		}
		w.serverSees("SendMsg has failed with a status", status.Code(err) != codes.Unknown) // grpc-go has two codes for this
		return err
	}
	_ = w.open(bidiStream).recv()
	cancel()
	w.await(done)
}

// The handler receives nothing, so SendMsg is waiting for it, or soon would be, when the call is cancelled.
func cancelDuringClientSend(w *world) {
	started, sent := newSignal(), newSignal()
	w.stream = func(s handlerStream) error {
		started.raise()
		w.await(s.Context().Done())
		return s.Context().Err()
	}
	w.when(sent, w.cancellable())
	s := w.open(bidiStream)
	w.await(started)
	err := s.SendMsg(text(long(200_000)))
	sent.raise()
	for err == nil {
		err = s.SendMsg(text(long(200_000)))
	}
	w.clientSees("SendMsg", err)
	s.finish()
}

func cancelUnreadStream(w *world) {
	cancel, started, finished := w.cancellable(), w.holdAfterRequests(), newSignal()
	w.open(bidiStream, w.onFinish("stream"), grpc.OnFinish(func(error) { finished.raise() })).closeSend()
	w.await(started)
	cancel()
	w.await(finished)
}

func cancelAfterFinish(w *world) {
	cancel := w.cancellable()
	s := w.open(bidiStream, w.onFinish("stream"))
	s.closeAndFinish()
	cancel()
	s.send("late")
	s.header()
}
