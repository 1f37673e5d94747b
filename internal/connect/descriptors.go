package connect

import (
	"syscall"

	"github.com/weft/weft/internal/sys"
)

// headroom is how many descriptors must be free for a handshake to go on: one for the link, and those that are opened
// after the handshake, when a dialler can no longer be told of the limit. The poller of a process's first stream
// takes three.
const headroom = 4

// leaveReserve is the Control function of every socket that is dialled or listens.
func leaveReserve(_, _ string, raw syscall.RawConn) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = sys.CheckDescriptor(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
