package msg

import (
	"cmp"
	"net"
	"slices"

	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
)

// restoreMessages puts messages that have lost their receives back in their places, and finds them other receives, oldest first.
func (e *Endpoint[P]) restoreMessages(messages []*match.Message[arrival[P]]) {
	slices.SortFunc(messages, func(a, b *match.Message[arrival[P]]) int { return cmp.Compare(a.Order(), b.Order()) })
	e.matcher.Restore(messages...)
	for _, m := range messages {
		m.Value.seekReceive()
	}
}

// restoreReceives does the same for receives that have lost their messages.
func (e *Endpoint[P]) restoreReceives(receives []*receive[P]) {
	slices.SortFunc(receives, func(a, b *receive[P]) int { return cmp.Compare(a.entry.Order(), b.entry.Order()) })
	receives = slices.DeleteFunc(receives, func(r *receive[P]) bool {
		if e.closed {
			r.cancelled = cmp.Or(r.cancelled, net.ErrClosed)
		}
		if r.cancelled != nil {
			r.finish(notify.Message[P]{}, r.cancelled)
			return true
		}
		return r.settle(e.matcher.FindMessage(r.entry.Pattern))
	})
	for _, r := range slices.Backward(receives) { // each then goes near the front of its queue
		r.enlist()
	}
}

// receiveErr returns what a directed receive gets once the connection has ended.
func (c *Conn[P]) receiveErr() error {
	if c.closed || c.alias != nil && c.alias.closed {
		return net.ErrClosed
	}
	return c.endErr
}

// endReceives drops the large messages of a connection that has ended, and fails its directed receives. It needs both locks.
func (c *Conn[P]) endReceives(why error) {
	c.endErr = c.conn.ReceiveErr()
	var unpaired []*receive[P]
	for _, a := range slices.Collect(c.announced.All()) {
		if r := a.drop(why); r != nil {
			unpaired = append(unpaired, r)
		}
	}
	c.ep.restoreReceives(unpaired)
	if c.stalled {
		c.showMessages()
	}
	for r := c.directed.Front(); r != nil; r = c.directed.Front() {
		r.Abort(c.receiveErr())
	}
}
