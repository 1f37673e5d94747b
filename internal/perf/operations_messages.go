package perf

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft"
)

// This file has the checks of messages. In each pair of halves, the sender comes first.

// largeSize is more than a sender ever sends before the receiver asks for it.
const largeSize = 256 << 10

func (e *end) data() weft.Match { return weft.Match{From: e.peer, Tag: tagData} }

func messageName(i int) string { return fmt.Sprint("message ", i) }

// send sends pattern i from the heap, and receive verifies it.
func (e *end) send(i, size int) { e.must("Send", e.peer.Send(e.ctx, tagData, e.pattern(i, size))) }

func (e *end) receive(i, size int) weft.Message {
	return e.receiveInto(make([]byte, size+2*margin), i, size)
}

// receiveInto receives pattern i into mem, which must hold zeros.
func (e *end) receiveInto(mem []byte, i, size int) weft.Message {
	m, err := e.endpoint.Recv(e.ctx, e.data(), mem[margin:])
	e.must("Recv", err)
	equal(e, "the length of "+messageName(i), m.Len, size)
	e.verifyInside(messageName(i), mem, i, size)
	return m
}

func (e *end) postSend(i, size int) {
	e.must("PostSend", e.peer.PostSend(tagData, e.pattern(i, size), e.notify(i)))
}

func (e *end) postRecv(i, size int) []byte {
	buf := make([]byte, size)
	e.must("PostRecv", e.endpoint.PostRecv(e.data(), buf, e.notify(i)))
	return buf
}

func (e *end) claim() weft.Claim {
	claim, err := e.endpoint.Claim(e.ctx, e.data())
	e.must("Claim", err)
	return claim
}

// cancel cancels operation 0, and reports whether that came before the operation had succeeded.
func (e *end) cancel(what string) (c weft.Completion, cancelled bool) {
	e.endpoint.Cancel(e.notify(0))
	c = e.completion(what)
	cancelled = errors.Is(c.Err, context.Canceled)
	if !cancelled {
		e.must(what, c.Err)
	}
	return c, cancelled
}

func messageCheck(size int) check {
	return bothWays(fmt.Sprintf("a message of %v", Size(size)), func(e *end) { e.send(0, size) }, func(e *end) { e.receive(0, size) })
}

// regionMessageCheck sends several messages, because RDMA registers a region in the background after its first use.
// Later messages then take another path.
func regionMessageCheck(size int) check {
	const rounds = 4
	send := func(e *end) {
		mem, free := e.memory(allocated, size)
		defer free()
		for i := range rounds {
			e.must("Send", e.peer.Send(e.ctx, tagData, e.fill(inside(mem, size), i)))
		}
	}
	receive := func(e *end) {
		mem, free := e.memory(allocated, size)
		defer free()
		for i := range rounds {
			clear(mem)
			e.receiveInto(mem, i, size)
		}
	}
	return bothWays(fmt.Sprintf("messages of %v between regions", Size(size)), send, receive)
}

// loans is more than the pool has buffers, so each buffer must come back.
const loans = 5

func lend(e *end) {
	pool, err := e.peer.NewPool(largeSize, 2)
	e.must("NewPool", err)
	defer e.close("the pool", pool)
	for i := range loans {
		buf, err := pool.Get(e.ctx)
		e.must("Pool.Get", err)
		err = e.peer.SendMessage(e.ctx, weft.Outgoing{Tag: tagData, Buf: e.fill(buf, i), Lend: true})
		e.must("lending", errors.Join(err, pool.Put(buf)))
	}
	e.wait()
}

func borrow(e *end) {
	borrowOne := func(i int) {
		claim := e.claim()
		defer claim.Discard()
		equal(e, "the length of "+messageName(i), claim.Len, largeSize) // Borrow allocates what the sender asks for
		got, err := claim.Borrow(e.ctx)
		e.must("Borrow", err)
		e.sameBytes(messageName(i), got, e.pattern(i, largeSize))
	}
	for i := range loans {
		borrowOne(i)
	}
	e.signal()
}

var gatheredSizes = []int{100, largeSize}

// split copies buf to three buffers of their own.
func split(buf []byte, first, second int) [][]byte {
	return [][]byte{slices.Clone(buf[:first]), slices.Clone(buf[first:second]), slices.Clone(buf[second:])}
}

func sendGathered(e *end) {
	for i, size := range gatheredSizes {
		e.must("SendBuffers", e.peer.SendBuffers(e.ctx, tagData, split(e.pattern(i, size), 7, size/2)))
	}
}

func receiveScattered(e *end) {
	for i, size := range gatheredSizes {
		bufs := split(make([]byte, size), size/3, size-5)
		m, err := e.endpoint.RecvMessage(e.ctx, e.data(), weft.Incoming{Buf: bufs[0]}, bufs[1:]...)
		e.must("RecvMessage", err)
		e.sameBytes(messageName(i), slices.Concat(bufs...)[:m.Len], e.pattern(i, size))
	}
}

// syncSizes has the size of the message with Sync, and then those of the messages that have only Data.
var syncSizes = []int{64, 64, largeSize}

func sendSync(e *end) {
	message := func(i int) weft.Outgoing {
		return weft.Outgoing{Tag: tagData, Data: word(e.seed, i), Buf: e.pattern(i, syncSizes[i]), Sync: i == 0}
	}
	e.must("PostSendMessage", e.peer.PostSendMessage(message(0), e.notify(0)))
	e.signal()
	e.wait()
	equal(e, "the number of completions before the receive", e.cq.Poll(make([]weft.Completion, 1)), 0)
	e.signal()
	e.complete("the send with Sync", 1)
	for i := 1; i < len(syncSizes); i++ {
		e.must("SendMessage", e.peer.SendMessage(e.ctx, message(i)))
	}
}

func receiveSync(e *end) {
	e.wait()
	e.signal()
	e.wait()
	for i, size := range syncSizes {
		equal(e, "the Data of "+messageName(i), e.receive(i, size).Data, word(e.seed, i))
	}
}

const batchLength, batchSize = 64, 100

func sendBatch(e *end) {
	batch := make([]weft.Outgoing, batchLength)
	for i := range batch {
		batch[i] = weft.Outgoing{Tag: tagData, Buf: e.pattern(i, batchSize)}
	}
	_, err := e.peer.PostBatch(batch, e.notify(0))
	e.must("PostBatch", err)
	e.complete("a send of the batch", batchLength)
}

func receiveBatch(e *end) {
	buf := make([]byte, batchLength*batchSize)
	e.must("PostRecvMany", e.endpoint.PostRecvMany(e.data(), weft.Incoming{Buf: buf}, batchSize, e.notify(0)))
	for i := range batchLength {
		c := e.completion(messageName(i))
		e.must(messageName(i), c.Err)
		equal(e, "More after "+messageName(i), c.More, i < batchLength-1)
		e.sameBytes(messageName(i), buf[c.Offset:][:c.Len], e.pattern(i, batchSize))
	}
}

// manySizes mixes short and large messages, which take different paths and must still match in order.
var manySizes = slices.Repeat([]int{8, 4<<10 + 1, 200, weft.EagerSize + 1, 1, 1000, weft.EagerSize, 130 << 10}, 12)

func sendMany(e *end) {
	for i, size := range manySizes {
		e.postSend(i, size)
	}
	e.complete("a posted send", len(manySizes))
}

func receiveMany(e *end) {
	var bufs [][]byte
	for i, size := range manySizes {
		bufs = append(bufs, e.postRecv(i, size))
	}
	for i, c := range e.complete("a posted receive", len(bufs)) {
		e.sameBytes(messageName(i), bufs[i][:c.Len], e.pattern(i, manySizes[i]))
	}
}

// The first of earlySizes may be sent before the receiver asks for it.
var earlySizes = []int{64 << 10, largeSize}

func sendEarly(e *end) {
	for i, size := range earlySizes {
		e.postSend(i, size)
	}
	e.signal()
	e.complete("a posted send", len(earlySizes))
}

func receiveLate(e *end) {
	e.wait()
	for i, size := range earlySizes {
		_, arrived := e.endpoint.Probe(e.data())
		equal(e, "the result of Probe for "+messageName(i), arrived, true)
		e.receive(i, size)
	}
}

func cancelClaimedSend(e *end) {
	e.postSend(0, largeSize)
	e.wait()
	c, _ := e.cancel("the cancelled send")
	e.mustFail("the cancelled send", c.Err, context.Canceled)
	e.signal()
	e.send(1, largeSize)
}

func claimCancelledSend(e *end) {
	claim := e.claim()
	defer claim.Discard()
	e.signal()
	e.wait()
	e.mustFail("receiving the cancelled message", claim.Recv(e.ctx, make([]byte, largeSize)), weft.ErrWithdrawn)
	e.receive(1, largeSize)
}

// racedSize is long enough that a cancel usually comes during the transfer. Either may win.
const racedSize = 2 << 20

func cancelMatchedSend(e *end) {
	e.wait()
	e.postSend(0, racedSize)
	e.signal()
	e.wait()
	_, cancelled := e.cancel("the cancelled send")
	next := weft.Outgoing{Tag: tagData, Buf: e.pattern(1, largeSize)}
	if cancelled {
		next.Data = 1
	}
	e.must("the next send", e.peer.SendMessage(e.ctx, next))
}

// receiveCancelledSend must get the first message whole or not at all, and may miss it only if it was cancelled.
func receiveCancelledSend(e *end) {
	buf := e.postRecv(0, racedSize)
	e.signal()
	e.wait()
	e.signal()
	c := e.complete("the receive", 1)[0]
	if c.Len == racedSize {
		e.sameBytes(messageName(0), buf, e.pattern(0, racedSize))
		e.receive(1, largeSize)
		return
	}
	equal(e, "the number of cancelled sends", c.Data, 1)
	e.sameBytes(messageName(1), buf[:c.Len], e.pattern(1, largeSize))
}

func sendAfterCancel(e *end) {
	e.wait()
	e.postSend(0, racedSize)
	e.signal()
	e.complete("the send", 1)
}

// cancelReceive cancels one receive that has no message, and then one that has begun to take a message.
func cancelReceive(e *end) {
	e.postRecv(0, racedSize)
	c, _ := e.cancel("the first receive")
	e.mustFail("the first receive", c.Err, context.Canceled)
	e.signal()
	e.wait()
	buf := e.postRecv(0, racedSize)
	c, cancelled := e.cancel("the second receive")
	if !cancelled {
		e.sameBytes(messageName(0), buf[:c.Len], e.pattern(0, racedSize))
		return
	}
	clear(buf)
	e.receive(0, racedSize)
	e.sameBytes("the buffer of the cancelled receive", buf, make([]byte, racedSize))
}
