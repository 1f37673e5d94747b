package mad

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// A flight is a place in a client's window. The lower half of a request's transaction is the flight's serial number and
// then a byte for the try. So a late reply to an earlier try is as good as any, and word of its loss is not taken for the
// latest's.
type flight struct {
	batch *batch // nil if the place is free
	call  *Call
	to    Address // which a redirection changes
	asked Header

	destination destination // of the call, in whose window it counts

	serial   uint32
	tries    int
	free     int // those of them that do not count
	stale    int // those of them that went to an address from before a redirection
	deadline time.Time
	setback  error // of the latest try
}

const (
	maxTries = 255
	// maxTimeout is as good as for ever, and does not overflow when it is multiplied by the tries.
	maxTimeout = 365 * 24 * time.Hour
)

// fill sends the next calls, as far as the windows have room.
func (c *Client) fill() {
	for i := 0; i < len(c.flights); {
		f := &c.flights[i]
		if f.batch != nil {
			i++
			continue
		}
		b, call := c.nextCall()
		if call == nil {
			return
		}
		c.start(f, b, call)
	}
}

// nextCall takes a call from the first batch that can send one, and moves that batch to the back of the line.
func (c *Client) nextCall() (*batch, *Call) {
	for i, b := range c.batches {
		call := b.pop(c.hasRoom)
		if call == nil {
			continue
		}
		c.batches = slices.Delete(c.batches, i, i+1)
		if !b.allSent() {
			c.batches = append(c.batches, b)
		}
		return b, call
	}
	return nil, nil
}

// hasRoom reports whether the window of a destination has room for another request.
func (c *Client) hasRoom(to destination) bool {
	room := c.cfg.DestinationWindow
	for i := range c.flights {
		if f := &c.flights[i]; f.destination == to && f.batch != nil {
			room--
		}
	}
	return room > 0
}

func (c *Client) start(f *flight, b *batch, call *Call) {
	c.serial = (c.serial + 1) % (1 << 24)
	*f = flight{batch: b, call: call, to: call.To, destination: call.To.destination(), serial: c.serial}
	var err error
	if f.asked, err = call.header(); err != nil {
		f.land(err)
		return
	}
	c.try(f)
}

// header returns that of the call's request, or why there can be none.
func (call *Call) header() (Header, error) {
	h := Header{Version: 1, Method: cmp.Or(call.Method, Get), Modifier: call.Modifier}
	if call.Attribute == nil {
		return h, errors.New("mad: a call needs an attribute")
	}
	switch h.Class, h.Attribute = call.Attribute.Kind(); {
	case h.Method == Set && isReadOnly(call.Attribute):
		return h, errReadOnly
	case !call.To.directed():
	case h.Class != SubnetManagement:
		return h, errors.New("mad: only subnet management can take a directed route")
	case call.To.Route.Hops() > MaxHops:
		return h, fmt.Errorf("mad: a directed route has up to %d hops", MaxHops)
	default:
		h.Class = DirectedRoute
	}
	return h, nil
}

// try sends f's request once more, if it may.
func (c *Client) try(f *flight) {
	triesLeft := min(c.cfg.Tries-(f.tries-f.free), int(cmp.Or(f.call.MaxTries, maxTries))-f.tries)
	if triesLeft == 0 {
		f.land(fmt.Errorf("%w after %d tries", f.setback, f.tries))
		return
	}
	f.tries++
	f.asked.Transaction = uint64(f.serial)<<8 | uint64(f.tries)
	d, err := c.cfg.Pool.Get(c.port, f.to, Size)
	if err == nil {
		c.encode(f, d.Bytes())
		// The kernel drops a reply that comes after the timeout of its Send, so that covers all tries that are left. The
		// client's own timer starts the next.
		err = errors.Join(c.port.Send(d, time.Duration(triesLeft)*c.cfg.Timeout), c.cfg.Pool.Put(d))
	}
	switch {
	case err == nil:
		c.await(f, ErrNoReply, c.cfg.Timeout)
	case errors.Is(err, ErrExhausted):
		c.await(f, err, c.cfg.Timeout/8)
	default: // the port is at fault, and would fail the rest too
		c.abandon(f.batch, err)
	}
}

func (c *Client) encode(f *flight, b []byte) {
	f.asked.Put(b)
	f.call.Attribute.Encode(b[dataAt:])
	if f.asked.Class.isSubnetManagement() {
		be.PutUint64(b[mKeyAt:], c.cfg.MKey)
		clear(b[routeAt:])
	}
	if f.asked.Class == DirectedRoute {
		putRoute(b, f.to.Route)
	}
}

// await has f tried again after so long, for this reason.
func (c *Client) await(f *flight, setback error, wait time.Duration) {
	f.setback, f.deadline = setback, time.Now().Add(wait)
	c.wakeAt(f.deadline)
}

func (c *Client) wakeAt(t time.Time) {
	if !c.alarm.IsZero() && !t.Before(c.alarm) {
		return
	}
	if c.alarm = t; c.timer == nil {
		c.timer = time.AfterFunc(time.Until(t), c.wake)
	} else {
		c.timer.Reset(time.Until(t))
	}
}

func (c *Client) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm = time.Time{}
	for i, now := 0, time.Now(); i < len(c.flights); i++ {
		if f := &c.flights[i]; f.batch != nil && f.deadline.After(now) {
			c.wakeAt(f.deadline)
		} else if f.batch != nil {
			c.try(f)
		}
	}
	c.fill()
}

// take returns d to the pool before it sends another, or lets Do return.
func (c *Client) take(d Datagram, lost bool) {
	h, err := ReadHeader(d.Bytes())
	f := c.flightOf(h)
	answered := err == nil && f != nil && !lost && h.Method == Response
	latest := f != nil && uint32(h.Transaction) == uint32(f.asked.Transaction)
	if answered {
		clear(c.reply[:])
		copy(c.reply[:], d.Bytes()[min(dataAt, len(d.Bytes())):])
	}
	_ = c.cfg.Pool.Put(d) // the port has just got it there
	switch {
	case lost && latest:
		if time.Until(f.deadline) > c.cfg.Timeout/2 {
			f.free++
		}
		c.try(f)
	case !answered:
	case h.Status&(busy|redirect) == 0 && h.Status != 0:
		f.land(h.Status)
	case h.Status == 0:
		f.call.Attribute.Decode(c.reply[:])
		f.land(nil)
	case h.Status&busy != 0:
		if latest {
			c.await(f, h.Status, c.cfg.Timeout/8)
		}
	case int(uint8(h.Transaction)) > f.stale:
		f.setback, f.to, f.stale = h.Status, redirected(f.to, c.reply[:]), f.tries
		c.try(f)
	}
}

// flightOf returns nil for a reply that is too late, a duplicate, or to nothing that was asked.
func (c *Client) flightOf(h Header) *flight {
	for i := range c.flights {
		f := &c.flights[i]
		if f.batch != nil && f.serial == uint32(h.Transaction)>>8 && f.asked.Class == h.Class &&
			(f.asked.Attribute == h.Attribute || h.Status&redirect != 0) {
			return f
		}
	}
	return nil
}

// redirected reads the ClassPortInfo that a redirection carries. What that leaves zero stays as it was.
func redirected(a Address, info []byte) Address {
	if gid := netip.AddrFrom16([16]byte(info[8:])); !gid.IsUnspecified() {
		a.GID = gid
	}
	a.ServiceLevel, a.LID = info[25]>>4, cmp.Or(be.Uint16(info[28:]), a.LID)
	a.QP, a.QKey = be.Uint32(info[32:])&(1<<24-1), be.Uint32(info[36:])
	return a
}

func (f *flight) land(err error) {
	b := f.batch
	f.call.Err = err
	*f = flight{}
	if b.left--; b.left == 0 {
		b.done <- nil
	}
}
