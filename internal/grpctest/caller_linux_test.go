package grpctest

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// invoke makes a unary call, and records its reply, error, header and trailer.
func (w *world) invoke(request string, opts ...grpc.CallOption) {
	w.invokeMethod(unaryMethod, text(request), opts...)
}

func (w *world) invokeMethod(method string, request any, opts ...grpc.CallOption) {
	var header, trailer metadata.MD
	reply := new(message)
	err := w.conn().Invoke(w.ctx, method, request, reply, append(opts, grpc.Header(&header), grpc.Trailer(&trailer))...)
	w.clientSees("Invoke", reply, err)
	w.clientSees("header", header)
	w.clientSees("trailer", trailer)
}

// tryInvoke makes a unary call, and records nothing.
func (w *world) tryInvoke(opts ...grpc.CallOption) error {
	return w.conn().Invoke(w.ctx, unaryMethod, text("request"), new(message), opts...)
}

// A callerStream records the results of what a client does with its stream.
type callerStream struct {
	grpc.ClientStream
	w *world
}

// open starts a call that is expected to start.
func (w *world) open(kind grpc.StreamDesc, opts ...grpc.CallOption) callerStream {
	return w.openMethod(kind, methodOf(kind), opts...)
}

func (w *world) openMethod(kind grpc.StreamDesc, method string, opts ...grpc.CallOption) callerStream {
	s, err := w.conn().NewStream(w.ctx, &kind, method, opts...)
	if err != nil {
		w.t.Fatalf("NewStream on %T: %v", w.stack, err)
	}
	return callerStream{s, w}
}

// tryOpen starts a call that is expected not to start, and records nothing.
func (w *world) tryOpen(opts ...grpc.CallOption) error {
	_, err := w.conn().NewStream(w.ctx, &bidiStream, methodOf(bidiStream), opts...)
	return err
}

// call makes a whole call with one request through NewStream.
func (w *world) call(kind grpc.StreamDesc, request string, opts ...grpc.CallOption) {
	s := w.open(kind, opts...)
	_ = s.SendMsg(text(request)) // the result depends on whether the handler has returned yet
	s.closeAndFinish()
}

func (s callerStream) send(value string) { s.w.clientSees("SendMsg", s.SendMsg(text(value))) }
func (s callerStream) closeSend()        { s.w.clientSees("CloseSend", s.CloseSend()) }

func (s callerStream) recv() error {
	m := new(message)
	err := s.RecvMsg(m)
	s.w.clientSees("RecvMsg", m, err)
	return err
}

func (s callerStream) header() {
	md, err := s.Header()
	s.w.clientSees("Header", md, err)
}

// finish receives until the call has ended, and records its header and trailer.
func (s callerStream) finish() {
	for err := error(nil); err == nil; {
		err = s.recv()
	}
	s.header()
	s.w.clientSees("Trailer", s.Trailer())
}

func (s callerStream) closeAndFinish() {
	s.closeSend()
	s.finish()
}

// useAfterEnd calls every method of a stream whose call has ended.
func (s callerStream) useAfterEnd() {
	s.send("late")
	s.closeSend()
	s.send("later")
	_ = s.recv()
	s.header()
	s.w.clientSees("Trailer", s.Trailer())
	s.w.clientSees("the stream's context", s.Context().Err())
}

// A caller makes a whole call of one kind.
type caller func(w *world, request string, opts ...grpc.CallOption)

func callerOf(kind grpc.StreamDesc) caller {
	return func(w *world, request string, opts ...grpc.CallOption) { w.call(kind, request, opts...) }
}

var callers = map[string]caller{
	"Invoke":        (*world).invoke,
	"unary stream":  callerOf(unaryKind),
	"client stream": callerOf(clientStream),
	"server stream": callerOf(serverStream),
	"bidi stream":   callerOf(bidiStream),
}

// forEachKind returns each scenario once for every kind of call.
func forEachKind(table map[string]func(*world, caller)) scenarios {
	all := scenarios{}
	for name, s := range table {
		for kind, call := range callers {
			all[name+"/"+kind] = func(w *world) { s(w, call) }
		}
	}
	return all
}

// handle gives every kind of method the same handler, which runs once the requests have arrived.
func (w *world) handle(h func(context.Context) (reply any, err error)) {
	w.unary = func(ctx context.Context, _ *message) (any, error) { return h(ctx) }
	w.stream = func(s handlerStream) error {
		if _, err := s.recvAll(); err != nil {
			return err
		}
		reply, err := h(s.Context())
		if err != nil {
			return err
		}
		err = s.SendMsg(reply)
		w.serverSees("SendMsg", err)
		return err
	}
}

// failWith has every method fail.
func (w *world) failWith(err error) {
	w.handle(func(context.Context) (any, error) { return nil, err })
}
