package queue

import (
	"encoding/binary"
	"math"

	"github.com/weft/weft"
)

// A client numbers its calls in progress from 1, and a request and its one reply have that number as their tag. So
// Weft's matching brings each reply to its caller, and nothing stands between the two. Integers are little-endian, and
// bytes have a 16-bit length before them.
//
//	request   op:8 handle:56 arguments
//	reply     outcome:8 unused:24 count:32 results, or the text of an error
//	notice    kind:8 id:64; it has tag 0, and no reply
//
// A later build can add to this under the same name. An unknown op gets errors.ErrUnsupported, and so does a setting
// behind the known ones, unless it is zero. A client passes over unknown notices, fields of a Status, and bytes behind
// the results of a call that has no list of them. It takes an unknown outcome for a failure of the host.
const (
	// protocol is the name of both endpoints, by which each knows what the other speaks.
	protocol   = "weft queue 1"
	noticeTag  = 0
	reserveTag = maxCalls + 1 // the highest
	maxMessage = weft.EagerSize
	maxNotice  = 64
	// Each message starts with one word.
	requestStart = 8
	replyStart   = 8
)

// An op is what a request asks for. The comments give arguments -> results.
type op byte

const (
	opCancel     op = iota + 1 // has the request of the same tag answered now; it has no reply of its own
	opCreate                   // name settings -> rights:8 maxItemSize:64; the client chooses the handle
	opAttach                   // name digest... -> the same
	opDetach                   //
	opList                     // the last name known -> Status..., each as bytes of JSON; none after the last
	opStatus                   // -> one of those
	opDestroy                  //
	opCloseWrite               //
	opBind                     // handle:64...
	opUnbind                   // handle:64...
	opTake                     // wait:1 size:63, and if it is for long Data, 1:1 acknowledged:63 of that put -> delivery
	opKey                      // hold:64 -> the key of the pool in which that lies
	opPut                      // wait:1 acknowledged:63 entry... -> in count, how many went in, even after an error
	opGet                      // wait:1 most:63 -> count deliveries
	opPeek                     // -> delivery
	opRelease                  // hold:64...; the verdict is in the place of the handle
	opAwaitItem                //
	opAwaitRoom                // needsBuffer:1 size:63
)

// lends reports whether the reply has deliveries.
func (o op) lends() bool { return o == opTake || o == opGet || o == opPeek }

// reads reports whether the op leaves no trace, once its deliveries are given back.
func (o op) reads() bool {
	return o.lends() || o == opList || o == opStatus || o == opKey || o == opAwaitItem || o == opAwaitRoom
}

// An entry is a record, and a delivery is hold:64 deliveries:32 and a record. A record is headerSize:16 inlineSize:16,
// and then the bytes of both. Two inline sizes stand for other payloads, which follow the header. The delivery of a
// buffer has the number of items that were overwritten for it in the place of deliveries.
const (
	payloadPooled    = 0xffff // in an entry hold:64 size:64; in a delivery pool:64 offset:64 size:64
	payloadForwarded = 0xfffe // nothing: it is that of the item acknowledged

	// entryOverhead is the most that an entry or a delivery takes beside its header and inline bytes.
	entryOverhead = 40
)

type record struct {
	bytes      []byte // the header, and then an inline payload
	headerSize int
}

func (r *record) header() []byte { return r.bytes[:r.headerSize:r.headerSize] }
func (r *record) inline() []byte { return r.bytes[r.headerSize:] }

// sizes is the start of a record.
func sizes(header, inline int) uint32 { return uint32(header | inline<<16) }

// cut reads a record from the start of b. It returns the inline size, or -1 if b is too short, and the rest of b.
func (r *record) cut(b []byte) (inline int, rest []byte) {
	if len(b) < 4 {
		return -1, nil
	}
	both := binary.LittleEndian.Uint32(b)
	r.headerSize, inline = int(uint16(both)), int(both>>16)
	end := 4 + r.headerSize
	if inline < payloadForwarded {
		end += inline
	}
	if end > len(b) {
		return -1, nil
	}
	r.bytes = b[4:end:end]
	return inline, b[end:]
}

// A verdict is what becomes of an item that is released.
type verdict byte

const (
	acknowledged verdict = iota + 1
	returned
	unseen // its get was cancelled, so that the delivery does not count
)

// The kinds of notice.
const (
	noticeDestroyed  = iota + 1 // the queue of a handle
	noticePoolClosed            // nothing in it is held any more
)

type encoder []byte

func (e *encoder) u8(v byte)    { *e = append(*e, v) }
func (e *encoder) u32(v uint32) { *e = binary.LittleEndian.AppendUint32(*e, v) }
func (e *encoder) u64(v uint64) { *e = binary.LittleEndian.AppendUint64(*e, v) }
func (e *encoder) size(v int)   { e.u64(uint64(v)) }

func (e *encoder) bytes(b []byte) {
	*e = append(append(*e, byte(len(b)), byte(len(b)>>8)), b...)
}

// flagged puts a flag and a number in one word.
func flagged[N int | uint64](flag bool, n N) uint64 {
	if flag {
		return uint64(n)<<1 | 1
	}
	return uint64(n) << 1
}

// fits reports whether an entry or a delivery with so many bytes can be added.
func (e *encoder) fits(n int) bool { return len(*e)+entryOverhead+n <= maxMessage }

// A decoder reads zeros past the end, and is then bad.
type decoder struct {
	data []byte
	at   int
}

var zeros [64]byte

func (d *decoder) take(n int) []byte {
	if d.at += n; d.at > len(d.data) {
		return zeros[:min(n, len(zeros))]
	}
	return d.data[d.at-n : d.at : d.at]
}

func (d *decoder) u8() byte      { return d.take(1)[0] }
func (d *decoder) u64() uint64   { return binary.LittleEndian.Uint64(d.take(8)) }
func (d *decoder) bytes() []byte { return d.take(int(binary.LittleEndian.Uint16(d.take(2)))) }
func (d *decoder) rest() []byte  { return d.data[min(d.at, len(d.data)):] }
func (d *decoder) more() bool    { return d.at < len(d.data) }
func (d *decoder) bad() bool     { return d.at > len(d.data) }

func (d *decoder) size() int { return asSize(d.u64()) }

// beyondLimits stands for every size that is larger, or is no int. Sums of a few do not overflow.
const beyondLimits = math.MaxInt / 4

func asSize(n uint64) int { return int(min(n, beyondLimits)) }

// flagged reads the word that starts the arguments of a request that may be parked, and leaves d as it is.
func (d *decoder) flagged() (flag bool, n uint64, rest []byte) {
	if rest = d.rest(); len(rest) < 8 {
		return false, 0, nil
	}
	word := binary.LittleEndian.Uint64(rest)
	return word&1 != 0, word >> 1, rest[8:]
}
