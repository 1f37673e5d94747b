package grpctest

import (
	"testing"

	"google.golang.org/grpc"
)

func TestAStreamAfterItsEndIsAsOnGRPCGo(t *testing.T) {
	table := scenarios{}
	for _, kind := range []grpc.StreamDesc{unaryKind, clientStream, serverStream, bidiStream} {
		for name, err := range map[string]error{"success": nil, "an error": detailedError()} {
			table[name+"/"+kind.StreamName] = func(w *world) {
				w.replyWithMetadata(validMetadata["plain"], err)
				s := w.open(kind)
				s.send("request")
				s.closeAndFinish()
				s.useAfterEnd()
			}
		}
	}
	for name, err := range map[string]error{"success": nil, "an error": detailedError()} {
		table[name+" before CloseSend"] = func(w *world) {
			w.stream = func(handlerStream) error { return err }
			s := w.open(bidiStream)
			s.header()
			s.finish()
			s.useAfterEnd()
		}
		table[name+" while the client only sends"] = func(w *world) { sendUntilTheEnd(w, err) }
	}
	compare(t, table, scenarios{"RecvMsg in the handler after io.EOF": recvAfterEOF, "the handler's stream after its return": useHandlerStreamLate})
}

func sendUntilTheEnd(w *world, result error) {
	w.stream = func(s handlerStream) error {
		_ = s.send("reply")
		return result
	}
	s := w.open(clientStream)
	var err error
	for err == nil {
		err = s.SendMsg(text(long(1000)))
	}
	w.clientSees("SendMsg", err)
	s.closeAndFinish()
}

func recvAfterEOF(w *world) {
	w.stream = func(s handlerStream) error {
		for range 3 {
			_, _ = s.recv()
		}
		return s.send("reply")
	}
	w.call(bidiStream, "request")
	w.call(serverStream, "request")
}

// A goroutine that the handler has started may still use the stream.
func useHandlerStreamLate(w *world) {
	streams := make(chan handlerStream, 1)
	w.stream = func(s handlerStream) error {
		streams <- s
		return nil
	}
	w.open(bidiStream).finish()
	late := <-streams
	w.await(late.Context().Done())
	w.serverSees("SendMsg fails", late.SendMsg(text("late")) != nil)
	w.serverSees("RecvMsg fails", late.RecvMsg(new(message)) != nil)
}
