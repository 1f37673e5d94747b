package weft

import (
	"context"

	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// EagerSize is 16 KiB: the longest message that is sent without waiting for a receive. A longer one stays in
// the sender's buffer until it has been received, and does not hold up the messages behind it.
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
	return p.messages.SendMessage(ctx, &msg.Outgoing{Tag: tag}, bufs)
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
	return p.messages.PostSendMessage(&msg.Outgoing{Tag: tag}, bufs, n.target())
}

// An Outgoing is a message with all that a send can say about it.
type Outgoing struct {
	// Tag is what receives match. Data arrives with the message, as [Message.Data], and takes no part in matching. Unless Data
	// is 0, a peer of the first release makes the call fail with [errors.ErrUnsupported].
	Tag, Data uint64
	Buf       []byte

	// Sync has a short message sent as a large one is: the send completes only once it has been received or discarded. A peer
	// of the first release makes that fail with [errors.ErrUnsupported].
	Sync bool

	// Lend lets the receiver borrow the message's last buffer where it lies, if that is from a [Pool] for this peer. The program
	// must then not write to it, even after the send has ended, until [Pool.Get] returns it again. Lend has no effect on other memory.
	Lend bool
}

// SendMessage is [Peer.Send] for a message that is m.Buf, followed by the buffers in more.
func (p *Peer) SendMessage(ctx context.Context, m Outgoing, more ...[]byte) error {
	return p.messages.SendMessage(ctx, (*msg.Outgoing)(&m), more)
}

// PostSendMessage starts a [Peer.SendMessage], as [Peer.PostSend] does a Send.
func (p *Peer) PostSendMessage(m Outgoing, n Notify, more ...[]byte) error {
	return p.messages.PostSendMessage((*msg.Outgoing)(&m), more, n.target())
}

// TrySend is [Peer.SendMessage] that never waits, and has no completion: either the message is sent and its buffers are free,
// or nothing is sent. [ErrFull] means that it would have had to wait for earlier sends, for the receiver's budget or for the link.
// A message that is Sync or longer than [EagerSize] always would, and gets [ErrOutOfRange].
//
// Over TCP, the message may wait to leave together with the next, as with [Peer.PostSend].
func (p *Peer) TrySend(m Outgoing, more ...[]byte) error {
	return p.messages.TrySend((*msg.Outgoing)(&m), more)
}

// PostBatch is [Peer.PostSendMessage] for each message in turn, and several times as fast. Message i completes with the ID
// n.ID+i, by which it can also be cancelled. It stops at the first error, and returns how many it has posted. The slice itself is free at once;
// reuse it, as it escapes to the heap.
func (p *Peer) PostBatch(batch []Outgoing, n Notify) (posted int, err error) {
	return p.messages.PostBatch(sys.Recast[msg.Outgoing](batch), n.target())
}
