//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/weft/weft/queue"
)

const queueName = "soak"

// useQueue reports each put after it has succeeded, and each delivery before it is acknowledged.
func (v *visit) useQueue() error {
	client, err := queue.Dial(v.ctx, v.domain, v.host.Queues[v.way], &queue.ClientConfig{Grace: patience})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	q, err := client.Attach(v.ctx, queueName)
	for steps := v.IntN(100); steps > 0 && err == nil; steps-- {
		ctx, cancel := context.WithTimeout(v.ctx, v.soon()+time.Duration(v.IntN(2))*5*time.Millisecond) // it may be full or empty
		if v.oneIn(2) {
			err = v.putItem(ctx, q)
		} else {
			err = v.getItem(ctx, q)
		}
		if cancel(); refused(err) {
			err = nil
		}
	}
	return err
}

// refused reports whether a call ran out of time and is known to have done nothing.
func refused(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, queue.ErrOutcomeUnknown)
}

func (v *visit) putItem(ctx context.Context, q *queue.Queue) error {
	number := v.items.Add(1)
	err := q.PutBytes(ctx, v.seal(*incarnation, number, longest/8))
	if err == nil {
		report("items put", *incarnation, number)
	} else if refused(err) {
		report("items refused", *incarnation, number)
	}
	return err
}

// getItem leaves some items to the client's Close.
func (v *visit) getItem(ctx context.Context, q *queue.Queue) error {
	item, err := q.Get(ctx)
	if err != nil {
		return err
	}
	producer, number, err := unseal(item.Data)
	switch fate := v.IntN(20); {
	case err != nil || fate == 0:
		return err
	case fate == 1:
		return item.Return(v.ctx)
	}
	report("items got", producer, number, item.Deliveries)
	if err = item.Ack(v.ctx); err == nil {
		report("items acked", producer, number, item.Deliveries)
	}
	return err
}
