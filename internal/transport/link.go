// Package transport defines the Link, which is all that the layers above know of a transport.
package transport

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/wire"
)

// A Link is a reliable, ordered, two-way carrier of frames. No method blocks. It may also be a Ring, a Socket or a NIC.
//
// Its user runs one method at a time, except for Ready: any goroutine may call that at any time before Close, so that
// polling needs no lock.
type Link interface {
	// Write adds a frame of at most wire.MaxPayload or PieceSize bytes. It returns a position that grows with every frame,
	// or 0 if there is no room or the link has failed. A long payload starts on its way at once. Unless the frame is sent
	// already, Flush follows.
	Write(h wire.Header, payload []byte) (position uint64, sent bool)
	// Reserve and Commit are Write in two steps, between which the caller fills in the payload. A reservation that is not
	// committed has no effect.
	Reserve(h wire.Header, n int) (payload []byte, ok bool)
	Commit() (position uint64)
	// Flush sends the frames that were written, and reports whether they need nothing more from this process. If they do,
	// the link needs another Flush once it is Writable. The error says why no more frames can be sent.
	Flush() (sent bool, err error)
	// PieceSize returns the length of the pieces in which so many bytes are best sent. It never falls with the length.
	PieceSize(length int) int
	// Shutdown tells the other end that this one is stopping. It needs no room.
	Shutdown(Shutdown)

	// Poll returns the oldest frame, or one of Kind 0 if none has come. The header is a private copy. The payload is valid
	// until Release, and a hostile peer may change it meanwhile. Unless the frame is a piece, it may be left for a later Poll.
	//
	// After the last frame the error is io.EOF, once, if the other end has called Shutdown. When that end is gone or has
	// broken the link, it wraps ErrPeerLost or ErrProtocol.
	Poll() (h wire.Header, payload []byte, err error)
	// Release removes the frame that Poll has just returned, and gives its room back to the other end.
	Release()
	// Read is Poll, a copy to buf and Release in one, for a frame of this kind that fits, and whose A equals a outside the
	// bits of ignore. It returns its A, its B and the length. Any other frame stays, and the length is -1. buf is at most
	// wire.MaxPayload long.
	Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA, b uint64, n int)

	// Ready reports whether the link is one of the things wanted: Readable if Poll has something to return, and Writable if
	// room has appeared since it ran short.
	Ready(want Events) bool
	// Arm asks for one event on the descriptor when the link becomes ready, and reports false if it is ready already.
	// Arm(0) withdraws the request.
	Arm(want Events) bool
	// Notice handles the events of the descriptor.
	Notice(Events)

	// State can cost a cache miss.
	State() State
	// Configure precedes the first frame.
	Configure(Options)
	// Trim frees buffers that were hardly used since the last call. With keepNext it spares the place that is reserved.
	// It is called about once a second until it reports done, and again once the link has been used or has had an event.
	// Bytes that wait for a reader stay, and do not keep it from being done.
	Trim(keepNext bool) (done bool)
	// Close frees the link. Unless Shutdown came first, the other end takes it for a crash.
	Close() error
}

// Events is what can happen to a link and to its descriptor.
type Events uint8

// The events.
const (
	Readable Events = 1 << iota
	Writable
	Hangup // the other end has closed the descriptor, or it has failed

	// Answered, in Arm, says that the caller waits for the other end's engine. That end's doorbell is then rung if it has
	// not read every frame.
	Answered
)

// A Shutdown is a step in ending a link.
type Shutdown uint8

// The steps, in the order in which they are taken.
const (
	EndFrames Shutdown = iota // no frame follows
	Leave                     // the Close that follows is on purpose
)

// State is what a link knows of its two ends.
type State struct {
	Descriptor int    // that has the link's events
	Written    uint64 // the position behind the last frame
	Taken      uint64 // the position up to which the other end is known to have the frames
	Rings      uint64 // how often this end has rung the other's doorbell
	Left       bool   // the other end has sent Leave; this is known once Poll has reported its end
	Err        error  // as from Flush
}

// Options are the settings of a link. A link ignores those that do not apply to it.
type Options struct {
	// Placer, unless nil, lets a socket read long pieces straight to where they belong.
	Placer Placer
	// Buffer, unless 0, is about how many bytes the link holds that the other end has not taken.
	Buffer int
	// Gather has a NIC take short frames while it has no credit for a packet, to leave together at a later Flush. Without
	// it, a NIC holds only a few dozen frames that were flushed one by one.
	Gather bool
	// OnReady is called after each event of a socket on a system that has no descriptors to poll. It must not block.
	OnReady func()
}

// A Placer knows where the payloads of pieces belong.
type Placer interface {
	// Place returns the memory to which the handler of this frame would copy the start of its n bytes, or nil. Poll then
	// returns that memory as the payload, and keeps no reference to it.
	Place(h wire.Header, n int) []byte
}

// A Socket is a Link whose frames pass through the kernel. So every poll and every flush costs a system call, and
// frames that were flushed can still be lost if this process dies.
type Socket interface {
	Link
	// Observe tells the link what the caller has found by polling the descriptor, or assumes. Like Ready, which knows only
	// what it was told, it needs no lock.
	Observe(Events)
	// Buffered reports whether a Read, for Readable, or a short Write, for Writable, would make no system call.
	Buffered(Events) bool
	// Hold follows a post, of which so many are unfinished. It reports whether more are likely to follow at once, so that
	// the frames should wait for them. The caller then flushes soon. now is from sys.Now.
	Hold(unfinished int, now time.Duration) bool
	// Settle is for a link that is to be closed. It sends what is left, and reports whether closing would now lose
	// nothing. Only Drop, State and Close may follow.
	Settle() (done bool)
	// Drop throws away what has come, up to a limit, and returns how much. The other end is never told that it was taken.
	Drop() (bytes int)
}

// A Ring is a Link in shared memory. Its payloads stay where they are while its other direction is used, and its Reserve
// can be repeated. A frame of at most MaxInline bytes leaves the place of a longer reservation as it is.
type Ring interface {
	Link
	// WriteMany writes an Eager frame for each message, up to the first that is Sync, is longer than MaxMany, may fault or finds
	// no room. It returns their number, and the position behind the last. Flush follows.
	WriteMany(batch []wire.Outgoing) (written int, position uint64)
	// ReadMany is Read for Eager frames of up to MaxMany bytes, each to the place behind the last in buf, which cannot fault. It
	// describes them in out, and returns their number.
	ReadMany(a, ignore uint64, buf []byte, out []Frame) (read int)
	// NextTag returns the A of the next frame if that is an Eager one, and changes nothing.
	NextTag() (tag uint64, ok bool)
	// Watch spins until there may be a frame or stop is not 0, for at most so many polls of some 30 ns each.
	Watch(polls int, stop *atomic.Int32) (polled int)
	// Fill copies a payload to the place that Reserve has returned, in the way that is fastest for the two processors.
	Fill(place, payload []byte)
	// Prefetch is a hint that there is nothing to do until a piece is asked for.
	Prefetch()
	// Rewind has the next payloads reuse the memory of earlier ones, if the other end is done with all of them. Many links
	// that take turns then touch few pages. It moves a reservation.
	Rewind()
	// AwaitTaken asks for an event once State.Taken is past a position. It reports false if the other end is of a release
	// that cannot ring for that.
	AwaitTaken(position uint64) (rings bool)
	// Hangup is Close that leaves the payloads valid. No method but Close may follow.
	Hangup()

	// CountWithdrawal tells the other end at once, and ahead of the frames, that one more Withdraw is coming. Withdrawals
	// returns how often the other end has done so. It includes any call that came before a write which this end has seen.
	CountWithdrawal()
	Withdrawals() uint64

	// SendFile passes a copy of fd to the other end, where it arrives before any later frame. It reports whether it could.
	SendFile(fd int) bool
	// AwaitFile has the next descriptor that comes kept. Any other is dropped.
	AwaitFile()
	// TakeFile undoes AwaitFile, and returns the descriptor for the caller to close, or -1 if none has come.
	TakeFile() int
}

// These are explained at Ring.
const (
	MaxMany   = wire.MinBuffer // so that they all cost the same credit
	MaxInline = 512
)

// A Frame describes one that has been read.
type Frame struct {
	A, B uint64
	Len  int
}
