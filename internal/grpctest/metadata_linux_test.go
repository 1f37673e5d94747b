package grpctest

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

var (
	validMetadata = map[string]metadata.MD{
		"plain":        {"key": {"value"}, "a-b_c.0": {" ~ "}},
		"binary":       {"key-bin": {"\x00\xff\n", ""}},
		"repeated":     {"key": {"b", "a", "b", "c,d"}},
		"empty values": {"empty": {""}, "none": {}},
		"long":         {"key": {long(70_000)}},
		"reserved keys": {
			"content-type": {"text/plain"}, "user-agent": {"other agent"}, "te": {"x"}, "grpc-status": {"5"}, "grpc-message": {"x"},
			"grpc-timeout": {"1n"}, "grpc-encoding": {"x"}, "grpc-message-type": {"x"}, "grpc-other": {"kept"},
		},
		"pseudo-headers": {":authority": {"other"}, ":path": {"/a/b"}},
	}
	invalidMetadata = map[string]metadata.MD{
		"an empty key":        {"": {"value"}},
		"a key with a space":  {"a b": {"value"}},
		"a key in upper case": {"Key": {"value"}},
		"a control character": {"key": {"a\nb"}},
		"a value not ASCII":   {"key": {"é"}},
	}
)

func TestMetadataOfRequestsIsAsOnGRPCGo(t *testing.T) {
	table := scenarios{}
	for name, md := range validMetadata {
		table[name] = func(w *world) {
			w.ctx = metadata.NewOutgoingContext(w.ctx, md)
			w.invoke("request")
			w.call(bidiStream, "request")
		}
	}
	for name, md := range invalidMetadata {
		table[name] = func(w *world) {
			w.ctx = metadata.NewOutgoingContext(w.ctx, md)
			w.invoke("request", w.onFinish("Invoke"))
		}
	}
	delete(table, "a key in upper case") // see TestTheDocumentedDifferencesAreAsDocumented
	compare(t, table, scenarios{
		"appended pairs": func(w *world) {
			w.ctx = metadata.NewOutgoingContext(w.ctx, metadata.Pairs("key", "1"))
			w.ctx = metadata.AppendToOutgoingContext(w.ctx, "KEY", "2", "other-bin", "\xff")
			w.invoke("request")
		},
		"an invalid appended pair": func(w *world) {
			w.ctx = metadata.AppendToOutgoingContext(w.ctx, "key", "\x00")
			w.clientSees("NewStream", w.tryOpen())
		},
		"incoming metadata is not passed on": func(w *world) {
			w.ctx = metadata.NewIncomingContext(w.ctx, metadata.Pairs("key", "value"))
			w.invoke("request")
		},
		"CallAuthority": func(w *world) { w.invoke("request", grpc.CallAuthority("other.test")) },
		"a user agent": func(w *world) {
			w.clientConfig.UserAgent = "program/1.0"
			w.invoke("request")
		},
		"a call does not see an earlier one's": laterCallsHaveTheirOwnMetadata,
	})
}

func laterCallsHaveTheirOwnMetadata(w *world) {
	plain := w.ctx
	w.ctx = metadata.AppendToOutgoingContext(plain, "key", "value")
	w.invoke("first")
	w.ctx = plain
	w.invoke("second")
}

func TestHeadersAndTrailersAreAsOnGRPCGo(t *testing.T) {
	table := scenarios{}
	for name, md := range validMetadata {
		table[name] = func(w *world) {
			w.replyWithMetadata(md, nil)
			w.invoke("request")
			w.call(bidiStream, "request")
		}
	}
	for name, md := range invalidMetadata {
		table[name] = func(w *world) {
			w.stream = func(s handlerStream) error {
				w.serverSees("SetHeader", s.SetHeader(md))
				w.serverSees("SendHeader", s.SendHeader(md))
				return nil
			}
			w.open(bidiStream).finish()
		}
		table[name+" in a trailer"] = func(w *world) { // gRPC does not check these at the sender
			w.handle(func(ctx context.Context) (any, error) { return text("reply"), grpc.SetTrailer(ctx, md) })
			w.clientSees("Invoke", status.Code(w.tryInvoke()))
		}
	}
	compare(t, table, forEachKind(map[string]func(*world, caller){
		"with a reply": func(w *world, call caller) {
			w.replyWithMetadata(validMetadata["plain"], nil)
			call(w, "request")
		},
		"with an error": func(w *world, call caller) {
			w.replyWithMetadata(validMetadata["plain"], detailedError())
			call(w, "request")
		},
		"a trailer alone":  trailerAlone,
		"SendHeader twice": sendHeaderTwice,
	}), scenarios{
		"SetHeader after a reply":          setHeaderAfterReply,
		"a header before a unary reply":    func(w *world) { headerBeforeReply(w, unaryKind) },
		"a header before a stream's reply": func(w *world) { headerBeforeReply(w, bidiStream) },
		"options on a stream":              headerOptionsOnStream,
		"changed after they were set":      metadataChangedAfterSet,
		"set after the handler's return":   setAfterReturn,
	})
}

func (w *world) replyWithMetadata(md metadata.MD, err error) {
	w.handle(func(ctx context.Context) (any, error) {
		for range 2 {
			w.serverSees("SetHeader", grpc.SetHeader(ctx, md))
			w.serverSees("SetTrailer", grpc.SetTrailer(ctx, md))
		}
		return text("reply"), err
	})
}

func trailerAlone(w *world, call caller) {
	w.handle(func(ctx context.Context) (any, error) {
		w.serverSees("SetTrailer", grpc.SetTrailer(ctx, metadata.Pairs("key", "value")))
		return nil, detailedError()
	})
	call(w, "request")
}

func sendHeaderTwice(w *world, call caller) {
	w.handle(func(ctx context.Context) (any, error) {
		w.serverSees("SetHeader", grpc.SetHeader(ctx, metadata.Pairs("key", "1")))
		w.serverSees("SendHeader", grpc.SendHeader(ctx, metadata.Pairs("key", "2")))
		w.serverSees("SendHeader", grpc.SendHeader(ctx, metadata.Pairs("key", "3")))
		w.serverSees("SetHeader", grpc.SetHeader(ctx, metadata.Pairs("key", "4")))
		w.serverSees("SetHeader of nothing", grpc.SetHeader(ctx, nil))
		return text("reply"), nil
	})
	call(w, "request")
}

func setHeaderAfterReply(w *world) {
	w.stream = func(s handlerStream) error {
		err := s.send("reply")
		w.serverSees("SetHeader", s.SetHeader(metadata.Pairs("key", "1")))
		w.serverSees("SendHeader", s.SendHeader(metadata.Pairs("key", "2")))
		s.SetTrailer(metadata.Pairs("key", "3"))
		return err
	}
	w.open(bidiStream).finish()
}

func headerBeforeReply(w *world, kind grpc.StreamDesc) {
	headerSeen := newSignal()
	w.handle(func(ctx context.Context) (any, error) {
		err := grpc.SendHeader(ctx, metadata.Pairs("key", "value"))
		w.await(headerSeen)
		return text("reply"), err
	})
	s := w.open(kind)
	s.send("request")
	s.closeSend()
	s.header()
	headerSeen.raise()
	s.finish()
}

func headerOptionsOnStream(w *world) {
	w.replyWithMetadata(validMetadata["plain"], nil)
	var header, trailer metadata.MD
	w.call(serverStream, "request", grpc.Header(&header), grpc.Trailer(&trailer))
	w.clientSees("options", header, trailer)
}

func metadataChangedAfterSet(w *world) {
	w.handle(func(ctx context.Context) (any, error) {
		md := metadata.Pairs("key", "before")
		err := errors.Join(grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md))
		md["key"][0] = "after"
		md.Set("other", "after")
		return text("reply"), err
	})
	w.invoke("request")
}

// A goroutine of the handler may keep its context, and must not reach a later call through it.
func setAfterReturn(w *world) {
	contexts := make(chan context.Context, 2)
	w.handle(func(ctx context.Context) (any, error) {
		contexts <- ctx
		return text("reply"), nil
	})
	w.invoke("first")
	first := <-contexts
	w.await(first.Done())
	w.clientSees("the handler's context", first.Err())
	w.clientSees("SetHeader", grpc.SetHeader(first, metadata.Pairs("key", "late")))
	w.clientSees("SetTrailer", grpc.SetTrailer(first, metadata.Pairs("key", "late")))
	w.invoke("second")
	w.noteCall(first)
}
