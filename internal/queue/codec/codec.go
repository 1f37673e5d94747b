// Package codec is the protocol between the clients of package queue and their host.
//
// A client numbers its calls in progress from 1, and a request and its one reply have that number as their tag. So
// Weft's matching brings each reply to its caller, and nothing stands between the two. Integers are little-endian, and
// bytes have a 16-bit length before them.
//
//	request   op:8 handle:56 arguments
//	reply     outcome:8 detail:8 unused:16 count:32 results, or the text of an error
//	notice    kind:8 id:64 [detail:8]; it has tag 0, and no reply
//
// A later build can add to this under the same name. An unknown op gets errors.ErrUnsupported, and so does a setting
// behind the known ones, unless it is zero. A client passes over unknown notices, fields of a Status, and bytes behind
// the results of a call that has no list of them. It takes an unknown outcome for a failure of the host, and passes over
// an unknown detail.
package codec

import (
	"encoding/binary"

	"github.com/weft/weft"
)

// The framing of messages.
const (
	// Protocol is the name of both endpoints, by which each knows what the other speaks.
	Protocol   = "weft queue 1"
	NoticeTag  = 0
	ReserveTag = MaxCalls + 1 // the highest
	MaxMessage = weft.EagerSize
	MaxNotice  = 64
	// Each message starts with one word.
	RequestStart = 8
	ReplyStart   = 8
	// MaxStatus is the longest Status that a reply has room for.
	MaxStatus = MaxMessage - ReplyStart - entryOverhead
)

// An Op is what a request asks for.
type Op byte

// The comments give arguments -> results.
const (
	OpCancel     Op = iota + 1 // has the request of the same tag answered now; it has no reply of its own
	OpCreate                   // name settings -> rights:8 maxItemSize:64 [generation maxHold:64]; the client chooses the handle
	OpAttach                   // name digest... -> the same
	OpDetach                   //
	OpList                     // the last name known -> Status..., each as bytes of JSON; none after the last
	OpStatus                   // -> one of those
	OpDestroy                  //
	OpCloseWrite               //
	OpBind                     // handle:64...
	OpUnbind                   // handle:64...
	OpTake                     // wait:1 size:63, and if it is for long Data, 1:1 acknowledged:63 of that put -> delivery
	OpKey                      // hold:64 -> the key of the pool in which that lies
	OpPut                      // wait:1 acknowledged:63 entry... -> in count, how many went in, even after an error
	OpGet                      // wait:1 most:63 [GetRepeats:8] -> count deliveries
	OpPeek                     // -> delivery
	OpRelease                  // hold:64...; the verdict is in the place of the handle
	OpAwaitItem                //
	OpAwaitRoom                // needsBuffer:1 size:63

	// A host of the first release knows none of these.
	OpEnsure  // as OpCreate
	OpExtend  // hold:64
	OpEvict   // the ID of a client, as bytes
	OpSetName // the client's name, as bytes
)

// GetRepeats lets the host answer a get that waits with ErrEmpty, after which the client makes it again.
const GetRepeats = 1

// CancelRequest is the whole request of OpCancel.
var CancelRequest = []byte{byte(OpCancel), 7: 0}

// Lends reports whether the reply has deliveries.
func (o Op) Lends() bool { return o == OpTake || o == OpGet || o == OpPeek }

// Reads reports whether the op leaves no trace that matters to its caller, once its deliveries are given back.
func (o Op) Reads() bool {
	return o.Lends() || o == OpList || o == OpStatus || o == OpKey || o == OpAwaitItem || o == OpAwaitRoom || o == OpExtend
}

// An entry is a record, and a delivery is hold:64 deliveries:32 and a record. A record is headerSize:16 inlineSize:16,
// and then the bytes of both. Two inline sizes stand for other payloads, which follow the header. The delivery of a
// buffer has the number of items that were overwritten for it in the place of deliveries.
const (
	PayloadPooled    = 0xffff // in an entry hold:64 size:64; in a delivery pool:64 offset:64 size:64
	PayloadForwarded = 0xfffe // nothing: it is that of the item acknowledged

	// entryOverhead is the most that an entry or a delivery takes beside its header and inline bytes.
	entryOverhead = 40
)

// A Record is the part of an item that travels in messages.
type Record struct {
	Bytes      []byte // the header, and then an inline payload
	HeaderSize int
}

// Header returns the item's header.
func (r *Record) Header() []byte { return r.Bytes[:r.HeaderSize:r.HeaderSize] }

// Inline returns the item's payload, unless that is in a pool.
func (r *Record) Inline() []byte { return r.Bytes[r.HeaderSize:] }

// Sizes is the start of a record.
func Sizes(header, inline int) uint32 { return uint32(header | inline<<16) }

// Cut reads a record from the start of b. It returns the inline size, or -1 if b is too short, and the rest of b.
func (r *Record) Cut(b []byte) (inline int, rest []byte) {
	if len(b) < 4 {
		return -1, nil
	}
	both := binary.LittleEndian.Uint32(b)
	r.HeaderSize, inline = int(uint16(both)), int(both>>16)
	end := 4 + r.HeaderSize
	if inline < PayloadForwarded {
		end += inline
	}
	if end > len(b) {
		return -1, nil
	}
	r.Bytes = b[4:end:end]
	return inline, b[end:]
}

// A Verdict is what becomes of an item that is released.
type Verdict byte

// The verdicts.
const (
	Acknowledged Verdict = iota + 1
	Returned
	Unseen   // its get was cancelled, so that the delivery does not count
	Requeued // it goes back even after its last delivery; a host of the first release does not know this
)

// The kinds of notice.
const (
	NoticeDestroyed  = iota + 1 // the queue of a handle
	NoticePoolClosed            // nothing in it is held any more
	// NoticeStopped follows the reply to every request that has had an effect. No other will have one.
	NoticeStopped
)

// ByEviction is the detail of a NoticeDestroyed that ends only this client's handle.
const ByEviction = 1
