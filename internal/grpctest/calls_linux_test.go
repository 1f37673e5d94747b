package grpctest

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	. "github.com/weft/weft/internal/testenv"
)

// long returns n bytes of text.
func long(n int) string { return strings.Repeat("0123456789abcdefghijk", n/21+1)[:n] }

func TestCallsThatSucceedAreAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"messages of several sizes": func(w *world, call caller) {
			for _, size := range []int{0, 1, 5000, 100_000} {
				call(w, long(size))
			}
		},
		"the Peer option": func(w *world, call caller) {
			var p peer.Peer
			call(w, "request", grpc.Peer(&p))
			w.clientSees("Peer", &p)
		},
		"OnFinish": func(w *world, call caller) {
			call(w, "request", w.onFinish("first"), w.onFinish("second"))
		},
		"options that change nothing": func(w *world, call caller) {
			call(w, "request", grpc.WaitForReady(true), grpc.StaticMethod(), grpc.MaxRetryRPCBufferSize(1), grpc.EmptyCallOption{})
		},
	}), scenarios{
		"many requests":        manyRequests,
		"many replies":         manyReplies,
		"requests and replies": pingPong,
		"no request":           func(w *world) { w.open(clientStream).closeAndFinish() },
		"no reply": func(w *world) {
			w.stream = func(s handlerStream) error { _, err := s.recv(); return err }
			w.call(serverStream, "request")
		},
		"a reply that is a nil pointer": func(w *world) {
			w.handle(func(context.Context) (any, error) { return (*message)(nil), nil })
			w.invoke("request")
		},
		"a reply that replaces an older value": func(w *world) {
			reply := text("old")
			err := w.conn().Invoke(w.ctx, unaryMethod, text(""), reply)
			w.clientSees("Invoke", reply, err)
		},
		"Invoke on streaming methods": func(w *world) {
			for _, kind := range []grpc.StreamDesc{clientStream, serverStream, bidiStream} {
				w.invokeMethod(methodOf(kind), text("request"))
			}
		},
		"a unary method opened as a bidi stream": func(w *world) {
			s := w.openMethod(bidiStream, unaryMethod)
			s.send("request")
			s.closeAndFinish()
		},
		"a method without its first slash": func(w *world) { w.invokeMethod(unaryMethod[1:], text("request")) },
		"the peer in the stream's context": func(w *world) {
			s := w.open(bidiStream)
			p, _ := peer.FromContext(s.Context())
			w.clientSees("peer", p)
			s.closeAndFinish()
		},
	})
}

func (w *world) onFinish(name string) grpc.CallOption {
	return grpc.OnFinish(func(err error) { w.seen.note("OnFinish", name, err) })
}

func manyRequests(w *world) {
	s := w.open(clientStream)
	for _, request := range []string{"a", "", long(70_000), "b"} {
		s.send(request)
	}
	s.closeAndFinish()
}

func manyReplies(w *world) {
	w.stream = func(s handlerStream) error {
		_, err := s.recv()
		for _, reply := range []string{"a", "", long(70_000), "b"} {
			_ = s.send(reply)
		}
		return err
	}
	w.call(serverStream, "request")
}

// echoEach replies to each request as it arrives.
func echoEach(s handlerStream) error {
	for {
		request, err := s.recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_ = s.send(request)
	}
}

func pingPong(w *world) {
	w.stream = echoEach
	s := w.open(bidiStream)
	for _, request := range []string{"a", "", long(70_000)} {
		s.send(request)
		_ = s.recv()
	}
	s.closeAndFinish()
}

func TestBothEndsSendingBeforeReceivingIsAsOnGRPCGo(t *testing.T) {
	compare(t, scenarios{"a large message": largeMessagesCrossing, "many small messages": smallMessagesCrossing})
}

// On grpc-go the first SendMsg never waits for the receiver, however long the message is, and programs rely on that.
func largeMessagesCrossing(w *world) {
	w.stream = func(s handlerStream) error {
		_ = s.send(long(3 << 20))
		_, err := s.recvAll()
		return err
	}
	s := w.open(bidiStream)
	s.send(long(3<<20 + 1))
	s.closeAndFinish()
}

// Each end sends less than the 64 KiB that HTTP/2 always allows before it receives anything.
func smallMessagesCrossing(w *world) {
	count := Rounds(500)
	w.stream = func(s handlerStream) error {
		for i := range count {
			_ = s.send(long(i % 100))
		}
		_, err := s.recvAll()
		return err
	}
	s := w.open(bidiStream)
	for i := range count {
		s.send(long(i % 90))
	}
	s.closeAndFinish()
}
