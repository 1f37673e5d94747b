package wire

import (
	"encoding/binary"

	"github.com/weft/weft/internal/errs"
)

const (
	// MaxUnanswered is how many requests an end may have sent and not yet seen answered.
	MaxUnanswered = 256
	// MaxSlots is how many regions of the other end it may have attached.
	MaxSlots = 1 << 16
	// MaxPools is how many pools it may have open for the other end.
	MaxPools = 64
	// MaxAtomic is how many bytes of a region one Atomic frame may be about.
	MaxAtomic = 4 << 10
	// AtomicPrefix is the length of what the payload of an Atomic frame starts with: the offset and the length of the
	// whole array, u64 each, so that a target can refuse all of it. Then come operands and compare operands.
	AtomicPrefix = 16
)

// A Request is the A of a frame that asks for something:
//
//	| length u32 | 0 u1 | first u1 | fetch u1 | last u1 | type u4 | op u8 | slot u16 |
type Request struct {
	Slot     uint16 // under which the region was attached
	Op, Type uint8  // of an atomic
	First    bool   // it does not continue the operation of the request before it
	Last     bool   // it ends an operation, which the target then counts
	Fetch    bool   // an atomic returns the old values
	Length   uint32 // of the part of the region that it is about
}

const (
	lastBit  = 1 << 28
	fetchBit = 1 << 29
	firstBit = 1 << 30
)

// Pack returns r as it is sent.
func (r Request) Pack() uint64 {
	a := uint64(r.Length)<<32 | uint64(r.Type&0xf)<<24 | uint64(r.Op)<<16 | uint64(r.Slot)
	if r.Last {
		a |= lastBit
	}
	if r.Fetch {
		a |= fetchBit
	}
	if r.First {
		a |= firstBit
	}
	return a
}

// UnpackRequest undoes Pack.
func UnpackRequest(a uint64) Request {
	return Request{
		Slot: uint16(a), Op: uint8(a >> 16), Type: uint8(a>>24) & 0xf,
		First: a&firstBit != 0, Last: a&lastBit != 0, Fetch: a&fetchBit != 0, Length: uint32(a >> 32),
	}
}

// PutAtomicPrefix starts the payload of an Atomic frame.
func PutAtomicPrefix(payload []byte, off, length uint64) {
	binary.LittleEndian.PutUint64(payload, off)
	binary.LittleEndian.PutUint64(payload[8:], length)
}

// ReadAtomicPrefix undoes PutAtomicPrefix.
func ReadAtomicPrefix(payload []byte) (off, length uint64) {
	return binary.LittleEndian.Uint64(payload), binary.LittleEndian.Uint64(payload[8:])
}

// The B of an Attach frame.
const (
	WantsFile  = 1
	WantsGrant = 2
	// WantsContents follows an answer with OfFile, and asks for the region's own file.
	WantsContents = 4
)

// A MemoryKey is what an RDMA device needs to reach the other end's memory:
//
//	| address u64 | key u32 |
type MemoryKey struct {
	Address uint64
	Key     uint32
}

// MemoryKeySize is the length of one.
const MemoryKeySize = 12

// Append appends k as it is sent.
func (k MemoryKey) Append(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, k.Address), k.Key)
}

// ReadMemoryKey undoes Append, and reports whether b is one.
func ReadMemoryKey(b []byte) (k MemoryKey, ok bool) {
	if len(b) != MemoryKeySize {
		return k, false
	}
	return MemoryKey{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:])}, true
}

// A Grant is the MemoryKey of a region, and before it a u64 by which the owner can ask for it back.
type Grant struct {
	ID uint64
	MemoryKey
}

// Append appends g as it is sent.
func (g Grant) Append(b []byte) []byte {
	return g.MemoryKey.Append(binary.LittleEndian.AppendUint64(b, g.ID))
}

// ReadGrant undoes Append, and reports whether b is one.
func ReadGrant(b []byte) (g Grant, ok bool) {
	if g.MemoryKey, ok = ReadMemoryKey(b[min(8, len(b)):]); ok {
		g.ID = binary.LittleEndian.Uint64(b)
	}
	return g, ok
}

// WithFile is the bit in the A of an Attached frame which says that the region's file was passed before it.
const WithFile = 1 << 8

// OfFile goes with WithFile, and says that the region is an ordinary file. After WantsFile the descriptor is then that of a
// region of no bytes, which is closed when this one is. It is only for an end that has FileRegions.
const OfFile = 1 << 9

// A Fault is why a target did not serve a request.
type Fault uint8

// The faults.
const (
	_           Fault = iota
	NoRegion          // the key is wrong, or its region is closed
	NoRight           // the region does not allow it
	NoCap             // the capabilities of the two endpoints do not
	Beyond            // the range is not within the region
	Misaligned        // an atomic's element is not aligned in the target's memory
	Unsupported       // the target has no such atomic
	Closing           // the target is closing the connection
)

// BadMemory is the B of a Fail frame for a region whose memory has faulted. Its A is Beyond, which the first release knows.
const BadMemory = 1

// BadFile is BadMemory for a region whose file has shrunk or failed. It is only for an end that has FileRegions.
const BadFile = 2

// A region's key is a version and then a random secret:
//
//	| version u8 | secret |
const (
	keyVersion = 1
	// KeySize is the length of a key.
	KeySize = 1 + len(Secret{})
)

// A Secret names a region, and is the proof of being allowed to use it.
type Secret [16]byte

// Key returns the key that holds s.
func (s Secret) Key() []byte { return append([]byte{keyVersion}, s[:]...) }

// Header returns a frame whose A and B are s.
func (s Secret) Header(kind Kind) Header {
	return Header{Kind: kind, A: binary.LittleEndian.Uint64(s[:]), B: binary.LittleEndian.Uint64(s[8:])}
}

// Secret undoes Header.
func (h Header) Secret() (s Secret) {
	binary.LittleEndian.PutUint64(s[:], h.A)
	binary.LittleEndian.PutUint64(s[8:], h.B)
	return s
}

// ParseKey undoes Key. What is no key is an ErrDenied, like a key that fits no region.
func ParseKey(key []byte) (Secret, error) {
	switch {
	case len(key) > 0 && key[0] != keyVersion:
		return Secret{}, errs.Deniedf("the key has version %d, this end has version %d", key[0], keyVersion)
	case len(key) != KeySize:
		return Secret{}, errs.Deniedf("the key is cut off or damaged: it has %d bytes, not %d", len(key), KeySize)
	}
	return Secret(key[1:]), nil
}

// NoticePayload is the size of a Notice's payload, if it has one.
const NoticePayload = 8

// PutNoticedLength fills the payload of a Notice frame with the length of its Put.
func PutNoticedLength(payload []byte, length uint64) { binary.LittleEndian.PutUint64(payload, length) }

// NoticedLength undoes PutNoticedLength. Without a payload it is 0.
func NoticedLength(payload []byte) uint64 {
	if len(payload) == 0 {
		return 0
	}
	return binary.LittleEndian.Uint64(payload)
}
