//go:build linux

package main

import (
	"context"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

const (
	tagData    = iota
	tagConfirm // the receiver answers it, which shows that it has received all before it on that connection
)

// receiveFanIn receives from all peers with a wildcard.
func receiveFanIn(ctx context.Context, n node, size int) error {
	buf := make([]byte, size)
	for {
		m, err := n.Recv(ctx, weft.Any(), buf)
		if err == nil && m.Tag == tagConfirm {
			err = m.From.Send(ctx, tagConfirm, nil)
		}
		if err != nil {
			return err
		}
	}
}

// timeFanIn sends on each connection in turn. The time runs until the last message has been received.
func (r role) timeFanIn(ctx context.Context, n node) (perf.Result, error) {
	if err := dialMany(ctx, n.Endpoint, r.Addr, r.Shape.Peers-len(n.Peers())); err != nil {
		return perf.Result{}, err
	}
	peers, buf, next := n.Peers(), make([]byte, r.Trial.Size), 0
	send := func() error {
		if next++; next == len(peers) {
			next = 0
		}
		return peers[next].Send(ctx, tagData, buf)
	}
	return r.timeRound(func(duration time.Duration) (int, error) {
		messages, err := repeat(duration, send)
		if err != nil {
			return 0, err
		}
		return messages, confirmAll(ctx, n, peers)
	})
}

func confirmAll(ctx context.Context, n node, peers []*weft.Peer) error {
	for _, p := range peers {
		if err := p.Send(ctx, tagConfirm, nil); err != nil {
			return err
		}
	}
	for _, p := range peers {
		if _, err := n.Recv(ctx, weft.Match{From: p, Tag: tagConfirm}, nil); err != nil {
			return err
		}
	}
	return nil
}
