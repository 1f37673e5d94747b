package weft

import "github.com/weft/weft/internal/errs"

// Errors wrap these, for [errors.Is], or else [io.EOF], [io.ErrShortBuffer], [net.ErrClosed],
// [errors.ErrUnsupported], the error of a context, or syscall.EFAULT for a buffer or a region whose memory faults.
var (
	// ErrFull is back-pressure: nothing was posted. Try again when some operations have completed.
	ErrFull = errs.ErrFull
	// ErrEmpty means that [Endpoint.TryRecv] has found no message.
	ErrEmpty = errs.ErrEmpty
	// ErrPeerLost means that the peer is gone: it died, or, for a send, it closed the connection.
	ErrPeerLost = errs.ErrPeerLost
	// ErrDenied means that one end does not let the other in, or that a key, its rights or the endpoints'
	// capabilities do not allow an operation.
	ErrDenied = errs.ErrDenied
	// ErrNoRegion is the ErrDenied of a key that is wrong, or whose region has been closed. It wraps that.
	ErrNoRegion = errs.ErrNoRegion
	// ErrOutOfRange means that a size, a range or a setting is beyond its limit, or an atomic is misaligned.
	ErrOutOfRange = errs.ErrOutOfRange
	// ErrProtocol means that the other end broke the protocol, or speaks another version of it.
	ErrProtocol = errs.ErrProtocol
	// ErrTruncated means that a message was received, but only as much of it as fits. See [Incoming.Truncate].
	ErrTruncated = errs.ErrTruncated
	// ErrWithdrawn means that the sender of a claimed message cancelled it.
	ErrWithdrawn = errs.ErrWithdrawn
)
