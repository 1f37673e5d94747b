package weft

import (
	"context"
	"math"

	"github.com/weft/weft/internal/msg"
)

// A Match says which messages a receive wants. The zero Match is untagged messages from any peer.
//
// A message goes to the oldest receive that wants it, and a receive takes the oldest message. That costs the
// same however many of either are waiting, as long as the program uses only a few different values of Ignore.
type Match struct {
	_ struct{}

	From        *Peer  // nil for any peer; for every tag of one, see [AnyFrom]
	Tag, Ignore uint64 // a message's tag must equal Tag in the bits that are not set in Ignore
}

// Any matches every message.
func Any() Match { return AnyFrom(nil) }

// AnyFrom matches every message from p.
func AnyFrom(p *Peer) Match { return Match{From: p, Ignore: math.MaxUint64} }

func (m Match) inner(truncate bool) msg.Match[*Peer] {
	inner := msg.Match[*Peer]{Tag: m.Tag, Ignore: m.Ignore, Truncate: truncate}
	if m.From != nil {
		inner.From = m.From.inbox
	}
	return inner
}

// A Message describes one message. In the completion of a send, From is the peer that it went to.
type Message struct {
	From *Peer
	Tag  uint64
	Len  int
	Data uint64 // the sender's [Outgoing.Data], or 0
}

// Recv waits for a message that m matches, and copies it to the start of buf. When it returns, buf is free.
// After an error buf may have changed, and no message was consumed.
//
// If the message is longer than buf, Recv returns its description and [io.ErrShortBuffer]. It stays, for a
// longer buffer or for [Endpoint.Claim] and [Claim.Discard]. Of the receives that were already waiting only
// the oldest fails so; one that is long enough takes the message, and the others go on to later messages.
//
// A message stays until something receives it, and counts against [EndpointConfig.PeerBudget]. So a program that gives
// up on a reply must still take that when it comes. Package rpc does that for its calls.
//
// A receive from any peer never fails because of a peer. One that names a peer which has ended gets what
// had arrived, and then [io.EOF] after a clean close or an error that wraps [ErrPeerLost].
func (e *Endpoint) Recv(ctx context.Context, m Match, buf []byte) (Message, error) {
	message, err := e.messages.Recv(ctx, m.inner(false), buf)
	return Message(message), err
}

// PostRecv starts an [Endpoint.Recv] and never blocks. Unless it returns an error, the receive completes to n
// exactly once, and buf is Weft's until then. [ErrFull] means that n's CQ has no free entry.
func (e *Endpoint) PostRecv(m Match, buf []byte, n Notify) error {
	return e.messages.PostRecv(m.inner(false), buf, n.target())
}

// An Incoming is a buffer with all that a receive can say about it.
type Incoming struct {
	Buf []byte

	// Truncate has a message that is too long received all the same: the buffers get its start, its send succeeds, and the
	// receive gets its full length and [ErrTruncated], which a Counter counts as a failure.
	Truncate bool
}

// RecvMessage is [Endpoint.Recv] into in.Buf, followed by the buffers in more.
func (e *Endpoint) RecvMessage(ctx context.Context, m Match, in Incoming, more ...[]byte) (Message, error) {
	message, err := e.messages.RecvMessage(ctx, m.inner(in.Truncate), in.Buf, more)
	return Message(message), err
}

// PostRecvMessage starts an [Endpoint.RecvMessage], as [Endpoint.PostRecv] does a Recv.
func (e *Endpoint) PostRecvMessage(m Match, in Incoming, n Notify, more ...[]byte) error {
	return e.messages.PostRecvMessage(m.inner(in.Truncate), in.Buf, more, n.target())
}

// TryRecv is [Endpoint.Recv] that never waits, and has no completion: either it receives a message, or it changes nothing and gives
// [ErrEmpty]. Trying again is enough to make progress. It costs a fraction of what posting a receive and polling for it does.
//
// A message that is Sync or longer than [EagerSize] has yet to be sent, so TryRecv returns its description and [ErrOutOfRange],
// and leaves it to another kind of receive.
func (e *Endpoint) TryRecv(m Match, buf []byte) (Message, error) {
	message, err := e.messages.TryRecv(m.inner(false), buf)
	return Message(message), err
}

// PostRecvMany is [Endpoint.PostRecvMessage] for one message after another, each directly behind the last, until fewer than minFree
// bytes of in.Buf are left. Make minFree the length of the longest message: one that does not fit ends the receive, as it would any.
//
// Each message has a completion of its own in n's CQ, with its [Completion.Offset], and from then on those bytes are the
// program's. The rest is Weft's until a completion without [Completion.More], which comes exactly once.
//
// It takes one message at a time, so during a large one, others wait or go to later receives. A Counter counts each completion.
//
// The receive reserves two entries of the CQ. While that is full, it pauses, and messages wait or go to other receives. If it is
// full of nothing but reservations, the receive ends with its next message.
func (e *Endpoint) PostRecvMany(m Match, in Incoming, minFree int, n Notify) error {
	return e.messages.PostRecvMany(m.inner(in.Truncate), in.Buf, minFree, n.target())
}

// Cancel ends the endpoint's operations that were posted with n and are not yet complete, and returns
// their number. By then each has completed with [context.Canceled], and its buffer is free; only a short send
// that a TCP socket has begun to take succeeds instead. A message that was being received goes back to its place.
func (e *Endpoint) Cancel(n Notify) int { return n.target().Cancel(&e.scope) }

// Probe describes the message that a receive would get now, if there is one. It never blocks, and the
// message stays: another goroutine may take it first, which [Endpoint.Claim] rules out.
func (e *Endpoint) Probe(m Match) (Message, bool) {
	message, ok := e.messages.Probe(m.inner(false))
	return Message(message), ok
}
