package msg

import (
	"context"
	"math"
	"net"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Conn is the messages of one connection. It implements conn.Messages.
type Conn[P any] struct {
	ep     *Endpoint[P]
	conn   *conn.Conn
	source match.Source
	// cannotSend and cannotReceive say why the capabilities rule that out, or are nil.
	cannotSend, cannotReceive error
	footprint                 int // about the memory that the peer takes once it has left
	// The longest buffers that are written and read with a queue locked.
	maxQuickSend, maxQuickRead int

	// These change only under both locks.
	peer  P
	alias *Conn[P] // for the inbound half of a connection to oneself: the other half, as whose peer it appears

	// The connection's lock guards these.
	outbound[P]
	inbound[P]
	stats Stats

	// The endpoint's lock guards these.
	matching[P]
	updates updates[P]
	member  list.Link[Conn[P]]
}

// A Link is a transport's link with what the handshake learnt.
type Link struct {
	transport.Link
	Dialled    bool
	MaxMessage uint64 // of the other end; 0 for any
	Caps       caps.Pair
	Features   wire.Features // of the other end
	Footprint  int           // about the memory of the peer's handle
}

// Connect starts a connection on a link, with c as its messages. The connection owns the link unless there is an error. The
// peer can send no message until Admit.
func (e *Endpoint[P]) Connect(c *Conn[P], peer P, on *conn.Conn, memory conn.Memory, link Link) error {
	c.ep, c.conn, c.peer, c.footprint = e, on, peer, link.Footprint
	c.member.Value, c.starving.Value, c.updates.updated.Value = c, c, c
	c.cannotSend, c.cannotReceive = link.Caps.Outbound(caps.Message), link.Caps.Inbound(caps.Message)
	c.maxMessage = math.MaxInt - 1 // see totalLength
	if link.MaxMessage != 0 {
		c.maxMessage = int(min(link.MaxMessage, math.MaxInt-1))
	}
	if c.cannotSend != nil {
		c.maxMessage = -1
	}
	c.maxEager = min(c.maxMessage, wire.EagerSize)
	c.maxQuickSend, c.maxQuickRead = min(c.maxEager, maxLockedCopy), min(e.maxEager, maxLockedCopy)
	return on.Start(conn.Config{
		Scope: e.scope, Link: link.Link, Messages: c, Memory: memory, Dialled: link.Dialled, Features: link.Features,
		Linger: e.cfg.Linger, SweepPeriod: e.sweepPeriod(),
	}, c.join)
}

func (c *Conn[P]) join() error {
	e := c.ep
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	c.source = e.matcher.NewSource()
	e.conns.Push(&c.member)
	return nil
}

// Admit lets the peer send. On the listener's side, it is what the dialler waits for.
func (c *Conn[P]) Admit() {
	c.conn.Lock()
	defer c.conn.Unlock()
	c.conn.Admit()
	c.owesCredit = true
	c.conn.Transmit(0)
}

// AwaitAdmission waits until the peer has admitted this end. If it fails, the connection has ended. It leaves
// messages behind only if the peer had admitted it after all, and so takes them for delivered.
func (c *Conn[P]) AwaitAdmission(ctx context.Context) error {
	c.conn.Lock()
	defer c.conn.Unlock()
	err := c.conn.AwaitAdmission(ctx)
	if err != nil && !c.conn.AdmittedByPeer() {
		c.ep.mu.Lock()
		c.ep.dropMessages(c.source)
		c.unlockEndpoint()
	}
	return err
}

// SetAlias makes c, the inbound half of a connection to oneself, appear as the other half in the messages that it receives.
// It calls also with c's lock held.
func (c *Conn[P]) SetAlias(other *Conn[P], also func()) {
	c.conn.Lock()
	defer c.conn.Unlock()
	c.ep.mu.Lock()
	c.peer, c.alias = other.peer, other
	c.unlockEndpoint()
	also()
}

// Receive implements conn.Protocol.
func (c *Conn[P]) Receive(h wire.Header, payload []byte) error {
	if h.Own {
		c.onNICNews(h, payload)
		return nil
	}
	if c.stalled {
		c.endStall()
	}
	switch h.Kind {
	case wire.Offer:
		return c.onOffer(h.A, h.B, payload)
	case wire.Data:
		return c.onData(h.A, h.B, payload)
	case wire.Withdraw:
		return c.onWithdraw(h.A, h.B)
	case wire.Source:
		return c.onSource(h.A, h.B, payload)
	case wire.Pull, wire.PullAhead, wire.Pause, wire.Done:
		return c.onAnswer(h)
	case wire.Credit:
		return c.onCredit(h.A)
	case wire.Starved:
		return c.onStarved(h.A)
	case wire.Ping:
		c.owesCredit = true
		c.conn.MarkBacklog()
		return nil
	}
	return errs.Protocolf("a frame of kind %d has no place here", h.Kind)
}

func (c *Conn[P]) onNICNews(h wire.Header, payload []byte) {
	if h.Kind == wire.Data {
		c.onFetched(h.A, h.B, payload)
	} else {
		c.onKeyNews(h.A, h.B)
	}
}

// Place implements transport.Placer.
func (c *Conn[P]) Place(h wire.Header, n int) []byte { return c.announced.Get(h.A).place(h.B, n) }

// Busy implements conn.Protocol.
func (c *Conn[P]) Busy() bool { return c.pending > 0 }

// BeginClose implements conn.Protocol. Transfers to this end go on, unless the endpoint is closing too.
func (c *Conn[P]) BeginClose() (interrupted int) {
	for _, s := range c.sends() {
		if !s.Posted() && !s.irrevocable() && !s.ending {
			interrupted++
			s.Abort(net.ErrClosed)
		}
	}
	c.ep.mu.Lock()
	defer c.unlockEndpoint()
	c.closed = true
	if c.ep.closed {
		for a := range c.announced.All() {
			if a.receive != nil {
				a.receive.Abort(net.ErrClosed)
			}
		}
	}
	return interrupted
}

// End implements conn.Protocol.
func (c *Conn[P]) End(err error) (dropped int, failed error) {
	for _, s := range c.sends() {
		if !s.ending || s.outcome != nil {
			dropped++
		}
		s.Abort(err)
	}
	c.keys = nil
	for id := range c.loans {
		c.returnLoan(id)
	}
	for r := c.pulls.Front(); r != nil; r = c.pulls.Front() {
		r.message.stopPull()
	}
	c.ep.current.CompareAndSwap(c, nil)
	c.ep.mu.Lock()
	c.endReceives(err)
	c.leaveBudget()
	c.unlockEndpoint()
	c.control = controlQueue{}
	c.trim()
	return dropped, nil
}

// Ended implements conn.Messages. The endpoint lists the connection until now, so that its Close waits for all of this.
func (c *Conn[P]) Ended() {
	e := c.ep
	e.cfg.OnEnd(c.peer, c.conn.Err())
	stats := c.linkStats()
	e.mu.Lock()
	defer c.unlockEndpoint()
	e.conns.Remove(&c.member)
	e.totals.add(stats)
	if loss := c.conn.Loss(); e.closed && loss != nil {
		e.losses = append(e.losses, loss)
	}
}
