package grpctest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func init() {
	encoding.RegisterCodec(plainCodec{"plain"})
	encoding.RegisterCodecV2(splitCodec{})
}

// A plainCodec encodes a message as its text, which is not valid as protobuf.
type plainCodec struct{ name string }

func (c plainCodec) Name() string { return c.name }

func (plainCodec) Marshal(v any) ([]byte, error) {
	if m, ok := v.(*message); ok {
		return []byte(m.GetValue()), nil
	}
	return nil, fmt.Errorf("cannot marshal %T", v)
}

func (plainCodec) Unmarshal(data []byte, v any) error {
	if string(data) == "unreadable" {
		return errors.New("cannot unmarshal this")
	}
	v.(*message).Value = string(data)
	return nil
}

// A splitCodec is a plainCodec with the newer interface, which puts each message in two buffers.
type splitCodec struct{}

func (splitCodec) Name() string { return "split" }

func (splitCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := plainCodec{}.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data[:len(data)/2]), mem.SliceBuffer(data[len(data)/2:])}, err
}

func (splitCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return plainCodec{}.Unmarshal(data.Materialize(), v)
}

func TestCodecsAreAsOnGRPCGo(t *testing.T) {
	table := scenarios{}
	for name, opts := range map[string][]grpc.CallOption{
		"the subtype proto":         {grpc.CallContentSubtype("proto")},
		"a registered subtype":      {grpc.CallContentSubtype("PLAIN")},
		"a subtype with CodecV2":    {grpc.CallContentSubtype("split")},
		"ForceCodec":                {grpc.ForceCodec(plainCodec{"Plain"})},
		"ForceCodecV2":              {grpc.ForceCodecV2(splitCodec{})},
		"ForceCodec with a subtype": {grpc.ForceCodec(plainCodec{"other"}), grpc.CallContentSubtype("split")},
		"a codec the server lacks":  {grpc.ForceCodec(plainCodec{"other"})},
	} {
		table[name] = func(w *world) {
			w.invoke("request", opts...)
			w.call(bidiStream, long(5000), opts...)
		}
	}
	compare(t, table, scenarios{
		"an unknown subtype": func(w *world) {
			w.invoke("request", grpc.CallContentSubtype("other"))
			w.clientSees("NewStream", w.tryOpen(grpc.CallContentSubtype("other")))
		},
		"the server forces a codec": func(w *world) {
			w.serverConfig.ForceCodec = splitCodec{}
			w.invoke("request", grpc.ForceCodec(plainCodec{"other"}))
		},
	})
}

func TestMarshallingErrorsAreAsOnGRPCGo(t *testing.T) {
	plain := grpc.CallContentSubtype("plain")
	compare(t, forEachKind(map[string]func(*world, caller){
		"the server cannot unmarshal": func(w *world, call caller) { call(w, "unreadable", plain) },
		"the server cannot marshal": func(w *world, call caller) {
			w.handle(func(context.Context) (any, error) { return 42, nil })
			call(w, "request")
		},
	}), scenarios{
		"the client cannot marshal": func(w *world) {
			w.invokeMethod(unaryMethod, 42)
			w.invokeMethod(unaryMethod, text("\xff"))
		},
		"the client cannot marshal on a stream": func(w *world) {
			w.stream = echoEach
			s := w.open(bidiStream)
			s.send("request")
			_ = s.recv()
			w.clientSees("SendMsg", s.SendMsg(42))
			s.finish()
		},
		"the client cannot unmarshal": func(w *world) {
			w.handle(func(context.Context) (any, error) { return wrapperspb.Bytes([]byte("\xff")), nil })
			w.clientSees("Invoke", w.tryInvoke())
			s := w.open(bidiStream)
			s.closeSend()
			_ = s.recv()
		},
		"a nil request": func(w *world) { w.invokeMethod(unaryMethod, nil) },
		"a nil reply": func(w *world) {
			w.handle(func(context.Context) (any, error) { return nil, nil })
			w.invoke("request")
		},
	})
}
