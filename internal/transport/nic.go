package transport

import "github.com/weft/weft/internal/wire"

// A NIC is a Socket whose frames pass through an RDMA device, which also reaches the other end's memory by itself. Its
// descriptor is only a doorbell: it is polling the device that tells whether it is ready.
//
// What the device finishes for this end comes from Poll, as the header that was given for it, with Own set.
type NIC interface {
	Socket
	// Completions returns the queue that it shares with other links. Collect follows a poll of that, and brings Ready up to date.
	// Like Ready, they need no lock.
	Completions() CompletionQueue
	Collect()

	// Expose lets the device use mem, and the other end's device do these things to it. It pins every page, so it can take
	// long. It needs no lock, and the link is not freed before the window is closed.
	Expose(mem []byte, a Exposure) (Window, error)

	// Move starts on as many bytes of m as there is room for, and returns their number. They leave with the next Flush,
	// before any later frame. Moves end in order, each as m.Echo. Its payload is the bytes moved, which for a read have yet to
	// be copied to their place, unless they are there.
	// The error is for a Local that faults, and leaves the link as it was.
	Move(m *Move) (n int, err error)
	// Moving reports whether the device has yet to finish a move.
	Moving() bool
	// PauseMoves has Move find no room until every move so far is released. The link fails if the device takes too long over those,
	// or over the read keys that are ending.
	PauseMoves()

	// NewKey starts to give the other end's device a key with which it can read mem and nothing else. It returns nil if copying
	// would be cheaper, which it can be up to MaxCopy bytes. A link has at most MaxReadKeys.
	NewKey(mem []byte, in Windows, echo wire.Header) ReadKey
	MaxCopy() int
	// EndKeys is PauseMoves that also ends every read key, and lets no more be made. It reports whether nothing is left of either.
	EndKeys() (done bool)

	// Fail starts to end the link. Once the channel is closed, neither device touches this end's memory.
	Fail(cause error) <-chan struct{}
	// Freed is closed some time after Close, when the last packets have arrived and the device has all its memory back.
	Freed() <-chan struct{}
}

// A CompletionQueue is where a device reports on its links.
type CompletionQueue interface {
	// Poll hands them what has come. It does not wait, and needs no lock.
	Poll()
}

// A ReadKey is what NewKey makes. Its echo comes with a B of KeyPrepared if Pending was true, and of KeyEnded when the key is dead.
// It must not be used after that.
type ReadKey interface {
	// Pending reports whether it is still being prepared. If not, Key returns the key or why there is none. The key works before
	// any frame that is written afterwards.
	Pending() bool
	Key() (wire.MemoryKey, error)
	// End starts to take the key back, at the next Flush at the latest. A second call does nothing.
	End()
}

// These are explained at ReadKey and NIC.
const (
	KeyPrepared = iota
	KeyEnded

	MaxReadKeys = 32
)

// Windows knows the memory that stays exposed to a NIC.
type Windows interface {
	// WindowOf returns the window that has buf and is for OwnUse, or nil.
	WindowOf(buf []byte) Window
}

// Exposure is what may be done to a Window.
type Exposure uint8

// The exposures.
const (
	PeerReads Exposure = 1 << iota
	PeerWrites
	OwnUse // by this end's moves and read keys
)

// A Window is memory that a NIC can reach.
type Window interface {
	Key() wire.MemoryKey
	// Close must be called once, and needs no lock. A read key from the window goes on; any other use of it fails the link.
	Close()
}

// A Move is a read or a write of the other end's memory.
type Move struct {
	Write  bool
	Remote wire.MemoryKey
	Local  []byte
	// Within, unless nil, has all of Local. The device can then have Local itself until the move has ended.
	Within Window
	Echo   wire.Header
}

// Polled returns the link as a Socket if its descriptor tells whether it is ready, and otherwise nil.
func Polled(link Link) Socket {
	if _, ok := link.(NIC); ok {
		return nil
	}
	socket, _ := link.(Socket)
	return socket
}
