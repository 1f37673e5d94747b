package conn

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// Mapped is what messages need to know of the memory that both ends map.
type Mapped interface {
	// Locate reports where buf lies, if that is in a region whose file the peer was given.
	Locate(buf []byte) (wire.Place, bool)
	// Resolve returns n bytes of the peer's, which are valid while the connection is locked. It returns the zero Mapping unless
	// this end maps them, and their region is open.
	Resolve(p wire.Place, n uint64) Mapping
	// Lend keeps the buffer in which buf lies from being handed out again. It returns nil unless that is of a pool for this peer.
	Lend(buf []byte) Loan
}

// A Mapping is some bytes of a peer's region.
type Mapping struct {
	Bytes  []byte
	File   *sys.Shared
	Closed *atomic.Uint64 // it is 0 until the owner closes the region
}

// A Loan is one use of a pool's buffer.
type Loan interface {
	// Return needs the connection's lock.
	Return()
}

// Mapped returns the connection's remote memory, as a place for messages.
func (c *Conn) Mapped() Mapped { return c.memory }
