package weft

import (
	"context"

	"github.com/weft/weft/internal/wire"
)

// EagerSize is 16 KiB: the longest message that is sent without waiting for a receive. A longer one stays in
// the sender's buffer until the receiver asks for it, and does not hold up the messages behind it.
const EagerSize = wire.EagerSize

// Send sends buf as one message. An untagged message is tag 0.
//
// When Send returns, buf is free; nil means that the message needs nothing more from Weft to leave. Up to
// [EagerSize], and within the receiver's budget, it does not wait for a receive. Above, it waits until the
// message has been received or discarded.
//
// If ctx ends first, no part of the message is delivered, except that it may still arrive whole if its last
// byte had left. If the peer has ended, the error wraps [ErrPeerLost]. As on a socket, a send in the very
// moment after its death can still succeed; [Peer.Flush] and [Peer.Close] then tell.
func (p *Peer) Send(ctx context.Context, tag uint64, buf []byte) error {
	return p.messages.Send(ctx, tag, buf)
}

// SendBuffers is [Peer.Send] for one message that is the concatenation of bufs.
func (p *Peer) SendBuffers(ctx context.Context, tag uint64, bufs [][]byte) error {
	return p.messages.SendBuffers(ctx, tag, bufs)
}

// PostSend starts a [Peer.Send] and never blocks. Unless it returns an error, the send completes to n exactly
// once, and buf must not change until then. Sends to one peer keep their order, posted or not.
//
// Over TCP, a send that closely follows others, or answers one of several requests, may complete while its message
// waits to leave together with the next: until this domain next waits or polls, or 0.1 ms after the last post.
// [Peer.Flush] confirms its arrival.
//
// [ErrFull] means that n's CQ has no free entry, or that [EndpointConfig.MaxPending] is reached.
func (p *Peer) PostSend(tag uint64, buf []byte, n Notify) error {
	return p.messages.PostSend(tag, buf, n.target())
}

// PostSendBuffers is [Peer.PostSend] for one message that is the concatenation of bufs. The slice bufs itself
// is free at once; the buffers in it are not.
func (p *Peer) PostSendBuffers(tag uint64, bufs [][]byte, n Notify) error {
	return p.messages.PostSendBuffers(tag, bufs, n.target())
}
