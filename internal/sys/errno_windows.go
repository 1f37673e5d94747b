package sys

import (
	"errors"

	"golang.org/x/sys/windows"
)

// Refused reports whether err says that nobody listens.
func Refused(err error) bool { return errors.Is(err, windows.WSAECONNREFUSED) }

// Reset reports whether err says that the other end has hung up.
func Reset(err error) bool {
	return errors.Is(err, windows.WSAECONNRESET) || errors.Is(err, windows.WSAECONNABORTED)
}
