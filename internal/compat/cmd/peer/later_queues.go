//go:build !firstrelease

package main

import (
	"context"
	"errors"
	"time"

	"github.com/weft/weft/queue"
)

func init() {
	laterQueues.client, laterQueues.host = askTooMuch, revokeItems
	laterQueues.clientConfig.Name, laterQueues.clientConfig.Reconnect = "a later client", time.Second
}

// askTooMuch makes the calls that a host of the first release does not know.
func askTooMuch(ctx context.Context, client *queue.Client) {
	_, err := client.Ensure(ctx, "later", nil)
	errorIs(err, errors.ErrUnsupported)
	_, err = client.Create(ctx, "later", &queue.Config{MaxHold: time.Hour})
	errorIs(err, errors.ErrUnsupported)
	q := must(client.Create(ctx, "later", nil))
	check(q.PutBytes(ctx, nil))
	item := must(q.Get(ctx))
	errorIs(item.Extend(ctx), errors.ErrUnsupported)
	errorIs(q.Evict(ctx, "anybody"), errors.ErrUnsupported)
	check(item.Requeue(ctx))
	check(must(q.Get(ctx)).Ack(ctx))
}

// revokeItems is the host's side of loseItems.
func revokeItems(ctx context.Context, local *queue.Client) (revoke func()) {
	limited := must(local.Create(ctx, limitedQueue, &queue.Config{MaxHold: time.Millisecond, MaxDeliveries: 1}))
	evicting := must(local.Create(ctx, evictingQueue, nil))
	check(errors.Join(limited.PutBytes(ctx, nil), evicting.PutBytes(ctx, nil)))
	return func() {
		var holders []queue.Holder
		for len(holders) == 0 {
			holders = must(evicting.Status(ctx)).Holders
		}
		check(evicting.Evict(ctx, holders[0].Client))
	}
}
