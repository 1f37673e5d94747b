package main

import (
	"context"
	"fmt"
	"io"

	"github.com/weft/weft"
	"github.com/weft/weft/queue"
)

// The queues, named from the client's point of view, and the seeds of their items.
const (
	requestQueue, requestSeed = "requests", 1
	replyQueue, replySeed     = "replies", 2
)

// itemSizes include both sides of the limit between items in a message and items in the pool.
var itemSizes = []int{0, 1, 513, queue.InlineSize, queue.InlineSize + 1, 64<<10 + 1, 1<<20 + 5}

// queueConfig has room for fewer items than are put, so that puts wait for acknowledgements.
var queueConfig = queue.Config{MaxItems: 2, MaxItemSize: 2 << 20}

// The queues of a later host, in which a client of the first release loses items.
const limitedQueue, evictingQueue = "limited", "evicting"

// laterQueues has the parts that use calls which the first release lacks. They are nil in that release.
var laterQueues = struct {
	clientConfig queue.ClientConfig
	client       func(context.Context, *queue.Client)
	host         func(context.Context, *queue.Client) (revoke func())
}{clientConfig: queue.ClientConfig{Grace: timeLimit}}

func runQueues(ctx context.Context, e *end) {
	if e.dials() {
		runQueueClient(ctx, e)
	} else {
		runQueueHost(ctx, e)
	}
}

func runQueueHost(ctx context.Context, e *end) {
	accept := func(info weft.PeerInfo) error {
		e.checkTransport(info)
		return nil
	}
	host := must(queue.NewHost(e.domain, &queue.HostConfig{Accept: accept}))
	local := host.NewClient()
	requests := must(local.Create(ctx, requestQueue, &queueConfig))
	replies := must(local.Create(ctx, replyQueue, &queueConfig))
	revoke := func() {}
	if laterQueues.host != nil {
		revoke = laterQueues.host(ctx, local)
	}
	fmt.Println(must(host.Listen(e.listenAddr)).Addr())
	consume(ctx, requests, requestSeed)
	produce(ctx, replies, replySeed)
	revoke()
}

func runQueueClient(ctx context.Context, e *end) {
	client := must(queue.Dial(ctx, e.domain, e.dialAddr, &laterQueues.clientConfig))
	produce(ctx, must(client.Attach(ctx, requestQueue)), requestSeed)
	consume(ctx, must(client.Attach(ctx, replyQueue)), replySeed)
	manageQueue(ctx, client)
	if laterQueues.client != nil {
		laterQueues.client(ctx, client)
	} else {
		loseItems(ctx, client)
	}
	check(client.Close())
}

// loseItems checks that an expired hold and an eviction come as errors that the first release knows.
func loseItems(ctx context.Context, client *queue.Client) {
	limited := must(client.Attach(ctx, limitedQueue))
	item := must(limited.Get(ctx))
	for held := 1; held > 0; {
		held = must(limited.Status(ctx)).Unacknowledged
	}
	errorIs(item.Ack(ctx), queue.ErrNotHeld)

	evicting := must(client.Attach(ctx, evictingQueue))
	item = must(evicting.Get(ctx))
	<-evicting.Done()
	errorIs(evicting.Err(), queue.ErrStale)
	errorIs(item.Ack(ctx), queue.ErrStale)
}

func headerOf(seed uint64, size int) []byte { return pattern(seed, size%(queue.MaxHeader+1)) }

// produce puts an item of each size twice, from a slice and from a buffer of the pool, and closes q for writing.
func produce(ctx context.Context, q *queue.Queue, seed uint64) {
	for _, size := range itemSizes {
		check(q.Put(ctx, queue.Entry{Header: headerOf(seed, size), Data: pattern(seed, size)}))
		buffer := must(q.NewBuffer(ctx, size))
		copy(buffer.Bytes(), pattern(seed, size))
		check(q.Put(ctx, queue.Entry{Header: headerOf(seed, size), Buffer: buffer}))
	}
	check(q.CloseWrite(ctx))
}

// consume takes what produce puts. It hands the second item of each size back once before it acknowledges it.
func consume(ctx context.Context, q *queue.Queue, seed uint64) {
	get := func(size, deliveries int) queue.Item {
		item := must(q.Get(ctx))
		sameBytes("an item's header", item.Header, headerOf(seed, size))
		sameBytes("an item", item.Data, pattern(seed, size))
		equal("an item's deliveries", item.Deliveries, deliveries)
		return item
	}
	for _, size := range itemSizes {
		check(get(size, 1).Ack(ctx))
		check(get(size, 1).Return(ctx))
		check(get(size, 2).Ack(ctx))
	}
	_, err := q.Get(ctx)
	errorIs(err, io.EOF)
	status := must(q.Status(ctx))
	equal("the acknowledgements", status.Acks, uint64(2*len(itemSizes)))
	equal("the redeliveries", status.Redeliveries, uint64(len(itemSizes)))
}

// manageQueue checks that settings reach the host, and that its errors keep their meaning.
func manageQueue(ctx context.Context, client *queue.Client) {
	const name = "created"
	q := must(client.Create(ctx, name, &queue.Config{MaxItems: 1, WhenFull: queue.Fail}))
	_, err := client.Create(ctx, name, nil)
	errorIs(err, queue.ErrExists)
	_, err = q.TryGet(ctx)
	errorIs(err, queue.ErrEmpty)
	check(q.PutBytes(ctx, nil))
	errorIs(q.PutBytes(ctx, nil), queue.ErrFull)
	check(q.Destroy(ctx))
	_, err = client.Attach(ctx, name)
	errorIs(err, queue.ErrNotFound)
}
