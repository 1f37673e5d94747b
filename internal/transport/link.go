// Package transport defines the Link, which is all that the layers above know of a transport.
package transport

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/wire"
)

// A Link is a reliable, ordered, two-way carrier of frames. No method blocks.
//
// Its user runs one method at a time, with one exception: Ready may overlap with Notice and with the
// methods of Sender, so that a goroutine can watch the link without keeping senders out.
type Link interface {
	Sender
	Receiver
	Doorbell

	// Close frees the link. Unless CloseWrite came first, the other end takes it for a crash.
	Close() error
}

// A Sender is the outgoing half of a Link.
type Sender interface {
	// Reserve starts a frame with a payload of n bytes, at most wire.MaxPayload or PieceSize, and returns
	// the place for them. It reports false if there is no room now, or if the link has failed.
	Reserve(h wire.Header, n int) (payload []byte, ok bool)
	// Commit ends the frame just reserved, and returns a position that grows with every frame.
	Commit() (position uint64)
	// Flush sends the committed frames on their way. It reports whether they now need nothing more from
	// this process; if not, the link has failed, or is short of room and wants another Flush when it has some.
	Flush() (sent bool)
	// Write is Reserve, a copy of payload, Commit and Flush in one. Position is 0 if there was no room.
	Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool)
	// PieceSize returns the length of the pieces in which so many bytes are best sent. It never falls with the length.
	PieceSize(length int) int
	// WritePiece is Reserve, a copy of payload and Commit in one, in the way that is fastest for a long payload. That
	// is then also on its way.
	WritePiece(h wire.Header, payload []byte) (ok bool)
	// Expect is a hint that a frame is about to be written.
	Expect()
	// ExpectPiece is a hint that there is nothing to do until a piece is asked for.
	ExpectPiece()
	// Err returns why no frame can be sent any more, as far as that is known.
	Err() error
	// Limit has the link hold about so many bytes that the other end has not taken.
	Limit(bytes int)
	// Position returns the position behind the last frame committed.
	Position() uint64
	// Taken returns the position up to which the other end is known to have the frames.
	Taken() (position uint64)
	// CloseWrite ends the outgoing frames cleanly. It needs no room.
	CloseWrite()
	// Leave follows CloseWrite, and says that the Close to come is on purpose. It needs no room either.
	Leave()
	// Trim frees buffers that were hardly used since the last call. With keepNext it spares the place that is reserved.
	// It is called about once a second until it reports done, and again once the link has been written to, polled or rung.
	// Bytes that wait for a reader stay, and do not keep it from being done.
	Trim(keepNext bool) (done bool)
}

// A Receiver is the incoming half of a Link.
type Receiver interface {
	// Poll returns the oldest frame, or one of Kind 0 if none has come. The header is a private copy. The
	// payload is valid until Release, and a hostile peer may change it meanwhile.
	//
	// After the last frame the error is io.EOF, once, if the other end has called CloseWrite. When that end is
	// gone or has broken the link, it wraps ErrPeerLost or ErrProtocol.
	Poll() (h wire.Header, payload []byte, err error)
	// Left reports whether the other end has called Leave. It is known once Poll has told that it is gone.
	Left() bool
	// Release removes the frame that Poll has just returned, and gives its room back to the other end.
	Release()
	// Read is Poll, a copy to buf and Release in one, for a frame of this kind that fits, and whose A equals a
	// outside the bits of ignore. It returns that A and the length. Anything else stays, and the length is -1.
	// buf is at most wire.MaxPayload long.
	Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA uint64, n int)
	// Watch spins until there may be a frame or stop is not 0, for at most so many looks of some 30 ns each.
	Watch(looks int, stop *atomic.Int32) (looked int)
}

// A Doorbell tells when a Link is worth a look: by polling while it is busy, and through a descriptor
// while it is not.
type Doorbell interface {
	// Ready reports whether the link is one of the things wanted: Readable if Poll has something to return, Writable if
	// room has appeared since it ran short.
	Ready(want Events) bool
	// Arm asks for the descriptor to have an event, once, when the link becomes so. It reports false if it is already.
	Arm(want Events) bool
	// Disarm says that the caller polls again, so that the other end need not ring.
	Disarm()
	// Descriptor returns the descriptor to watch.
	Descriptor() int
	// Notice handles what has happened to the descriptor.
	Notice(Events)
	// Rings counts how often this end rang the other, and was rung.
	Rings() (sent, received uint64)
}

// Events is what can happen to a descriptor.
type Events uint8

// The events.
const (
	Readable Events = 1 << iota
	Writable
	Hangup // its other end has closed, or it has failed

	// Answered, in Arm, says that the caller waits for the other end's engine, which is then rung if it has left
	// frames lying.
	Answered
)

// A Socket is a Link whose frames pass through the kernel. So every look and every flush costs a system call, and
// frames that were flushed can still be lost if this process dies.
type Socket interface {
	Link
	// Observe is Notice for what the caller has found by polling the descriptor. Ready knows only what it was told.
	Observe(Events)
	// OnReady is for systems without descriptors to poll: ring is then called after each event. It must not block.
	OnReady(ring func())
	// Hold follows a post, of which so many are unfinished. It reports whether the sender is so far ahead that its
	// frames should wait for more, in which case the caller flushes soon. now is from sys.Now, which costs
	// too much to be called twice for one post.
	Hold(unfinished int, now time.Duration) bool
	// Settle is for a link that is to be closed. It sends what is left, and reports whether closing would now lose
	// nothing. Only Drop, Err and Close may follow.
	Settle() (done bool)
	// Drop throws away what has come, up to a limit, and returns how much. The other end is never told that it was taken.
	Drop() (bytes int)
	// SetPlacer has long pieces read straight to where they belong.
	SetPlacer(Placer)
}

// A Placer knows where the payloads of pieces belong.
type Placer interface {
	// Place returns the memory to which the handler of this frame would copy the start of its n bytes, or nil. It
	// changes nothing. Poll then returns that memory as the payload, and keeps no hold on it.
	Place(h wire.Header, n int) []byte
}

// A Courier is a Link that can pass a descriptor to the other end, one at a time.
type Courier interface {
	// SendFile passes a copy of fd, which is there before any frame that is committed later. It reports whether
	// it could.
	SendFile(fd int) bool
	// AwaitFile has the next descriptor that comes kept. Any other is dropped.
	AwaitFile()
	// TakeFile undoes AwaitFile, and returns the descriptor for the caller to close, or -1 if none has come.
	TakeFile() int
}

// A Lender is a Link whose payloads stay where they are while its other half is used, and whose Reserve can be
// repeated. A frame of at most MaxAside bytes leaves the place of a longer reservation as it is.
type Lender interface {
	// Rewind has the next payloads take the memory of earlier ones, if the other end is done with all of them. Many links
	// that take turns then touch few pages. It moves a reservation.
	Rewind()
	// AwaitTaken asks for the descriptor to have an event once Taken is past a position that it has returned. It reports
	// false if the other end is of a release that cannot ring for that.
	AwaitTaken(position uint64) (rings bool)
	// Hangup is Close that leaves the payloads valid. No method but Close may follow.
	Hangup()
}

// MaxAside is explained at Lender.
const MaxAside = 512
