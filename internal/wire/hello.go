package wire

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/weft/weft/internal/errs"
)

// A hello is a fixed prefix and then fields, all little-endian:
//
//	"WEFT" | version u16 | length of the fields u16 | { id u8 | length u16 | value } ...
//
// The prefix is the same in every version. A reader skips fields that it does not know, so a new field
// needs no new version.
const (
	prefixSize = 8
	fieldHead  = 3

	// Magic is how every hello begins.
	Magic = "WEFT"
	// Version is the version of the handshake and the frames.
	Version = 1
	// MaxName is the longest name of an endpoint, in bytes.
	MaxName = 255
	// MaxReason is the longest reason for a refusal, in bytes.
	MaxReason = 512

	maxFields = 4096
)

const (
	fieldID = iota + 1
	fieldName
	fieldMaxMessage
	fieldLayout
	fieldVerdict
	fieldReason
	fieldCaps
	fieldFlags
	fieldNonce
	fieldMeeting
	fieldSeenAs
	fieldConnectInfo
	fieldFeatures
)

// A Verdict is the listener's answer to a hello.
type Verdict uint8

// The verdicts.
const (
	Accepted   Verdict = iota
	Denied             // the dialler is not allowed in
	Malformed          // the dialler broke the protocol
	Failed             // the listener could not serve it
	Unroutable         // the two ends have no transport in common
)

// The flags of a hello.
const (
	HasSecret    = 1 << iota // a proof follows its next hello
	Meets                    // it would share memory, or has done its part of that
	NoTCP                    // it may not stay on TCP
	Shared                   // the connection is for an address vector
	Stream                   // it is a stream, not an endpoint's
	HasRDMA                  // it would use RDMA, or has done its part of that
	ChoosesPorts             // over RDMA, it would exchange ports with the other end, and try several pairs
)

// Features is what an endpoint understands beyond the frames of the first release, whose hello has none.
type Features uint64

// The features.
const (
	// MessageFaults is Faulted in the B of Done and Withdraw.
	MessageFaults Features = 1 << iota
	// MessageOptions is the B of Eager, the payload of Offer, and pools.
	MessageOptions
	// FileRegions is the passing of an ordinary file in answer to an Attach.
	FileRegions
	// NoticeLength is the payload of Notice.
	NoticeLength
	// EarlyKeys is Keyed in an Offer, and PullAhead.
	EarlyKeys

	// AllFeatures is those of this build.
	AllFeatures = MessageFaults | MessageOptions | FileRegions | NoticeLength | EarlyKeys
)

// A Hello is a message of the handshake, in which the dialler speaks first.
type Hello struct {
	ID         [16]byte // random, of the endpoint
	Name       string
	MaxMessage uint64 // the longest message that the endpoint takes; 0 for any
	Layout     uint64 // the version of the transport's own format
	Caps       uint64 // that the endpoint declares
	Verdict    Verdict
	Reason     string // for a verdict other than Accepted, or why it does not share memory
	Flags      uint64
	Features   Features

	// Over TCP.
	Nonce       [32]byte // random: a challenge, or the token for a meeting
	Meeting     [16]byte // random: names the meeting place
	SeenAs      [32]byte // a hash of who the other end's certificate says that it is
	ConnectInfo string   // what one RDMA driver says to the other
}

// Encode returns h as it is sent. A reason that is too long is cut.
func (h *Hello) Encode() []byte {
	le := binary.LittleEndian
	b := le.AppendUint16([]byte(Magic), Version)
	b = le.AppendUint16(b, 0)
	field := func(id byte, value []byte) {
		b = append(le.AppendUint16(append(b, id), uint16(len(value))), value...)
	}
	field(fieldID, h.ID[:])
	field(fieldName, []byte(h.Name))
	field(fieldMaxMessage, le.AppendUint64(nil, h.MaxMessage))
	field(fieldLayout, le.AppendUint64(nil, h.Layout))
	field(fieldVerdict, []byte{byte(h.Verdict)})
	field(fieldReason, Reason(h.Reason))
	field(fieldCaps, le.AppendUint64(nil, h.Caps))
	field(fieldFlags, le.AppendUint64(nil, h.Flags))
	field(fieldNonce, h.Nonce[:])
	field(fieldMeeting, h.Meeting[:])
	field(fieldSeenAs, h.SeenAs[:])
	field(fieldConnectInfo, []byte(h.ConnectInfo))
	field(fieldFeatures, le.AppendUint64(nil, uint64(h.Features)))
	le.PutUint16(b[6:], uint16(len(b)-prefixSize))
	return b
}

// Reason returns as much of text as a refusal may carry.
func Reason(text string) []byte { return []byte(text[:min(len(text), MaxReason)]) }

// ReadHello reads one hello and not a byte more. What is no hello of this version is an ErrProtocol.
func ReadHello(r io.Reader) (Hello, error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return Hello{}, err
	}
	version, length := binary.LittleEndian.Uint16(prefix[4:]), binary.LittleEndian.Uint16(prefix[6:])
	switch {
	case string(prefix[:4]) != Magic:
		return Hello{}, errs.Protocolf("the other end is not Weft: it began with %q", prefix)
	case version != Version:
		return Hello{}, Mismatch("protocol", uint64(version), Version)
	case length > maxFields:
		return Hello{}, errs.Protocolf("a hello of %d bytes is over the limit of %d", length, maxFields)
	}
	fields := make([]byte, length)
	if _, err := io.ReadFull(r, fields); err != nil {
		return Hello{}, fmt.Errorf("the hello was cut short: %w", err)
	}
	return decodeFields(fields)
}

// Mismatch returns the error for a peer with another version of some format.
func Mismatch(format string, theirs, ours uint64) error {
	return errs.Protocolf("the other end has %s version %d, this end has version %d", format, theirs, ours)
}

func decodeFields(b []byte) (Hello, error) {
	var h Hello
	for len(b) > 0 {
		end := fieldHead
		if len(b) >= end {
			end += int(binary.LittleEndian.Uint16(b[1:]))
		}
		if len(b) < end || !h.set(b[0], b[fieldHead:end]) {
			return Hello{}, errs.Protocolf("field %d of the hello is malformed", b[0])
		}
		b = b[end:]
	}
	return h, nil
}

// set stores one field, and reports whether its value is well formed.
func (h *Hello) set(id byte, value []byte) bool {
	switch id {
	case fieldID:
		return setArray(h.ID[:], value)
	case fieldNonce:
		return setArray(h.Nonce[:], value)
	case fieldMeeting:
		return setArray(h.Meeting[:], value)
	case fieldSeenAs:
		return setArray(h.SeenAs[:], value)
	case fieldFlags:
		return setUint64(&h.Flags, value)
	case fieldFeatures:
		return setUint64((*uint64)(&h.Features), value)
	case fieldName:
		h.Name = string(value)
		return len(value) <= MaxName
	case fieldMaxMessage:
		return setUint64(&h.MaxMessage, value)
	case fieldLayout:
		return setUint64(&h.Layout, value)
	case fieldCaps:
		return setUint64(&h.Caps, value)
	case fieldVerdict:
		if len(value) != 1 {
			return false
		}
		h.Verdict = Verdict(value[0])
	case fieldConnectInfo:
		h.ConnectInfo = string(value)
	case fieldReason:
		h.Reason = string(value)
		return len(value) <= MaxReason
	}
	return true
}

func setUint64(dst *uint64, value []byte) bool {
	if len(value) != 8 {
		return false
	}
	*dst = binary.LittleEndian.Uint64(value)
	return true
}

func setArray(dst, value []byte) bool { return copy(dst, value) == len(dst) && len(value) == len(dst) }
