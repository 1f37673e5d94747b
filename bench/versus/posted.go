//go:build linux

package main

import (
	"context"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

const postedReceives = 16

// A postedEnd is one end of a ping-pong that keeps wildcard receives posted.
type postedEnd struct {
	node
	cq   *weft.CQ
	bufs [postedReceives][]byte
	done [1]weft.Completion // only one message is in flight
}

func newPostedEnd(n node, size int) (*postedEnd, error) {
	cq, err := n.domain.NewCQ(postedReceives)
	p := &postedEnd{node: n, cq: cq}
	for id := uint64(0); id < postedReceives && err == nil; id++ {
		p.bufs[id] = make([]byte, size)
		err = p.post(id)
	}
	return p, err
}

func (p *postedEnd) post(id uint64) error {
	return p.PostRecv(weft.Any(), p.bufs[id], weft.Notify{CQ: p.cq, ID: id})
}

// await waits for the next message, which p.done then describes.
func (p *postedEnd) await(ctx context.Context) error {
	if _, err := p.cq.Wait(ctx, p.done[:]); err != nil {
		return err
	}
	return p.done[0].Err
}

// echo waits for a message, sends it back, and posts its buffer again.
func (p *postedEnd) echo(ctx context.Context) error {
	if err := p.await(ctx); err != nil {
		return err
	}
	m := &p.done[0]
	if err := m.From.Send(ctx, m.Tag, p.bufs[m.ID][:m.Len]); err != nil {
		return err
	}
	return p.post(m.ID)
}

func echoPostedAhead(ctx context.Context, n node, size int) error {
	p, err := newPostedEnd(n, size)
	for err == nil {
		err = p.echo(ctx)
	}
	return err
}

// timePostedAhead sends the first message and then echoes, as the server does. Its figure is half a round trip.
func (r role) timePostedAhead(ctx context.Context, n node, server *weft.Peer) (perf.Result, error) {
	p, err := newPostedEnd(n, int(r.Trial.Size))
	if err == nil {
		err = server.Send(ctx, 0, make([]byte, r.Trial.Size))
	}
	if err != nil {
		return perf.Result{}, err
	}
	result, err := r.timeRound(func(duration time.Duration) (int, error) {
		trips, err := repeat(duration, func() error { return p.echo(ctx) })
		return 2 * trips, err
	})
	if err != nil {
		return result, err
	}
	return result, p.await(ctx) // so that the server's last send finds its peer
}
