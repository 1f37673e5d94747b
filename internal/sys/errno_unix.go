//go:build !windows

package sys

import (
	"errors"
	"syscall"
)

// Refused reports whether err says that nobody listens.
func Refused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

// Reset reports whether err says that the other end has hung up.
func Reset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
