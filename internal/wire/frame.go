// Package wire defines what two ends say to each other: the handshake, and the frames that follow it.
// How a frame is laid on a link is its transport's business.
package wire

import "math/bits"

// A Kind says what a frame means, and what its two arguments are.
type Kind uint8

// The kinds of frame. Large messages are numbered from 0, per direction, in the order of their offers.
const (
	_        Kind = iota
	Eager         // a whole message: A is its tag, B its data, the payload its bytes
	Offer         // a large message is ready: A is its tag, B its length; see Options
	Pull          // send large message A, from its start; on a NIC, B says from where
	Pause         // stop sending large message A until the next Pull
	Data          // the payload is the bytes of large message A from offset B
	Done          // large message A was received or discarded, unless B has Faulted; B may have Borrowed
	Withdraw      // large message A will never be sent; B may have WantsDone and Faulted
	Credit        // the other end may send messages that cost A more; the first Credit admits it
	Starved       // a message that costs A waits for credit; with 0, none does any more
	Ping          // answer with a Credit, if only of 0
	Refuse        // instead of the first Credit: the other end is turned away: for the reason in the payload, or as its A says

	// Requests for remote memory. Their A is a Request.
	Attach // put the region whose secret is the payload in the slot; B has WantsFile or WantsGrant
	Get    // read from offset B
	Put    // write the payload at offset B
	Atomic // update from offset B; see AtomicPrefix
	Notice // deliver the notice B. With NoticeLength, the payload may be the length of its Put, as a u64

	// Their answers, which come in the same order.
	Ack      // A requests were served, and have nothing to return
	Result   // one was, and the payload is what it read, from offset B
	Attached // the region has B bytes and the rights in A; see WithFile. The payload may be a Grant
	Fail     // one was refused, for the Fault A

	// Only on a NIC.
	Source  // the payload is the MemoryKey by which the Pull B of large message A can be read
	Revoke  // stop using the Grant A, and answer with Release
	Release // the Grant A is no longer used

	// Only on a ring, and with MessageOptions. A and B are the secret of a pool's region.
	PoolOpen   // attach it, and answer with PoolOpened
	PoolOpened // that has ended, well or not
	PoolClose  // close its Remote

	// Only on a NIC, and with EarlyKeys.
	PullAhead // a Pull while the last key is still in use; its Source is empty if there is no key for it
)

// The bits in the B of Withdraw and Done.
const (
	WantsDone = 1 << iota // answer with Done
	Faulted               // the buffer at this end has faulted; only for an end that has MessageFaults
	Borrowed              // the receiver uses the bytes where they lie, until a second Done
)

// AsDuplicate is the A of a Refuse, if the two ends have a connection already.
const AsDuplicate = 1

// IsPiece reports whether k carries bytes from the offset B. A link may hand such a frame on in parts, each with its
// own offset, and may take one that is longer than MaxPayload.
func (k Kind) IsPiece() bool { return k == Data || k == Put || k == Result }

// IsRequest reports whether k asks for something of remote memory.
func (k Kind) IsRequest() bool { return k >= Attach && k <= Notice }

// IsForMemory reports whether k is about remote memory at all.
func (k Kind) IsForMemory() bool { return k >= Attach && k <= Fail || k >= Revoke && k <= PoolClose }

// A Header is the fixed part of a frame. It has four fields, which is the most that the compiler keeps in registers.
type Header struct {
	Kind Kind
	Marks
	A, B uint64
}

// Outgoing is a message that has yet to become a frame. It has the fields of weft.Outgoing, which documents them.
type Outgoing struct {
	Tag, Data  uint64
	Buf        []byte
	Sync, Lend bool
}

// Marks are what a link says of a frame that it returns. They are not sent.
type Marks struct {
	More bool // this is only a part of a piece, and the rest follows
	Own  bool // it has not come from the other end, but is news of a move or a read key of this end's NIC
}

const (
	// EagerSize is the longest message that travels in an Eager frame.
	EagerSize = 16 << 10
	// MaxPayload is the longest payload of a frame that is no piece.
	MaxPayload = 64 << 10
	// Overhead is what a message costs besides its bytes, and all that an Offer without extents costs.
	Overhead = 384
	// MaxCost is what the dearest message costs.
	MaxCost = Overhead + EagerSize
	// MinBuffer is the length up to which all messages cost the same.
	MinBuffer = 64
)

// Cost returns the credit that a message of n bytes uses up: about the memory that it takes while it
// waits for a receive.
func Cost(n int) int {
	switch {
	case n <= MinBuffer:
		return Overhead + MinBuffer
	case n <= EagerSize:
		return Overhead + 1<<bits.Len(uint(n-1))
	}
	return Overhead
}
