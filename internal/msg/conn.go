package msg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// One turn of a connection takes in at most this much, and streams as much, so that others get theirs.
const (
	turnFrames = 64
	turnBytes  = 256 << 10
)

// A Conn is the protocol on the link to one peer.
type Conn[P any] struct {
	ep       *Endpoint[P]
	engine   *progress.Engine
	link     transport.Link
	guarded  transport.Guarded // the same link, for buffers that may fault
	socket   transport.Socket  // the same link, if it is one
	nic      transport.NIC     // likewise
	hub      *notify.Hub[P]
	handle   progress.Handle
	peer     P
	source   match.Source
	stats    Stats
	rider    Rider
	features wire.Features // of the peer
	alias    *Conn[P]      // for the inbound half of a connection to oneself: the other half, as whose peer it appears

	outbound[P]
	inbound[P]
	ending

	cannotSend, cannotReceive error // why the capabilities rule that out, or nil

	dialled   bool
	admitted  bool // this end lets the peer send
	credited  bool // the peer has let this end send
	servicing bool
	changed   progress.Cond // it was credited, was flushed, or ended
	drained   progress.Cond // it is closing and has no operation left, or has ended

	// In the lists of ep.
	member, active list.Link[Conn[P]]
	starving       list.Place[Conn[P]]
}

// A Link is a transport's link with what the handshake learnt.
type Link struct {
	transport.Link
	Dialled    bool
	MaxMessage uint64 // of the other end; 0 for any
	Caps       caps.Pair
	Rider      Rider
	Features   wire.Features // of the other end
	Footprint  int           // about the memory of the peer's handle
}

// Connect starts c on a link, which it owns unless there is an error. The peer can send no message until
// Admit.
func (e *Endpoint[P]) Connect(c *Conn[P], peer P, link Link) error {
	e.engine.Lock()
	defer e.engine.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	c.ep, c.engine, c.link, c.peer, c.dialled = e, e.engine, link.Link, peer, link.Dialled
	c.hub, c.source, c.done = e.scope.Hub, e.matcher.NewSource(), make(chan struct{})
	c.member.Value, c.starving.Value, c.active.Value = c, c, c
	c.rider, c.cannotSend, c.cannotReceive = link.Rider, link.Caps.Outbound(caps.Message), link.Caps.Inbound(caps.Message)
	c.features, c.footprint, c.maxMessage = link.Features, link.Footprint, math.MaxInt
	if link.MaxMessage != 0 {
		c.maxMessage = int(min(link.MaxMessage, math.MaxInt))
	}
	if c.cannotSend != nil {
		c.maxMessage = -1
	}
	c.guarded.Link = link.Link
	c.nic, _ = link.Link.(transport.NIC)
	if c.socket, _ = link.Link.(transport.Socket); c.socket != nil {
		c.socket.SetPlacer(c)
	}
	if err := e.engine.Add(&c.handle, c.link, c); err != nil {
		return err
	}
	e.conns.Push(&c.member)
	return nil
}

// Admit lets the peer send. On the listener's side, it is what the dialler waits for.
func (c *Conn[P]) Admit() {
	c.engine.Lock()
	defer c.engine.Unlock()
	c.admitted, c.owesCredit = true, true
	c.post()
}

// ErrDuplicate ends a connection that one end has turned away because they have one already.
var ErrDuplicate = errors.New("there is a connection to that endpoint already")

// Refuse turns the peer away instead.
func (c *Conn[P]) Refuse(reason string) {
	c.refuse(wire.Header{Kind: wire.Refuse}, wire.Reason(reason))
}

// RefuseDuplicate is Refuse that gives the peer ErrDuplicate.
func (c *Conn[P]) RefuseDuplicate() { c.refuse(wire.Header{Kind: wire.Refuse, A: 1}, nil) }

func (c *Conn[P]) refuse(h wire.Header, reason []byte) {
	c.engine.Lock()
	defer c.engine.Unlock()
	if c.writable() {
		c.link.WritePiece(h, reason)
	}
	c.cutOff()
}

// ReceiveBy makes twin, the other end of c within the same endpoint, pass for c in the messages that it receives.
// It calls also with the lock held.
func (c *Conn[P]) ReceiveBy(twin *Conn[P], also func()) {
	c.engine.Lock()
	defer c.engine.Unlock()
	twin.peer, twin.alias = c.peer, c
	also()
}

// AwaitWelcome waits until the peer has admitted this end. If it fails, the connection has ended. It leaves
// messages behind only if the peer had admitted it after all, and so takes them for delivered.
func (c *Conn[P]) AwaitWelcome(ctx context.Context) (err error) {
	c.engine.Lock()
	defer c.engine.Unlock()
	for err == nil && !c.credited {
		if err = c.err; err == nil {
			err = c.engine.Await(ctx, &c.changed)
		}
	}
	for err == nil && c.err == nil && c.wasBlocked { // until its own credit has left, without which the peer cannot send
		err = c.engine.Await(ctx, &c.changed)
	}
	if err != nil {
		if c.cutOff(); !c.credited {
			c.ep.dropMessages(c.source)
		}
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the listener closed the connection", errs.ErrDenied)
	}
	return err
}

// sentUnwelcomed reports whether the peer has messages that it drops if the connection ends now.
func (c *Conn[P]) sentUnwelcomed() bool { return !c.admitted && c.lastEager != 0 }

func (c *Conn[P]) welcomed() bool { return c.credited || !c.dialled }

// Service implements progress.Source.
func (c *Conn[P]) Service() progress.Status {
	c.servicing = true
	c.markActive()
	status, err := c.takeFrames()
	if (err != nil || c.cut || c.heardGoodbye) && c.ends(err) {
		return progress.Ended
	}
	if c.backlog || c.account.low() {
		status |= c.transmit(turnBytes, 0)
	}
	c.servicing = false
	return status
}

// takeFrames handles the frames that have come.
func (c *Conn[P]) takeFrames() (status progress.Status, err error) {
	wanted := c.ep.matcher.HasReceives()
	for frames, bytes := 0, 0; frames < turnFrames && bytes < turnBytes; frames++ {
		h, payload, err := c.link.Poll()
		if h.Kind == 0 {
			return status, err
		}
		if c.stalled {
			c.resume()
		}
		if err := c.take(h, payload); err != nil {
			return status, err
		}
		c.link.Release()
		status = progress.Worked
		bytes += len(payload)
		// The next message is better left in the link, from where the next receive gets it with one copy.
		if wanted && !c.ep.matcher.HasReceives() && h.Kind == wire.Eager {
			break
		}
	}
	return status, nil
}

// Place implements transport.Placer.
func (c *Conn[P]) Place(h wire.Header, n int) []byte {
	if h.Kind == wire.Data {
		return c.announced.Get(h.A).place(h.B, n)
	}
	if !c.admitted {
		return nil
	}
	return c.rider.Place(h, n)
}

func (c *Conn[P]) take(h wire.Header, payload []byte) error {
	if h.Own {
		return c.onMoved(h, payload)
	}
	switch h.Kind {
	case wire.Eager:
		return c.onEager(h.A, payload)
	case wire.Offer:
		return c.onOffer(h.A, h.B)
	case wire.Data:
		return c.onData(h.A, h.B, payload)
	case wire.Withdraw:
		return c.onWithdraw(h.A, h.B)
	case wire.Source:
		return c.onSource(h.A, h.B, payload)
	case wire.Pull, wire.Pause, wire.Done:
		return c.onAnswer(h)
	case wire.Credit:
		return c.onCredit(h.A)
	case wire.Starved:
		return c.onStarved(h.A)
	case wire.Ping:
		c.owesCredit, c.backlog = true, true
		return nil
	case wire.Refuse:
		if !c.credited && h.A == 1 {
			return ErrDuplicate
		} else if !c.welcomed() {
			return fmt.Errorf("%w by the listener: %q", errs.ErrDenied, string(payload[:min(len(payload), wire.MaxReason)]))
		}
	}
	if h.Kind.IsForMemory() {
		return c.onRiderFrame(h, payload)
	}
	return errs.Protocolf("a frame of kind %d has no place here", h.Kind)
}
