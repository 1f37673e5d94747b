package queue_test

import (
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// BenchmarkLocal is what the package itself costs for an item, with no link and no waiting. bench/versus has the rest.
func BenchmarkLocal(b *testing.B) {
	ctx, domain := b.Context(), Must(weft.Open(nil))
	defer func() { NoError(b, domain.Close()) }()
	host := Must(queue.NewHost(domain, nil))
	defer func() { NoError(b, host.Close()) }()
	q, data := Must(host.NewClient().Create(ctx, "q", nil)), make([]byte, 64)
	for b.Loop() {
		if err := q.PutBytes(ctx, data); err != nil {
			b.Fatal(err)
		}
		if item, err := q.Get(ctx); err != nil || item.Ack(ctx) != nil {
			b.Fatal("no get, or no ack", err)
		}
	}
}

// BenchmarkLocalBatches is the same for a batch of 128 items.
func BenchmarkLocalBatches(b *testing.B) {
	ctx, domain := b.Context(), Must(weft.Open(nil))
	defer func() { NoError(b, domain.Close()) }()
	host := Must(queue.NewHost(domain, nil))
	defer func() { NoError(b, host.Close()) }()
	q, items := Must(host.NewClient().Create(ctx, "q", nil)), make([]queue.Item, 128)
	entries := slices.Repeat([]queue.Entry{{Data: make([]byte, 64)}}, len(items))
	for b.Loop() {
		Must(q.PutBatch(ctx, entries))
		Must(0, queue.AckBatch(ctx, items[:Must(q.GetBatch(ctx, items))]))
	}
}
