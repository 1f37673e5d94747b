//go:build linux

package provider

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// errnos has the number for each of Weft's errors. Where one wraps another, it comes first.
var errnos = [...]struct {
	err   error
	errno fi.Errno
}{
	{weft.ErrTruncated, fi.ETRUNC},
	{context.Canceled, fi.ECANCELED},
	{weft.ErrWithdrawn, fi.ECANCELED},
	{net.ErrClosed, fi.ECANCELED},
	{weft.ErrNoRegion, fi.EKEYREJECTED},
	{weft.ErrDenied, fi.EACCES},
	{weft.ErrPeerLost, fi.ECONNRESET},
	{io.EOF, fi.ECONNRESET},
	{weft.ErrOutOfRange, fi.EINVAL},
	{weft.ErrFull, fi.ENOBUFS},
	{errors.ErrUnsupported, fi.EOPNOTSUPP},
	{context.DeadlineExceeded, fi.ETIMEDOUT},
}

// Errno returns libfabric's number for an error, or 0 for nil.
func Errno(err error) fi.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[fi.Errno](err); ok {
		return errno
	}
	for _, e := range errnos {
		if errors.Is(err, e.err) {
			return e.errno
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fi.Errno(errno)
	}
	return fi.EIO
}

// peerEnded reports whether an operation has failed because its connection is gone.
func peerEnded(err error) bool { return errors.Is(err, weft.ErrPeerLost) || errors.Is(err, io.EOF) }
