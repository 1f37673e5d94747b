package weft

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"reflect"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/pairing"
	"github.com/weft/weft/internal/rma"
)

// A Peer is a connection to another endpoint. Once it has ended it holds no descriptor or mapping, closed
// or not, except those of its open Remotes.
type Peer struct {
	conn     conn.Conn
	messages msg.Conn[*Peer]
	memory   rma.Link[*Peer]
	info     PeerInfo
	member   pairing.Member[*Peer]
	inbox    *msg.Conn[*Peer] // on which its messages come: messages, unless it is the endpoint itself
}

// PeerInfo says who a peer is and how it is reached.
type PeerInfo struct {
	_ struct{}

	Transport string // "shm", "rdma" or "tcp"
	Route     string // why that transport and no faster one, in words; for RDMA also the two ports, and why those
	Addr      string // of the listener through which the two ends met
	Inbound   bool   // the peer dialled

	// Name and ID are what the peer says of its endpoint: its [EndpointConfig.Name], which can be any bytes,
	// and a random number that all its connections share.
	Name string
	ID   [16]byte
	// Caps is what the peer's endpoint declares, with what that leaves unsaid filled in.
	Caps Caps

	// PID, UID and GID are what the kernel says of the peer's process. PID is 0 if that is in a PID namespace
	// that this process cannot see. Over TCP they are 0, -1 and -1.
	PID, UID, GID int

	// RemoteAddr is the peer's end of the TCP connection on which the two met, and TLS the state of that, if it was
	// secured. Both stay after a move to shared memory.
	RemoteAddr netip.AddrPort
	TLS        *tls.ConnectionState
}

func (e *Endpoint) newPeer(c *connect.Conn, dialled bool) (*Peer, error) {
	declared := caps.Pair{Local: caps.Set(e.hello.Caps), Peer: caps.Set(c.Hello.Caps)}
	p := &Peer{info: PeerInfo{
		Transport: c.Transport, Route: c.Route, Addr: c.Addr.String(), Inbound: !dialled,
		Name: c.Hello.Name, ID: c.Hello.ID, Caps: Caps(declared.Peer.Effective()), PID: c.PID, UID: c.UID, GID: c.GID,
		RemoteAddr: c.Remote, TLS: c.TLS,
	}}
	p.inbox = &p.messages
	p.member = pairing.Member[*Peer]{Peer: p, Conn: &p.conn, Messages: &p.messages, Identity: c.Identity, ID: c.Hello.ID}
	e.memory.Connect(&p.memory, p, &p.conn, c.Link, declared)
	p.memory.SetUser(c.UID)
	err := e.messages.Connect(&p.messages, p, &p.conn, &p.memory, msg.Link{
		Link: c.Link, Dialled: dialled, MaxMessage: c.Hello.MaxMessage, Caps: declared,
		Features: c.Hello.Features, Footprint: p.footprint(),
	})
	if err != nil {
		_ = c.Link.Close() // nothing was sent on it
		return nil, err
	}
	return p, nil
}

// footprint returns about the memory that p takes once its connection has ended. A parsed certificate takes several times
// its length.
func (p *Peer) footprint() int {
	bytes := int(reflect.TypeFor[Peer]().Size()) + 1<<10 + len(p.info.Name) + len(p.info.Route)
	if state := p.info.TLS; state != nil {
		bytes += 2 << 10
		for _, c := range state.PeerCertificates {
			bytes += 2<<10 + 4*len(c.Raw)
		}
	}
	return bytes
}

// Info says who the peer is. It never changes.
func (p *Peer) Info() PeerInfo { return p.info }

// String names the peer for a log, as in "worker-3" at shm://jobs.
func (p *Peer) String() string {
	if p.info.Inbound && p.info.RemoteAddr.IsValid() {
		return fmt.Sprintf("%q from %v", p.info.Name, p.info.RemoteAddr)
	} else if p.info.Inbound {
		return fmt.Sprintf("%q from process %d", p.info.Name, p.info.PID)
	}
	return fmt.Sprintf("%q at %s", p.info.Name, p.info.Addr)
}

// Done is closed when the connection has ended. What had arrived by then can still be received.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// Err is nil while the peer is connected. Then it is [io.EOF] if the peer closed, [net.ErrClosed] if this
// end did, or wraps [ErrPeerLost] or [ErrProtocol]. A process that is stopped is slow, not lost.
func (p *Peer) Err() error { return p.conn.Err() }

// Flush returns nil once every completed send can be received even if this process dies. On shared memory
// that already holds when a send completes, so Flush only tells whether the peer is still there to do so.
// Over TCP it waits for the peer's progress engine to confirm them.
//
// It also waits until the operations that were posted on the peer's memory have ended, and those that were
// cancelled can change nothing any more. If a posted one has failed since the last Flush, it returns that error.
func (p *Peer) Flush(ctx context.Context) error {
	if err := p.memory.Flush(ctx); err != nil {
		return err
	}
	return p.messages.Flush(ctx)
}

// Close ends the blocking sends and operations on the peer's memory with [net.ErrClosed], lets the posted ones
// finish, closes the peer's Remotes, says goodbye, and waits for the peer to confirm, all within
// [Config.Linger]. Nil means that every message sent has reached the peer's endpoint, and every posted operation has
// completed; an error says what was dropped or is unconfirmed. A second call returns nil. If something was sent
// while [EndpointConfig.Accept] is still deciding, Close waits for that too.
//
// Messages that had arrived from the peer can still be received, and count against the budget until then.
func (p *Peer) Close() error { return p.conn.Close(p.memory.CloseRemotes) }
