package rpc

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/weft/weft"
)

// The protocol is the same in both directions of a connection, since either end can call the other. The peer is not trusted.
//
// Each end first sends a hello. After that, the tag of a Weft message is a call's ID and a kind. The caller picks the ID, and never
// uses it again. The connection's serve loop receives the kinds up to kindStop, and the call itself the others.
//
//	caller                                        callee
//	kindCall      the head of the request    ──▶
//	kindToCallee  its parts; further heads   ──▶
//	                                         ◀──  kindToCaller  heads and their parts, up to one with flagLast or flagEnd
//	                                         ◀──  kindStop      a stream's handler has returned
//	kindCancel    it sends nothing more      ──▶
//	                                         ◀──  kindToCaller  signalFinished, once the handler has returned
//
// A caller sends kindCancel at the end of a stream, and whenever else some messages of a call may be left unreceived. Each end then
// drops those, so they never fill a budget.
const version = 1

type kind uint64

const (
	kindCall     kind = 0
	kindCancel   kind = 1
	kindHello    kind = 2
	kindStop     kind = 3 // with the ID 0 it is about the connection, and has a signal
	kindToCallee kind = 4
	kindToCaller kind = 5

	kindBits = 3
)

func (k kind) tag(id uint64) uint64 { return id<<kindBits | uint64(k) }

func splitTag(tag uint64) (kind, uint64) { return kind(tag & (1<<kindBits - 1)), tag >> kindBits }

// The bits of a tag that do not decide whether it is for the serve loop, and whether it is kindCancel or kindStop.
const (
	ignoreForLoop    = ^uint64(0b100)
	ignoreForControl = ^uint64(0b101)
)

// A signal is the Data of an empty Weft message.
const (
	// signalMark means nothing between two messages of a call. Among the parts of one, it means that the rest is not coming.
	signalMark = 1 + iota
	// signalFinished answers kindCancel, and is the last message with its ID.
	signalFinished
	// signalDraining means that the server takes no more calls on this connection.
	signalDraining
	// signalDrained means that it has answered every call that a handler has seen.
	signalDrained
	// signalExpired is the Data of a kindCancel that follows the caller's deadline.
	signalExpired
)

func protocolf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", weft.ErrProtocol, fmt.Sprintf(format, args...))
}

// A hello is the magic, the version in 4 bytes, and these fields in 8 each. A reader ignores what follows.
type hello struct {
	maxMessage int // the longest header or body that its sender receives
	maxCalls   int // how many calls it serves at once
}

const (
	magic     = "weft-rpc"
	helloSize = len(magic) + 4 + 2*8
)

func (h hello) encode() []byte {
	buf := binary.LittleEndian.AppendUint32([]byte(magic), version)
	buf = binary.LittleEndian.AppendUint64(buf, uint64(h.maxMessage))
	return binary.LittleEndian.AppendUint64(buf, uint64(h.maxCalls))
}

func parseHello(tag uint64, buf []byte) (hello, error) {
	if tag != kindHello.tag(0) || len(buf) < helloSize || string(buf[:len(magic)]) != magic {
		return hello{}, protocolf("the other end does not use package rpc")
	}
	buf = buf[len(magic):]
	if v := binary.LittleEndian.Uint32(buf); v != version {
		return hello{}, protocolf("the other end has version %d of the rpc protocol, and this one %d", v, version)
	}
	h := hello{clampInt(binary.LittleEndian.Uint64(buf[4:])), clampInt(binary.LittleEndian.Uint64(buf[12:]))}
	if h.maxCalls == 0 {
		return hello{}, protocolf("the other end serves no calls")
	}
	return h, nil
}

func clampInt(n uint64) int { return int(min(n, math.MaxInt)) }

// A head starts a Message, and is never longer than weft.EagerSize:
//
//	flags, 1 byte | timeout in ns, and the lengths of method, header and body, as uvarints | method | header | body
//
// A header or a body that is not in the head is a part. It follows as one synchronous Weft message, or as eager pieces.
type head struct {
	flags              flags
	timeout            time.Duration // 0 for none
	headerLen, bodyLen int
	method             []byte
	Message            // what is in the head
}

type flags uint8

const (
	flagStream      flags = 1 << iota // of a request
	flagLast                          // of a reply: it is also the successful end of the call
	flagEnd                           // no Message, but the end of this direction; see appendEnd
	flagHeaderApart                   // the header is a part
	flagBodyApart                     // the body is a part
	flagPieces                        // the body is in pieces
	flagLone                          // of a request: its caller has no other call in progress

	knownFlags = flagLone<<1 - 1
	flagsApart = flagHeaderApart | flagBodyApart
)

const (
	// MaxMethod is the longest name of a method, in bytes.
	MaxMethod = 1024

	maxPrefix = 1 + 4*binary.MaxVarintLen64
	// maxInline is the most bytes of a Message that go in its head.
	maxInline = weft.EagerSize - maxPrefix - MaxMethod
	// maxPieces is the longest body that may be sent in pieces.
	maxPieces = 256 << 10
	// maxErrorText is where the text of an error is cut off.
	maxErrorText = 8 << 10
)

// appendPrefix appends a head up to the end of its method.
func appendPrefix(buf []byte, f flags, timeout time.Duration, method string, m *Message) []byte {
	buf = binary.AppendUvarint(append(buf, byte(f)), uint64(timeout))
	buf = binary.AppendUvarint(buf, uint64(len(method)))
	buf = binary.AppendUvarint(buf, uint64(len(m.Header)))
	buf = binary.AppendUvarint(buf, uint64(len(m.Body)))
	return append(buf, method...)
}

var errMalformed = protocolf("a message of the rpc protocol is malformed")

// parse has h refer to buf. It refuses a header or a body that is longer than maxMessage.
func (h *head) parse(buf []byte, maxMessage int) error {
	if len(buf) == 0 || flags(buf[0])&^knownFlags != 0 {
		return errMalformed
	}
	h.flags, buf = flags(buf[0]), buf[1:]
	var fields [4]uint64
	for i := range fields {
		value, n := binary.Uvarint(buf)
		if n <= 0 {
			return errMalformed
		}
		fields[i], buf = value, buf[n:]
	}
	if h.flags&flagEnd != 0 {
		maxMessage = maxErrorText
	}
	if fields[0] > math.MaxInt64 || fields[1] > MaxMethod || max(fields[2], fields[3]) > uint64(maxMessage) {
		return errMalformed
	}
	h.timeout, h.headerLen, h.bodyLen = time.Duration(fields[0]), int(fields[2]), int(fields[3])
	return h.split(buf, int(fields[1]))
}

// split cuts the rest of a head into the method, the header and the body.
func (h *head) split(buf []byte, method int) error {
	header, body := h.headerLen, h.bodyLen
	if h.flags&flagHeaderApart != 0 {
		header = 0
	}
	if h.flags&flagBodyApart != 0 {
		body = 0
	}
	switch {
	case header > len(buf) || body != len(buf)-header-method:
	case h.flags&flagPieces != 0 && (h.flags&flagBodyApart == 0 || h.bodyLen > maxPieces):
	case h.flags&flagEnd != 0 && h.flags != flagEnd:
	default:
		h.method, buf = buf[:method], buf[method:]
		h.Header, h.Body = buf[:header:header], buf[header:len(buf):len(buf)]
		return nil
	}
	return errMalformed
}

// apart returns how many bytes follow the head.
func (h *head) apart() int64 {
	return int64(min(uint64(h.headerLen-len(h.Header))+uint64(h.bodyLen-len(h.Body)), math.MaxInt64))
}

// appendEnd appends a head with flagEnd. After a failure, its header has the code in 4 bytes and the traits in one, and its body
// the text.
func appendEnd(buf []byte, failure *Error) []byte {
	var m Message
	if failure != nil {
		m.Header = append(binary.LittleEndian.AppendUint32(nil, uint32(failure.Code)), byte(failure.traits))
		m.Body = []byte(failure.Message[:min(len(failure.Message), maxErrorText)])
	}
	return append(append(appendPrefix(buf, flagEnd, 0, "", &m), m.Header...), m.Body...)
}

// failure returns that of a head with flagEnd, or nil.
func (h *head) failure() *Error {
	switch {
	case len(h.Header) == 0:
		return nil
	case len(h.Header) < 5:
		return wrap(Internal, errMalformed)
	}
	return &Error{Code: Code(binary.LittleEndian.Uint32(h.Header)), traits: traits(h.Header[4]), Message: string(h.Body)}
}
