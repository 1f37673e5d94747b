//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/weft/weft"
)

// A letter is a message that gets no answer, so that only Flush or Close can say that it has arrived.

func (v *visit) sendLetters() error {
	return v.call(v.host.Letterbox, func(c call) error {
		var sent []uint64
		for range v.IntN(20) {
			number := v.items.Add(1)
			letter := v.seal(*incarnation, number, longest)
			done, err := v.impatiently(v.ctx, func(ctx context.Context) error { return c.peer.Send(ctx, number, letter) })
			if err != nil {
				return err
			} else if done {
				sent = append(sent, number)
			}
		}
		err := c.confirm()
		if err == nil && !v.cut.Load() && v.host.Spared { // the other Close may have had the error
			for _, number := range sent {
				report("letters put", *incarnation, number)
			}
		}
		return err
	})
}

func (c call) confirm() error {
	if c.oneIn(2) {
		return c.peer.Flush(c.ctx)
	}
	return c.peer.Close()
}

// readLetters keeps some wildcard receives posted, and now and then cancels one.
func (w *worker) readLetters(box *weft.Endpoint, d dice) {
	var bufs [4][]byte
	cq := must(w.domain.NewCQ(len(bufs)))
	for i := range bufs {
		bufs[i] = make([]byte, longest)
		check(box.PostRecv(weft.Any(), bufs[i], weft.Notify{CQ: cq, ID: uint64(i)}))
	}
	for out := make([]weft.Completion, 1); ; {
		if d.oneIn(4) {
			box.Cancel(weft.Notify{CQ: cq, ID: d.Uint64N(uint64(len(bufs)))})
		}
		must(cq.Wait(context.Background(), out))
		c := out[0]
		if !errors.Is(c.Err, context.Canceled) {
			check(c.Err) // no sender's fate excuses it
			sender, number, err := unseal(bufs[c.ID][:c.Len])
			check(err)
			report("letters got", sender, number, 1)
		}
		check(box.PostRecv(weft.Any(), bufs[c.ID], weft.Notify{CQ: cq, ID: c.ID}))
	}
}
