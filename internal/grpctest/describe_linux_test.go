package grpctest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// describe returns the text by which a value is compared.
func describe(v any) string {
	switch v := v.(type) {
	case error:
		return describeError(v)
	case metadata.MD:
		return describeMetadata(v)
	case *peer.Peer:
		return describePeer(v)
	case *message:
		return quote(v.GetValue())
	case proto.Message:
		return fmt.Sprintf("%T{%v}", v, v)
	case string:
		return quote(v)
	}
	return fmt.Sprintf("%+v", v)
}

func quote(s string) string {
	if len(s) > 300 {
		return fmt.Sprintf("%q... (%d bytes, CRC %08x)", s[:20], len(s), crc32.ChecksumIEEE([]byte(s)))
	}
	return fmt.Sprintf("%q", s)
}

// A transportError is an error whose text comes from the transport, and so has addresses or the terms of HTTP/2.
// Its text is not compared, but its code is.
type transportError struct{ error }

func describeError(err error) string {
	if t, ok := errors.AsType[transportError](err); ok {
		if s, ok := status.FromError(t.error); ok {
			return fmt.Sprint("status ", s.Code())
		}
		return "an error without a status"
	}
	if err == io.EOF { //nolint:errorlint // Generated code and its users compare with ==.
		return "io.EOF"
	}
	text := "error " + quote(err.Error())
	if s, ok := status.FromError(err); ok {
		text = fmt.Sprint("status ", s.Code(), " ", quote(s.Message()))
		for _, detail := range s.Details() {
			text += " " + describe(detail)
		}
	}
	for _, wrapped := range []error{context.Canceled, context.DeadlineExceeded, io.EOF} {
		if errors.Is(err, wrapped) {
			text += fmt.Sprintf(" (is %v)", wrapped)
		}
	}
	return text
}

// acceptEncoding is in every request of grpc-go's. One scenario compares it, so that a difference does not fail them all.
const acceptEncoding = "grpc-accept-encoding"

func describeMetadata(md metadata.MD) string {
	if md == nil {
		return "nil metadata"
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(md)) {
		for _, value := range md[key] {
			if key != acceptEncoding {
				pairs = append(pairs, key+"="+quote(value))
			}
		}
	}
	return "{" + strings.Join(pairs, " ") + "}"
}

// describePeer says only which addresses there are, because their form depends on the transport.
func describePeer(p *peer.Peer) string {
	if p == nil {
		return "no peer"
	}
	text := fmt.Sprintf("peer with Addr %t, LocalAddr %t", p.Addr != nil, p.LocalAddr != nil)
	if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
		text += fmt.Sprint(", TLS from ", info.State.PeerCertificates[0].Subject, " with ", info.SecurityLevel)
	}
	return text
}
