package msg

import (
	"context"

	"github.com/weft/weft/internal/wire"
)

// Flush waits until every completed send needs nothing more from this process.
func (c *Conn[P]) Flush(ctx context.Context) error {
	on := c.conn
	c.ep.engine.HearDoorbells()
	on.Lock()
	defer on.Unlock()
	on.ServiceNow()
	if on.Socket != nil && on.Writable() && on.Link.State().Taken < c.lastEager {
		c.ping() // a socket that is closed by a crash may drop what it has not sent
	}
	return on.AwaitDelivery(ctx, c.lastEager)
}

// ping asks the peer for a frame, which also tells what it has taken.
func (c *Conn[P]) ping() {
	c.pinged = c.control.supersede(c.pinged, wire.Header{Kind: wire.Ping})
}

// Ping sends a frame, so that a connection whose other end is gone finds out.
func (c *Conn[P]) Ping() {
	c.conn.Lock()
	defer c.conn.Unlock()
	if c.conn.Writable() {
		c.ping()
		c.conn.Transmit(0)
	}
}
