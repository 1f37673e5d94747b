// Package errs holds the sentinel errors that every layer wraps. Package weft exports and documents them.
package errs

import (
	"errors"
	"fmt"
	"syscall"
)

// The sentinels. Like those of the standard library they have no prefix, which is for whoever names the operation.
var (
	ErrFull       = errors.New("full, try again")
	ErrEmpty      = errors.New("no message, try again")
	ErrPeerLost   = errors.New("peer lost")
	ErrDenied     = errors.New("denied")
	ErrOutOfRange = errors.New("out of range")
	ErrProtocol   = errors.New("protocol violation")
	ErrTruncated  = errors.New("weft: the message was longer than the buffer, and its end is lost")
	ErrWithdrawn  = errors.New("message withdrawn by its sender")

	ErrNoRegion = Deniedf("the key is wrong, or its region is closed")

	// ErrHangup is the ErrPeerLost of a link whose other end has gone.
	ErrHangup = fmt.Errorf("%w: it ended without closing", ErrPeerLost)

	// ErrBadMemory and ErrClosedMemory are for a program's memory that cannot be used.
	ErrBadMemory    = fmt.Errorf("%w: the memory is read-only, unmapped, or beyond the end of its mapped file", syscall.EFAULT)
	ErrClosedMemory = fmt.Errorf("%w: the memory belongs to a Region or a Remote that is closed", syscall.EFAULT)
)

// Protocolf describes something that a peer must never do, as an ErrProtocol.
func Protocolf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// Deniedf describes something that one end does not allow, as an ErrDenied.
func Deniedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDenied, fmt.Sprintf(format, args...))
}
