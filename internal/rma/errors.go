package rma

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

var (
	errNoRead  = errs.Deniedf("the key does not give RemoteRead")
	errNoWrite = errs.Deniedf("the key does not give RemoteWrite")

	errOwnersMemory = fmt.Errorf("the owner cannot access its region: %w", errs.ErrBadMemory)
	errOwnersFile   = fmt.Errorf("%w: the region's file has shrunk or failed", syscall.EIO)

	faults = [...]error{
		wire.NoRegion:    errs.ErrNoRegion,
		wire.NoRight:     errs.Deniedf("the key does not give that right, says the peer"),
		wire.NoCap:       errs.Deniedf("the endpoints' capabilities do not allow that, says the peer"),
		wire.Beyond:      fmt.Errorf("%w: the range is not within the region, says the peer", errs.ErrOutOfRange),
		wire.Misaligned:  fmt.Errorf("%w: the atomic is misaligned in the owner's memory, or spans two of its buffers", errs.ErrOutOfRange),
		wire.Unsupported: fmt.Errorf("%w: the peer has no such atomic, or the region is a file", errors.ErrUnsupported),
		wire.Closing:     fmt.Errorf("%w: it is closing the connection", errs.ErrPeerLost),
	}
)

// errOfFail returns the error that a well-formed Fail frame stands for.
func errOfFail(h wire.Header) error {
	switch h.B {
	case wire.BadMemory:
		return errOwnersMemory
	case wire.BadFile:
		return errOwnersFile
	}
	return faults[h.A]
}

func errBeyond(off, n, size int64) error {
	return fmt.Errorf("%w: %d bytes at offset %d of a region of %d", errs.ErrOutOfRange, n, off, size)
}
