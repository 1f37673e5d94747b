package weftgrpc

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// An opening is what a server derives from the envelope of a request. It is immutable. Most calls on a connection have the same
// envelope as the one before, and then share its opening.
type opening struct {
	envelope
	format
	encoded string
	values  context.Context // has those of the connection, and the incoming metadata
	refusal error           // why no handler may run
}

// maxShared bounds what a connection keeps after its calls.
const maxShared = 4 << 10

func (s *Server) open(conn *connection, encoded []byte) (*opening, error) {
	if o := conn.latest.Load(); o != nil && o.encoded == string(encoded) {
		return o, nil
	}
	o := &opening{format: format{codec: s.forcedCodec, maxSend: s.maxSend, maxRecv: s.maxRecv}}
	if err := o.parse(encoded); err != nil {
		return nil, err
	}
	if !o.has(flagRequest) || o.has(flagStatus) || o.has(flagStream) == o.has(flagMessage) {
		return nil, errMalformed
	}
	o.resolve()
	o.values = metadata.NewIncomingContext(conn.values, o.incoming())
	if len(encoded) <= maxShared {
		o.encoded = string(encoded)
		conn.latest.Store(o)
	}
	return o, nil
}

// resolve finds the codec and the compressor. An unknown subtype gets the default codec, as in grpc-go.
func (o *opening) resolve() {
	if o.codec == nil {
		o.codec = findCodec(strings.ToLower(o.subtype))
	}
	if o.codec == nil {
		o.codec = defaultCodec()
	}
	var ok bool
	if o.compressor, ok = findCompressor(o.compression); !ok {
		o.refusal = status.Errorf(codes.Unimplemented, "grpc: Decompressor is not installed for grpc-encoding %q", o.compression)
	}
}

// incoming returns the metadata that a handler sees.
func (o *opening) incoming() metadata.MD {
	md := withContentType(o.header, o.subtype)
	md[":authority"], md["user-agent"] = []string{o.authority}, []string{o.userAgent}
	delete(md, "host") // :authority takes its place
	return md
}

// A handlerContext ends as its Context does, and has further values. Those are built once for many calls.
type handlerContext struct {
	context.Context
	values context.Context
}

func (c *handlerContext) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// AfterFunc saves package context a goroutine for each context that is derived from c.
func (c *handlerContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, f)
}
