package stream

import (
	"cmp"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
)

const (
	defaultBacklog = 1024
	maxBufferSize  = 1 << 30
)

// Config is the settings of a listener or a dialler. A nil Config, and each zero field, means the default. [Listen]
// and [Dial] copy it, and keep only what TLS, RDMA and Logger point to.
type Config struct {
	_ struct{}

	weft.Config

	// BufferSize is about how many bytes this end can write before the other reads. Less than 128 KiB counts as 128 KiB.
	// On shared memory the default of 1 MiB is also the most. Over TCP it fixes the sizes of the socket's buffers, which the
	// kernel otherwise tunes. Over RDMA it has no effect.
	BufferSize int
	// Backlog is how many connections may wait for Accept. A dialler beyond that waits, for at most the listener's
	// PeerTimeout. The default is 1,024.
	Backlog int
}

// settings is a checked Config.
type settings struct {
	*connect.Config
	bufferSize, backlog int
}

func (c *Config) resolve() (s settings, err error) {
	c = cmp.Or(c, &Config{})
	if c.BufferSize < 0 || c.BufferSize > maxBufferSize || c.Backlog < 0 {
		return s, fmt.Errorf("%w: Config.BufferSize is from 0 to %d, and Config.Backlog cannot be negative", weft.ErrOutOfRange, maxBufferSize)
	}
	s.bufferSize, s.backlog = c.BufferSize, cmp.Or(c.Backlog, defaultBacklog)
	s.Config, err = connect.NewConfig(&c.Config)
	return s, err
}
