package queue

import (
	"errors"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// Errors wrap these, for errors.Is, or else [weft.ErrDenied] (a wrong token, a missing right), [weft.ErrOutOfRange]
// (a size or a count beyond its limit), [weft.ErrProtocol], [errors.ErrUnsupported] (the host is too old for the call),
// io.EOF, net.ErrClosed or the error of a context.
var (
	// ErrFull means that the queue or its pool has no room now. It is [weft.ErrFull].
	ErrFull = weft.ErrFull
	// ErrEmpty means that the queue has no item now.
	ErrEmpty = codec.ErrEmpty
	// ErrNotFound and ErrExists mean that the host has no queue of that name, and that it has one already.
	ErrNotFound = codec.ErrNotFound
	ErrExists   = codec.ErrExists
	// ErrInvalid means a bad name, settings that contradict each other, or a route that cannot be.
	ErrInvalid = codec.ErrInvalid
	// ErrWriteClosed means that the queue was closed for writing.
	ErrWriteClosed = codec.ErrWriteClosed
	// ErrNotHeld means that a buffer or an item is not this client's: it never was, or it has been passed on.
	ErrNotHeld = codec.ErrNotHeld
	// ErrHoldExpired means that an item was held for longer than [Config.MaxHold], and has gone back to its queue. It wraps
	// ErrNotHeld. The item's bytes stay valid, and keep their place in the pool, until it is acknowledged or handed back.
	ErrHoldExpired = codec.ErrHoldExpired

	// ErrStale means that a handle has lost its queue for good, and will never reach another of the same name.
	ErrStale = codec.ErrStale
	// ErrDestroyed, ErrHostLost and ErrEvicted tell why. Each wraps ErrStale.
	ErrDestroyed = codec.ErrDestroyed
	ErrHostLost  = codec.ErrHostLost
	ErrEvicted   = codec.ErrEvicted

	// ErrOutcomeUnknown means that the host was asked and has not answered: it is gone, or the call's context has ended
	// and [ClientConfig.Grace] has passed. The call may have taken effect, or still do so. Its buffers and items are
	// no longer the caller's.
	ErrOutcomeUnknown = errors.New("queue: the outcome is unknown")
)

var errNoDomain = codec.Because(ErrInvalid, "the domain is nil")
