//go:build linux && !portable

package enginetest

import (
	"context"
	"math"

	"github.com/weft/weft/internal/msg"
)

// Send sends one message.
func (p *Peer) Send(ctx context.Context, tag uint64, buf []byte) error {
	return p.messages.Send(ctx, tag, buf)
}

// PostSend starts a Send.
func (p *Peer) PostSend(tag uint64, buf []byte, n Notify) error {
	return p.messages.PostSend(tag, buf, n.target())
}

// PostSendBuffers starts sending the concatenation of bufs.
func (p *Peer) PostSendBuffers(tag uint64, bufs [][]byte, n Notify) error {
	return p.messages.PostSendMessage(&msg.Outgoing{Tag: tag}, bufs, n.target())
}

// An Outgoing is a message with its options.
type Outgoing = msg.Outgoing

// SendMessage sends one.
func (p *Peer) SendMessage(ctx context.Context, m Outgoing) error {
	return p.messages.SendMessage(ctx, &m, nil)
}

// PostSendMessage starts a SendMessage.
func (p *Peer) PostSendMessage(m Outgoing, n Notify) error {
	return p.messages.PostSendMessage(&m, nil, n.target())
}

// TrySend sends a message if that needs no waiting.
func (p *Peer) TrySend(m Outgoing) error { return p.messages.TrySend(&m, nil) }

// PostBatch starts sending messages in order, and returns how many.
func (p *Peer) PostBatch(batch []Outgoing, n Notify) (int, error) {
	return p.messages.PostBatch(batch, n.target())
}

// Flush waits for the operations that were posted on the peer's memory, and for the completed sends.
func (p *Peer) Flush(ctx context.Context) error {
	if err := p.memory.Flush(ctx); err != nil {
		return err
	}
	return p.messages.Flush(ctx)
}

// StartClose closes the connection. It returns once closing has begun.
func (p *Peer) StartClose() *Op {
	p.conn.BeginClose()
	return p.Endpoint.Domain.rig.spawn(func(context.Context) (Message, error) { return Message{}, p.conn.Close(p.memory.CloseRemotes) })
}

// Done is closed when the connection has ended.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// Err returns why the connection has ended, or nil.
func (p *Peer) Err() error { return p.conn.Err() }

// Stats has the fields of weft.Stats.
type Stats msg.Stats

// Stats returns the peer's figures.
func (p *Peer) Stats() Stats { return Stats(p.messages.Stats()) }

// Stats returns the endpoint's figures.
func (e *Endpoint) Stats() Stats { return Stats(e.messages.Stats()) }

// A Match says which messages a receive wants.
type Match struct {
	From        *Peer
	Tag, Ignore uint64
	Truncate    bool
}

// AnyFrom matches every message of p, or of all peers if p is nil.
func AnyFrom(p *Peer) Match { return Match{From: p, Ignore: math.MaxUint64} }

func (m Match) inner() msg.Match[*Peer] {
	inner := msg.Match[*Peer]{Tag: m.Tag, Ignore: m.Ignore, Truncate: m.Truncate}
	if m.From != nil {
		inner.From = &m.From.messages
	}
	return inner
}

// A Message describes a message, or a notice whose value is Tag.
type Message struct {
	From *Peer
	Tag  uint64
	Len  int
	Data uint64
}

// Recv receives one message.
func (e *Endpoint) Recv(ctx context.Context, m Match, buf []byte) (Message, error) {
	message, err := e.messages.Recv(ctx, m.inner(), buf)
	return Message(message), err
}

// PostRecv starts a Recv.
func (e *Endpoint) PostRecv(m Match, buf []byte, n Notify) error {
	return e.messages.PostRecv(m.inner(), buf, n.target())
}

// PostRecvMany starts receiving one message after another into buf.
func (e *Endpoint) PostRecvMany(m Match, buf []byte, minFree int, n Notify) error {
	return e.messages.PostRecvMany(m.inner(), buf, minFree, n.target())
}

// Probe describes the message that a receive would get.
func (e *Endpoint) Probe(m Match) (Message, bool) {
	message, ok := e.messages.Probe(m.inner())
	return Message(message), ok
}

// Cancel ends the operations that were posted with n, and returns their number.
func (e *Endpoint) Cancel(n Notify) int { return n.target().Cancel(&e.scope) }

// A Claim is a message that no receive can match any more.
type Claim struct {
	Message
	inner    msg.Claim[*Peer]
	truncate bool
}

// Claim takes a message without its bytes.
func (e *Endpoint) Claim(ctx context.Context, m Match) (Claim, error) {
	inner, message, err := e.messages.Claim(ctx, m.inner())
	return Claim{Message(message), inner, m.Truncate}, err
}

// Recv receives the claimed message.
func (c Claim) Recv(ctx context.Context, buf []byte) error {
	return c.inner.Recv(ctx, buf, nil, c.truncate)
}

// PostRecv starts a Recv.
func (c Claim) PostRecv(buf []byte, n Notify) error {
	return c.inner.PostRecv(buf, nil, c.truncate, n.target())
}

// Discard drops the claimed message.
func (c Claim) Discard() { c.inner.Discard() }
