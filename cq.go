package weft

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
)

const maxCQDepth = 1 << 24

// Notify says where a posted operation reports its end: to a CQ, a Counter, or both, of the same domain.
type Notify struct {
	_ struct{}

	CQ      *CQ
	Counter *Counter
	ID      uint64 // the caller's own; it comes back in the Completion
}

func (n Notify) target() *notify.Target[*Peer] {
	t := &notify.Target[*Peer]{ID: n.ID, Counter: n.Counter.unwrap()}
	if n.CQ != nil {
		t.CQ = &n.CQ.inner
	}
	return t
}

// A Completion is the end of one posted operation, with what its blocking twin would have returned.
type Completion struct {
	ID uint64
	Message
	Err error

	// These are for [Endpoint.PostRecvMany]: where in its buffer the message is, and whether the receive goes on.
	Offset int
	More   bool
}

// A CQ is a completion queue. It cannot overflow: each post reserves an entry, or gets [ErrFull], and the entry
// is free again when its completion has been taken. A nil CQ, as [Domain.NewCQ] returns with an error, is closed and empty.
type CQ struct {
	inner notify.CQ[*Peer]
}

// NewCQ returns a queue with depth entries. Beyond the first 4,096, they take memory only once that many are in use at a time.
func (d *Domain) NewCQ(depth int) (*CQ, error) {
	if depth < 1 || depth > maxCQDepth {
		return nil, fmt.Errorf("%w: the depth of a CQ is from 1 to %d, not %d", ErrOutOfRange, maxCQDepth, depth)
	}
	if d.engine.Closed() {
		return nil, fmt.Errorf("weft: new CQ: %w", net.ErrClosed)
	}
	q := new(CQ)
	q.inner.Init(d.engine, depth)
	return q, nil
}

// Poll moves the completions that are ready to out, oldest first, and returns their number. It never blocks.
func (q *CQ) Poll(out []Completion) int {
	if q == nil {
		return 0
	}
	return q.take(out[:q.inner.Poll(len(out))])
}

var (
	errNoRoom = errors.New("weft: CQ.Wait needs room for at least one completion")
	errNilCQ  = fmt.Errorf("weft: the CQ is nil: %w", net.ErrClosed)
)

// Wait is [CQ.Poll] that waits for at least one completion. A queue that is closed and empty gives
// [net.ErrClosed].
func (q *CQ) Wait(ctx context.Context, out []Completion) (int, error) {
	switch {
	case q == nil:
		return 0, errNilCQ
	case len(out) == 0:
		return 0, errNoRoom
	}
	n, err := q.inner.Wait(ctx, len(out))
	return q.take(out[:n]), err
}

// take follows the inner queue's Poll or Wait, and unlocks it.
func (q *CQ) take(out []Completion) int {
	first, rest := q.inner.Take(len(out))
	moveCompletions(out, first)
	if len(rest) > 0 {
		moveCompletions(out[len(first):], rest)
	}
	q.inner.Unlock()
	return len(out)
}

// moveCompletions clears the entries, or the ring would keep a peer that has left from being freed.
func moveCompletions(dst []Completion, entries []notify.Completion[*Peer]) {
	if len(entries) == 1 { // which is not worth two calls
		dst[0], entries[0] = sys.Recast[Completion](entries)[0], notify.Completion[*Peer]{}
		return
	}
	copy(dst, sys.Recast[Completion](entries))
	clear(entries)
}

// Close completes the operations still posted to q with [net.ErrClosed], and refuses new ones. Completions can
// still be taken.
func (q *CQ) Close() error {
	if q == nil {
		return nil
	}
	q.inner.Close()
	return nil
}
