package weftgrpc

import (
	"cmp"
	"encoding/binary"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// An envelope is the Header of every rpc.Message. The Body is one gRPC message, or empty. The peer is not trusted.
//
//	version, 1 byte | flags, 1 byte | the fields of each flag that is set, in the order of the struct
//
// A number is a uvarint, and a string is its length and its bytes. Metadata is pairs of strings, and ends with an empty key.
//
//	          client                                server
//	unary     Request|Header|Message           ──▶
//	                                           ◀──  [Header] [Message] Status, or Stream if the method needs a stream
//	stream    Request|Header|Stream            ──▶
//	          Message, any number of times     ──▶
//	                                           ◀──  Header, and then Message any number of times; or neither
//	                                           ◀──  Status
type envelope struct {
	flags flags

	authority, userAgent, subtype, compression string // flagRequest. Replies use the same codec and compressor

	header metadata.MD // flagHeader

	code    codes.Code // flagStatus
	text    string
	trailer metadata.MD

	received uint64 // flagReceived: how many frames of the stream the sender has received
	length   uint64 // flagOversize
}

const version = 1

type flags uint8

const (
	flagRequest flags = 1 << iota
	flagStream
	flagHeader
	flagMessage
	flagCompressed
	flagStatus
	// flagOversize replaces a message that package rpc refuses to send with its length, so the receiver can report its own limit.
	flagOversize
	flagReceived

	messageFlags = flagMessage | flagCompressed | flagOversize | flagReceived
)

// Metadata is limited as in grpc-go, where HTTP/2 counts each value with its key and pairCost.
const (
	maxMetadata = 16 << 20
	pairCost    = 32
)

func (e *envelope) has(f flags) bool { return e.flags&f != 0 }

// isMessage reports whether the envelope is that of a message in a stream.
func (e *envelope) isMessage() bool { return e.has(flagMessage) && !e.has(^messageFlags) }

func (e *envelope) append(buf []byte) []byte {
	buf = append(buf, version, byte(e.flags))
	if e.has(flagRequest) {
		for _, s := range [...]string{e.authority, e.userAgent, e.subtype, e.compression} {
			buf = appendString(buf, s)
		}
	}
	if e.has(flagHeader) {
		buf = appendMetadata(buf, e.header)
	}
	if e.has(flagStatus) {
		buf = appendMetadata(appendString(binary.AppendUvarint(buf, uint64(e.code)), e.text), e.trailer)
	}
	if e.has(flagReceived) {
		buf = binary.AppendUvarint(buf, e.received)
	}
	if e.has(flagOversize) {
		buf = binary.AppendUvarint(buf, e.length)
	}
	return buf
}

// markOversize adds flagOversize to an encoded envelope.
func markOversize(buf []byte, length int) []byte {
	buf[1] |= byte(flagOversize)
	return binary.AppendUvarint(buf, uint64(length))
}

func appendString(buf []byte, s string) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(s))), s...)
}

func appendMetadata(buf []byte, md metadata.MD) []byte {
	for key, values := range md {
		if isReserved(key) {
			continue
		}
		key = cmp.Or(key, " ") // an empty key would end the metadata; the receiver refuses this one instead
		for _, value := range values {
			buf = appendString(appendString(buf, key), value)
		}
	}
	return append(buf, 0)
}

var (
	errMalformed    = status.Error(codes.Internal, "weftgrpc: the other end has sent a malformed message, or does not use weftgrpc")
	errLongMetadata = status.Errorf(codes.Internal, "weftgrpc: the metadata is over the limit of %d bytes", maxMetadata)
)

// parse fills a zero envelope, which keeps no reference to buf.
func (e *envelope) parse(buf []byte) error {
	if len(buf) < 2 {
		return errMalformed
	}
	if buf[0] != version {
		return status.Errorf(codes.Internal, "weftgrpc: a message has version %d of the protocol, and its receiver %d", buf[0], version)
	}
	e.flags = flags(buf[1])
	d := decoder{rest: buf[2:]}
	if e.has(flagRequest) {
		e.authority, e.userAgent, e.subtype, e.compression = d.string(), d.string(), d.string(), d.string()
	}
	if e.has(flagHeader) {
		e.header = d.metadata()
	}
	if e.has(flagStatus) {
		e.code, e.text, e.trailer = codes.Code(d.number(math.MaxUint32)), d.string(), d.metadata()
	}
	if e.has(flagReceived) {
		e.received = d.number(math.MaxUint64)
	}
	if e.has(flagOversize) {
		e.length = d.number(math.MaxInt64)
	}
	if len(d.rest) > 0 || e.has(messageFlags) && !e.has(flagMessage) {
		d.fail(errMalformed)
	}
	return d.err
}

// A decoder returns zero values after its first error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.rest, d.err = nil, err
	}
}

func (d *decoder) number(limit uint64) uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 || value > limit {
		d.fail(errMalformed)
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) string() string {
	n := d.number(math.MaxInt)
	if n > uint64(len(d.rest)) {
		d.fail(errMalformed)
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) metadata() (md metadata.MD) {
	room := maxMetadata
	for key := d.string(); key != ""; key = d.string() {
		value := d.string()
		if room -= len(key) + len(value) + pairCost; room < 0 {
			d.fail(errLongMetadata)
		} else if err := checkReceived(key, value); err != nil {
			d.fail(err)
		}
		if md == nil {
			md = metadata.MD{}
		}
		md[key] = append(md[key], value)
	}
	return md
}
