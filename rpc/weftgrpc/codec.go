package weftgrpc

import (
	"bytes"
	"fmt"
	"reflect"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// A codec is one of gRPC's, adapted to buffers that are reused.
type codec interface {
	// marshal appends to buf.
	marshal(buf []byte, m any) ([]byte, error)
	// unmarshal does not keep data.
	unmarshal(data []byte, m any) error
}

// findCodec returns the codec that is registered for a content subtype, or nil.
func findCodec(subtype string) codec {
	if c := encoding.GetCodec(subtype); c != nil {
		return codecV1{c}
	}
	c := encoding.GetCodecV2(subtype)
	if c == nil {
		return nil
	}
	if t := reflect.TypeOf(c); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "google.golang.org/grpc/encoding/proto" {
		return protobuf{}
	}
	return codecV2{c}
}

// defaultCodec is protobuf, unless the program has registered its own codec under that name.
func defaultCodec() codec { return findCodec(protocodec.Name) }

// protobuf does the work of gRPC's default codec, without its copies.
type protobuf struct{}

func (protobuf) marshal(buf []byte, m any) ([]byte, error) {
	message := asProto(m)
	if message == nil {
		return nil, fmt.Errorf("proto: failed to marshal, message is %T, want proto.Message", m)
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, message)
}

func (protobuf) unmarshal(data []byte, m any) error {
	message := asProto(m)
	if message == nil {
		return fmt.Errorf("failed to unmarshal, message is %T, want proto.Message", m)
	}
	return proto.Unmarshal(data, message)
}

func asProto(m any) proto.Message {
	if message, ok := m.(proto.Message); ok {
		return message
	}
	if old, ok := m.(protoadapt.MessageV1); ok {
		return protoadapt.MessageV2Of(old)
	}
	return nil
}

// codecV1 adapts an encoding.Codec or a grpc.Codec. Those may keep the bytes that they unmarshal, so they get a copy.
type codecV1 struct {
	codec interface {
		Marshal(m any) ([]byte, error)
		Unmarshal(data []byte, m any) error
	}
}

func (c codecV1) marshal(buf []byte, m any) ([]byte, error) {
	data, err := c.codec.Marshal(m)
	return append(buf, data...), err
}

func (c codecV1) unmarshal(data []byte, m any) error { return c.codec.Unmarshal(bytes.Clone(data), m) }

// codecV2 adapts an encoding.CodecV2, which may take a reference to the buffers that it unmarshals.
type codecV2 struct{ codec encoding.CodecV2 }

func (c codecV2) marshal(buf []byte, m any) ([]byte, error) {
	data, err := c.codec.Marshal(m)
	if err != nil {
		return nil, err
	}
	defer data.Free()
	for _, piece := range data {
		buf = append(buf, piece.ReadOnlyData()...)
	}
	return buf, nil
}

func (c codecV2) unmarshal(data []byte, m any) error {
	own := mem.BufferSlice{mem.Copy(data, mem.DefaultBufferPool())}
	defer own.Free()
	return c.codec.Unmarshal(own, m)
}
