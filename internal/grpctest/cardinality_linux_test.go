package grpctest

import (
	"testing"

	"google.golang.org/grpc"
)

func TestTheWrongNumberOfMessagesIsAsOnGRPCGo(t *testing.T) {
	compare(t, scenarios{
		"no reply to a client stream":         func(w *world) { w.replyTimes(0).call(clientStream, "request") },
		"two replies to a client stream":      twoRepliesToAClientStream,
		"no reply to Invoke":                  func(w *world) { w.replyTimes(0).invokeMethod(methodOf(bidiStream), text("request")) },
		"two replies to Invoke":               twoRepliesToInvoke,
		"no request to a unary method":        func(w *world) { sendTimes(w, unaryKind, 0) },
		"two requests to a unary method":      func(w *world) { sendTimes(w, unaryKind, 2) },
		"no request to a server stream":       func(w *world) { sendTimes(w, serverStream, 0) },
		"two requests to a server stream":     func(w *world) { sendTimes(w, serverStream, 2) },
		"a second SendMsg on a server stream": secondSendMsg,
		"SendMsg after CloseSend":             sendAfterCloseSend,
		"a server stream without CloseSend": func(w *world) {
			s := w.open(serverStream)
			s.send("request")
			s.finish()
		},
	})
}

// replyTimes has streaming methods send n replies. What SendMsg returns depends on whether the client has given up yet.
func (w *world) replyTimes(n int) *world {
	w.stream = func(s handlerStream) error {
		_, err := s.recvAll()
		for range n {
			_ = s.SendMsg(text("reply"))
		}
		return err
	}
	return w
}

func twoRepliesToInvoke(w *world) {
	w.replyTimes(2)
	w.clientSees("Invoke", w.conn().Invoke(w.ctx, methodOf(bidiStream), text("request"), new(message)))
}

func twoRepliesToAClientStream(w *world) {
	s := w.replyTimes(2).open(clientStream)
	s.closeSend()
	_ = s.recv()
}

// sendTimes opens a method as a bidi stream, so that it is the server that has to count the requests.
func sendTimes(w *world, kind grpc.StreamDesc, n int) {
	s := w.openMethod(bidiStream, methodOf(kind))
	for range n {
		_ = s.SendMsg(text("request"))
	}
	s.closeAndFinish()
}

func secondSendMsg(w *world) {
	started := w.holdAfterRequests()
	s := w.open(serverStream)
	s.send("first")
	w.await(started)
	s.send("second")
	s.finish()
}

func sendAfterCloseSend(w *world) {
	started := w.holdAfterRequests()
	s := w.open(bidiStream)
	s.closeSend()
	s.closeSend()
	w.await(started)
	s.send("late")
	s.finish()
}
