//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/weft/weft"
)

// The tags.
const (
	numbered  uint64 = iota // a payload with its number, and that of the last before it that must have arrived
	lent                    // the same, sent with Lend
	last                    // one more such, which is answered with how many have
	allocated               // a size, answered with the key of a region
	registered
	writableFile
	readOnlyFile
	checksum // of that region, answered if it is right
	attach   // the key of a region of the caller's, answered once it is attached
)

// A call is a visit to an endpoint, from one of its own.
type call struct {
	*visit
	endpoint *weft.Endpoint
	peer     *weft.Peer
}

func (v *visit) call(addresses [len(ways)]string, f func(call) error) (err error) {
	c := call{visit: v, endpoint: must(v.domain.NewEndpoint(nil))}
	defer func() { _ = c.endpoint.Close() }()
	dial := c.dial
	if v.oneIn(3) {
		dial = c.dialByVector
	}
	if c.peer, err = dial(addresses[v.way]); err != nil {
		return err
	}
	defer v.mayCut(c.peer)()
	return f(c)
}

func (c call) dial(address string) (p *weft.Peer, err error) {
	for done := false; !done && err == nil; {
		done, err = c.impatiently(c.ctx, func(ctx context.Context) (err error) {
			p, err = c.endpoint.Dial(ctx, address)
			return err
		})
	}
	return p, err
}

// dialByVector leaves the vector to the endpoint's Close.
func (c call) dialByVector(address string) (*weft.Peer, error) {
	vector := c.endpoint.NewAddressVector()
	indices := must(vector.Insert(address, address, address))
	for want := indices[c.IntN(len(indices))]; ; {
		end, done, err := c.await(c.domain, c.endpoint, func(n weft.Notify) error { return vector.PostPeer(want, n) })
		if err != nil {
			return nil, err
		} else if !done {
			continue
		}
		if index, ok := vector.Index(end.From); !ok || index != want {
			return nil, corrupt("the peer at index %d has the index %d, %t", want, index, ok)
		}
		postedDials.ran()
		return end.From, nil
	}
}

func (c call) ask(tag uint64, question []byte) ([]byte, error) {
	if err := c.peer.Send(c.ctx, tag, question); err != nil {
		return nil, err
	}
	answer := make([]byte, weft.MaxKeySize)
	m, err := c.endpoint.Recv(c.ctx, weft.AnyFrom(c.peer), answer)
	return answer[:m.Len], err
}

// await is impatiently for a posted operation, which must complete exactly once.
func (d dice) await(domain *weft.Domain, e *weft.Endpoint, post func(weft.Notify) error) (end weft.Completion, done bool, err error) {
	n, out := weft.Notify{CQ: must(domain.NewCQ(2))}, make([]weft.Completion, 2)
	defer func() { check(n.CQ.Close()) }()
	if err := post(n); err != nil {
		return end, false, err
	}
	ends, cancelled := d.waitOrCancel(e, n, out)
	if len(ends) != 1 || e.Cancel(n) != 0 || n.CQ.Poll(out) != 0 {
		return end, false, corrupt("an operation has completed twice: %+v", out)
	}
	if end = ends[0]; cancelled && errors.Is(end.Err, context.Canceled) {
		cancelledPosts.ran()
		return end, false, nil
	}
	return end, end.Err == nil, end.Err
}

// waitOrCancel returns the next completions. Now and then it loses patience, and cancels what was posted with n.
func (d dice) waitOrCancel(e *weft.Endpoint, n weft.Notify, out []weft.Completion) (ends []weft.Completion, cancelled bool) {
	ctx, cancel := d.impatient(context.Background())
	defer cancel()
	count, err := n.CQ.Wait(ctx, out)
	if cancelled = errors.Is(err, context.DeadlineExceeded); cancelled {
		e.Cancel(n)
		count, err = n.CQ.Wait(context.Background(), out)
	}
	check(err)
	return out[:count], cancelled
}
