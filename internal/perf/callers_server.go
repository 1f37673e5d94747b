package perf

import (
	"context"

	"github.com/weft/weft"
)

// serveCalls is the server's side of one round of the callers test. It echoes, and the client checks the bytes.
func (s *session) serveCalls(ctx context.Context, t Trial) error {
	via, err := s.path(ctx, Trial{Baseline: t.Baseline})
	if err != nil {
		return err
	}
	if s.trial != t {
		s.trial, s.in, s.out = t, nil, nil
		if !t.Baseline {
			s.out = newBuffers(t, buffersThatFit(replyBuffers, t.Size))
		}
	}
	if err := tell(ctx, s.weft, answer{}); err != nil {
		return err
	}
	if socket, ok := via.(socketPath); ok {
		err = echoFrames(socket)
	} else {
		err = s.echoCalls(ctx, s.out.bufs)
	}
	if err != nil {
		return err
	}
	return tell(ctx, s.weft, answer{})
}

// echoCalls receives each request into a free buffer, and posts that buffer as the reply. It names the peer, since
// other clients share the endpoint.
func (s *session) echoCalls(ctx context.Context, bufs [][]byte) error {
	cq, err := s.domain.NewCQ(len(bufs))
	if err != nil {
		return err
	}
	defer func() { _ = cq.Close() }() // it never fails
	pool, w := newReplyPool(cq, len(bufs)), s.weft
	for {
		if err := pool.awaitFree(ctx, 1); err != nil {
			return err
		}
		id := pool.free[len(pool.free)-1]
		m, err := w.endpoint.Recv(ctx, weft.AnyFrom(w.peer), bufs[id])
		if err != nil {
			return err
		}
		if m.Tag == tagEndOfCalls {
			return pool.awaitFree(ctx, len(bufs))
		}
		if err := w.peer.PostSend(m.Tag, bufs[id][:m.Len], weft.Notify{CQ: cq, ID: id}); err != nil {
			return err
		}
		pool.free = pool.free[:len(pool.free)-1]
	}
}

// A replyPool knows which of the server's buffers are not part of a posted send.
type replyPool struct {
	cq   *weft.CQ
	free []uint64
	done []weft.Completion
}

func newReplyPool(cq *weft.CQ, buffers int) *replyPool {
	p := &replyPool{cq: cq, done: make([]weft.Completion, buffers)}
	for id := range uint64(buffers) {
		p.free = append(p.free, id)
	}
	return p
}

// awaitFree takes completions until at least n buffers are free.
func (p *replyPool) awaitFree(ctx context.Context, n int) error {
	for len(p.free) < n {
		got, err := p.cq.Wait(ctx, p.done)
		if err != nil {
			return err
		}
		for _, c := range p.done[:got] {
			if c.Err != nil {
				return c.Err
			}
			p.free = append(p.free, c.ID)
		}
	}
	return nil
}
