//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

func batchRows() []row {
	rate, batched := perf.Trial{Test: perf.Rate, Size: 8}, shape{Name: inBatches}
	return []row{
		timesAsFast("batches: rate 8 B", rate, weftAt("Weft", placement{cpus: cpus[:], shape: batched}), fastestUCX, target{3, 3}),
		timesAsFast("batches: rate 8 B, Weft unpinned", rate, weftAt("Weft", placement{shape: batched}), fastestUCX, target{3, 3}),
		timesAsFast("batches: TCP, rate 8 B", rate, weftAt("Weft", placement{cpus: cpus[:], tcp: true, shape: batched}),
			weftAt("one at a time", placement{cpus: cpus[:], tcp: true}), target{}),
	}
}

const (
	sendBatch      = 128
	manyBuffers    = 2
	manyBufferSize = 64 << 10
	manyDepth      = 512
)

// receiveBatches checks that the messages come in order, and answers each that has tagConfirm.
func receiveBatches(ctx context.Context, n node, size int) error {
	cq, err := n.domain.NewCQ(manyDepth)
	memory, done := make([]byte, manyBuffers*manyBufferSize), make([]weft.Completion, manyDepth/4)
	post := func(id uint64) error {
		return n.PostRecvMany(weft.Any(), weft.Incoming{Buf: memory[id*manyBufferSize:][:manyBufferSize]}, size, weft.Notify{CQ: cq, ID: id})
	}
	for id := uint64(0); id < manyBuffers && err == nil; id++ {
		err = post(id)
	}
	for next := uint64(0); err == nil; {
		var got int
		got, err = cq.Wait(ctx, done)
		for i := 0; i < got && err == nil; i++ {
			c := &done[i]
			switch {
			case c.Err != nil:
				err = c.Err
			case c.Tag == tagConfirm:
				err = c.From.Send(ctx, tagConfirm, nil)
			case c.Data != next:
				err = fmt.Errorf("message %d came in the place of %d", c.Data, next)
			default:
				next++
			}
			if !c.More && err == nil {
				err = post(c.ID)
			}
		}
	}
	return err
}

// timeBatches posts sendBatch messages with each call, and takes a completion for each before the next.
func (r role) timeBatches(ctx context.Context, n node, server *weft.Peer) (perf.Result, error) {
	cq, err := n.domain.NewCQ(sendBatch)
	if err != nil {
		return perf.Result{}, err
	}
	batch, done, sent := make([]weft.Outgoing, sendBatch), make([]weft.Completion, sendBatch), uint64(0)
	for i := range batch {
		batch[i] = weft.Outgoing{Tag: tagData, Buf: make([]byte, r.Trial.Size)}
	}
	send := func() error {
		for i := range batch {
			batch[i].Data = sent
			sent++
		}
		left, err := server.PostBatch(batch, weft.Notify{CQ: cq})
		for left > 0 && err == nil {
			var got int
			got, err = cq.Wait(ctx, done)
			left -= got
			for i := 0; i < got && err == nil; i++ {
				err = done[i].Err
			}
		}
		return err
	}
	return r.timeRound(func(duration time.Duration) (int, error) {
		batches, err := repeat(duration, send)
		return batches * len(batch), errors.Join(err, confirmAll(ctx, n, []*weft.Peer{server}))
	})
}
