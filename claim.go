package weft

import (
	"context"

	"github.com/weft/weft/internal/msg"
)

// A Claim is a message that no receive can match any more. It counts against the budget until it is received or discarded, and
// keeps the sender of a large message waiting until then, or until it is borrowed. Copies of a Claim are the same claim.
type Claim struct {
	Message
	inner msg.Claim[*Peer]
}

// Claim waits for a message as [Endpoint.Recv] does, but takes it without its bytes, so that the caller can
// choose a buffer by its length.
func (e *Endpoint) Claim(ctx context.Context, m Match) (Claim, error) {
	inner, message, err := e.messages.Claim(ctx, m.inner(false))
	return Claim{Message(message), inner}, err
}

// TryClaim is [Endpoint.Claim] that never blocks. It reports false where [Endpoint.Probe] would.
func (e *Endpoint) TryClaim(m Match) (Claim, bool) {
	inner, message, ok := e.messages.TryClaim(m.inner(false))
	return Claim{Message(message), inner}, ok
}

// Recv copies the message to the start of buf. If buf is too short, or ctx ends, the message stays claimed.
// A large message is gone if its sender has cancelled it ([ErrWithdrawn]) or has ended ([ErrPeerLost]).
func (c Claim) Recv(ctx context.Context, buf []byte) error { return c.inner.Recv(ctx, buf, nil, false) }

// RecvMessage is [Claim.Recv] into in.Buf, followed by the buffers in more.
func (c Claim) RecvMessage(ctx context.Context, in Incoming, more ...[]byte) error {
	return c.inner.Recv(ctx, in.Buf, more, in.Truncate)
}

// PostRecvMessage starts a [Claim.RecvMessage] and never blocks. Unless it returns an error, it completes to n exactly once, and
// the buffers are Weft's until then. If it is cancelled, the message stays claimed.
func (c Claim) PostRecvMessage(in Incoming, n Notify, more ...[]byte) error {
	return c.inner.PostRecv(in.Buf, more, in.Truncate, n.target())
}

// Borrow is [Claim.Recv] without a buffer. It returns the message's bytes, which are valid until [Claim.Discard], even if the
// peer dies or the endpoint is closed. They are only for reading: a write may crash this process. Any buffers in header are
// filled first, and Borrow returns what follows.
//
// Bytes that a peer on this host has sent with [Outgoing.Lend] stay where they lie, and any others are copied to memory of
// Weft's. Either way the send completes now. A hostile peer can change what it has lent.
//
// Past [EndpointConfig.MaxBorrowed] the error is [ErrFull], or [ErrOutOfRange] for a message that is longer by itself. The
// message then stays claimed.
func (c Claim) Borrow(ctx context.Context, header ...[]byte) ([]byte, error) {
	return c.inner.Borrow(ctx, header)
}

// Discard drops the message; its send succeeds. If it is borrowed, that ends the loan. After a successful Recv it does nothing,
// so it can be deferred.
func (c Claim) Discard() { c.inner.Discard() }
