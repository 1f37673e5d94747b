package weft

import (
	"context"

	"github.com/weft/weft/internal/rma"
)

// A Notice tells the owner of a region that the data of a Put is in place.
type Notice struct {
	From  *Peer
	Value uint64
}

func putWithNotice(off int64, buf []byte, notice uint64) *rma.Work {
	w := put(off, buf)
	w.HasNotice, w.Notice = true, notice
	return w
}

// PutWithNotice is a [Remote.Put], of any length, after which the peer's endpoint gets a [Notice] with this value.
// Nil means that the data is in place and the notice is there to be received. A Put that is refused gives none.
//
// An endpoint keeps 65,536 notices. One more waits for room, and no later operation on that peer completes until
// then. Short of that, a notice is there before any message that is sent after it.
func (r *Remote) PutWithNotice(ctx context.Context, off int64, buf []byte, notice uint64) error {
	return r.inner.Do(ctx, putWithNotice(off, buf, notice))
}

// PostPutWithNotice starts a [Remote.PutWithNotice], as [Remote.PostPut] does a Put.
func (r *Remote) PostPutWithNotice(off int64, buf []byte, notice uint64, n Notify) error {
	return r.inner.Post(putWithNotice(off, buf, notice), n.target())
}

// RecvNotice waits for the oldest notice from any peer. Those of one peer come in the order of their Puts. Notices
// are apart from messages, and need only [CapRMA] and [CapRemoteWrite]. It never fails because of a peer.
func (e *Endpoint) RecvNotice(ctx context.Context) (Notice, error) {
	m, err := e.memory.RecvNotice(ctx)
	return Notice{m.From, m.Tag}, err
}

// PostRecvNotice starts an [Endpoint.RecvNotice] and never blocks. Unless it returns an error, it completes to n
// exactly once, with the notice's value as the Tag. Its Len is the length of the Put, or 0 from a peer of the first release.
func (e *Endpoint) PostRecvNotice(n Notify) error { return e.memory.PostRecvNotice(n.target()) }
