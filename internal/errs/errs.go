// Package errs holds the sentinel errors that every layer wraps. Package weft exports and documents them.
package errs

import (
	"errors"
	"fmt"
)

// The sentinels.
var (
	ErrFull       = errors.New("weft: full, try again")
	ErrPeerLost   = errors.New("weft: peer lost")
	ErrDenied     = errors.New("weft: denied")
	ErrOutOfRange = errors.New("weft: out of range")
	ErrProtocol   = errors.New("weft: protocol violation")
	ErrWithdrawn  = errors.New("weft: message withdrawn by its sender")

	// ErrHangup is the ErrPeerLost of a link whose other end has gone.
	ErrHangup = fmt.Errorf("%w: it ended without closing", ErrPeerLost)
)

// Protocolf describes something that a peer must never do, as an ErrProtocol.
func Protocolf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// Deniedf describes something that one end does not allow, as an ErrDenied.
func Deniedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDenied, fmt.Sprintf(format, args...))
}
