package weftgrpc

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
)

// gRPC's default limits, and that of package rpc.
const (
	defaultMaxRecv = 4 << 20
	defaultMaxSend = math.MaxInt32
	rpcMaxMessage  = 64 << 20
)

// maxMessage is the longest message that gRPC has. Programs often set a limit of math.MaxInt, and a peer must not get that allocated.
const maxMessage = min(math.MaxUint32, math.MaxInt)

// raiseMaxMessage returns a MaxMessage for package rpc that lets gRPC's limit decide. It leaves a negative one for rpc to refuse.
func raiseMaxMessage(configured, maxRecv int) int {
	if configured < 0 {
		return configured
	}
	return max(cmp.Or(configured, rpcMaxMessage), min(maxRecv, maxMessage))
}

// A format is how one end of a call turns messages into bytes and back. Its errors have grpc-go's texts, which programs match.
type format struct {
	codec            codec
	compressor       encoding.Compressor // or nil
	maxSend, maxRecv int
}

// findCompressor returns nil and true for a name that means no compression.
func findCompressor(name string) (c encoding.Compressor, ok bool) {
	if name == "" || name == encoding.Identity {
		return nil, true
	}
	c = encoding.GetCompressor(name)
	return c, c != nil
}

// encode returns a frame that has m as its body, and is not sealed yet.
func (ft *format) encode(m any) (f *frame, err error) {
	f = newFrame()
	if m != nil {
		if f.Body, err = ft.codec.marshal(f.Body, m); err != nil {
			return nil, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
		}
	}
	f.flags, f.length = flagMessage, len(f.Body)
	if ft.compressor != nil && f.length > 0 {
		if f, err = compress(ft.compressor, f); err != nil {
			return nil, status.Errorf(codes.Internal, "grpc: error while compressing: %v", err)
		}
	}
	if len(f.Body) > ft.maxSend {
		return nil, status.Errorf(codes.ResourceExhausted, "trying to send message larger than max (%d vs. %d)", len(f.Body), ft.maxSend)
	}
	return f, nil
}

// compress frees plain.
func compress(c encoding.Compressor, plain *frame) (*frame, error) {
	defer plain.free()
	f := newFrame()
	out := bytes.NewBuffer(f.Body)
	w, err := c.Compress(out)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain.Body)
	err = errors.Join(err, w.Close())
	f.Body, f.flags, f.length = out.Bytes(), flagMessage|flagCompressed, plain.length
	return f, err
}

// checkLength checks a message whose body has n bytes, and need not have been read.
func (ft *format) checkLength(e *envelope, n int) error {
	length := int64(n)
	if e.has(flagOversize) {
		length = int64(e.length)
	}
	if e.has(flagOversize) || n > ft.maxRecv {
		return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", length, ft.maxRecv)
	}
	return nil
}

// decode fills m, and returns the length of the message after decompression.
func (ft *format) decode(e *envelope, body []byte, m any) (length int, err error) {
	if err := ft.checkLength(e, len(body)); err != nil {
		return 0, err
	}
	if e.has(flagCompressed) {
		if body, err = ft.decompress(body); err != nil {
			return 0, err
		}
	}
	if err := ft.codec.unmarshal(body, m); err != nil {
		return 0, status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return len(body), nil
}

func (ft *format) decompress(body []byte) ([]byte, error) {
	if ft.compressor == nil {
		return nil, errMalformed
	}
	r, err := ft.compressor.Decompress(bytes.NewReader(body))
	if err != nil {
		return nil, status.Errorf(codes.Internal, "grpc: failed to decompress the message: %v", err)
	}
	if closer, ok := r.(io.Closer); ok {
		defer closer.Close() //nolint:errcheck // reading has reported what matters
	}
	plain, err := io.ReadAll(io.LimitReader(r, min(int64(ft.maxRecv), math.MaxInt64-1)+1))
	switch {
	case err != nil:
		return nil, status.Errorf(codes.Internal, "grpc: failed to read decompressed data: %v", err)
	case len(plain) > ft.maxRecv:
		return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message after decompression larger than max %d", ft.maxRecv)
	}
	return plain, nil
}
