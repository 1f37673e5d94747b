//go:build linux && !portable

package enginetest

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/transport"
)

// A socket is a Link as a transport.Socket. It holds frames back for as long as it has others to read.
type socket struct{ *Link }

func (socket) Observe(transport.Events)       {}
func (s socket) Hold(int, time.Duration) bool { return s.Unread() > 0 }
func (socket) Settle() (done bool)            { return true }
func (socket) Drop() (bytes int)              { return 0 }

// Notice empties the doorbell, since a socket is reported for as long as its descriptor is readable.
func (s socket) Notice(transport.Events) {
	var count [8]byte
	_, _ = unix.Read(s.State().Descriptor, count[:]) // it may be empty
}

func (s socket) Buffered(want transport.Events) bool {
	return want == transport.Writable || s.Unread() > 0
}
