package main

import (
	"context"
	"sync"

	"github.com/weft/weft"
)

const (
	largeSize = 1<<20 + 5 // takes several frames on every transport
	hugeSize  = 9 << 20   // is more than RDMA reads in one piece

	regionMessageSize = 1 << 20
	regionMessages    = 4

	creditMessages = 2000 // together they cost many times peerBudget
	callers        = 16
	callsPerCaller = 40
)

// sizes go from empty to large, and include both sides of the limits for eager messages and for one frame.
var sizes = []int{0, 1, 8, 41, 513, 9000, weft.EagerSize, weft.EagerSize + 1, 64 << 10, 64<<10 + 1, largeSize}

func runMessages(ctx context.Context, e *end) {
	runSteps(ctx, e,
		blocking(sizes),
		step{sendPosted, recvPosted},
		blocking(heapSizes),
		step{sendFromRegion, recvIntoRegion},
		step{sendBeyondCredit, recvAfterStall},
		step{cancelBlockingSend, claimCancelled},
		step{cancelPostedSend, recvAfterCancel},
		step{callConcurrently, answerConcurrently},
		step{sendFlushAndClose, recvAfterClose},
	)
}

// tagOf returns a tag for message i that uses all 64 bits.
func tagOf(i int) uint64 { return 0xfedcba98_76540000 + uint64(i) }

// blocking returns a step that sends a message of each size by blocking calls.
func blocking(sizes []int) step {
	send := func(ctx context.Context, s *session) {
		for i, size := range sizes {
			s.send(ctx, tagOf(i), size)
		}
	}
	recv := func(ctx context.Context, s *session) {
		for i, size := range sizes {
			s.expectNext(ctx, tagOf(i), size)
		}
	}
	return step{send, recv}
}

func sendPosted(ctx context.Context, s *session) {
	s.barrier(ctx) // the receives are posted
	sent := s.domain.NewCounter()
	for i, size := range sizes {
		check(s.peer.PostSend(tagOf(i), pattern(tagOf(i), size), weft.Notify{Counter: sent}))
	}
	check(sent.Wait(ctx, uint64(len(sizes))))
}

func recvPosted(ctx context.Context, s *session) {
	cq := must(s.domain.NewCQ(len(sizes)))
	bufs := make([][]byte, len(sizes))
	for i, size := range sizes {
		bufs[i] = make([]byte, size)
		check(s.endpoint.PostRecv(weft.AnyFrom(s.peer), bufs[i], weft.Notify{CQ: cq, ID: uint64(i)}))
	}
	s.barrier(ctx)
	for range sizes {
		var done [1]weft.Completion
		must(cq.Wait(ctx, done[:]))
		c := done[0]
		check(c.Err)
		equal("the tag", c.Tag, tagOf(int(c.ID)))
		sameBytes("a posted message", bufs[c.ID][:c.Len], pattern(c.Tag, sizes[c.ID]))
	}
}

// heapSizes go up to messages that RDMA reads from the sender's memory in several pieces.
var heapSizes = []int{64 << 10, 1 << 20, hugeSize}

// sendFromRegion sends different data from the same memory each time, which a library may keep registered.
func sendFromRegion(ctx context.Context, s *session) {
	region := must(s.domain.Alloc(regionMessageSize, weft.RemoteRead))
	for i := range regionMessages {
		copy(region.Bytes(), pattern(tagOf(i), regionMessageSize))
		check(s.peer.Send(ctx, tagOf(i), region.Bytes()))
	}
	check(region.Close())
}

func recvIntoRegion(ctx context.Context, s *session) {
	region := must(s.domain.Alloc(regionMessageSize, weft.RemoteRead))
	for i := range regionMessages {
		got := must(s.endpoint.Recv(ctx, weft.AnyFrom(s.peer), region.Bytes()))
		equal("the tag", got.Tag, tagOf(i))
		sameBytes("a message in a region", region.Bytes()[:got.Len], pattern(tagOf(i), regionMessageSize))
	}
	check(region.Close())
}

// eagerSize returns a size up to weft.EagerSize for message i.
func eagerSize(i int) int { return (i * 997) % (weft.EagerSize + 1) >> (i % 8) }

func sendBeyondCredit(ctx context.Context, s *session) {
	sent := s.domain.NewCounter()
	for i := range creditMessages {
		check(s.peer.PostSend(tagOf(i), pattern(tagOf(i), eagerSize(i)), weft.Notify{Counter: sent}))
	}
	succeeded, _ := sent.Count()
	equal("some sends wait for credit", succeeded < creditMessages, true)
	s.barrier(ctx)
	check(sent.Wait(ctx, creditMessages))
	equal("the sender has stalled", s.peer.Stats().BudgetStalls > 0, true)
}

func recvAfterStall(ctx context.Context, s *session) {
	s.barrier(ctx) // the sender has run out of credit
	for i := range creditMessages {
		s.expectNext(ctx, tagOf(i), eagerSize(i))
	}
}

func cancelBlockingSend(ctx context.Context, s *session) {
	sendCtx, cancel := context.WithCancel(ctx)
	go func() {
		s.barrier(ctx) // the message is claimed
		cancel()
	}()
	errorIs(s.peer.Send(sendCtx, 1, pattern(0, largeSize)), context.Canceled)
	s.send(ctx, 1, largeSize)
}

func claimCancelled(ctx context.Context, s *session) {
	claim := must(s.endpoint.Claim(ctx, weft.AnyFrom(s.peer)))
	equal("the claimed length", claim.Len, largeSize)
	s.barrier(ctx)
	s.expectNext(ctx, 1, largeSize)
	errorIs(claim.Recv(ctx, make([]byte, largeSize)), weft.ErrWithdrawn)
}

func cancelPostedSend(ctx context.Context, s *session) {
	n := weft.Notify{Counter: s.domain.NewCounter()}
	check(s.peer.PostSend(1, pattern(0, largeSize), n))
	s.send(ctx, 2, 8)
	s.barrier(ctx) // the large message has been offered
	equal("the cancelled sends", s.endpoint.Cancel(n), 1)
	errorIs(n.Counter.Err(), context.Canceled)
	s.barrier(ctx)
	s.send(ctx, 1, largeSize)
}

func recvAfterCancel(ctx context.Context, s *session) {
	s.expect(ctx, 2, 8)
	s.barrier(ctx)
	s.barrier(ctx) // the send is cancelled
	s.expectNext(ctx, 1, largeSize)
}

// concurrently makes every call of every caller, with a goroutine for each caller. A third of the sizes are large.
func concurrently(call func(request, reply uint64, size int)) {
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range callsPerCaller {
				n := caller*callsPerCaller + i
				call(tagOf(2*n), tagOf(2*n+1), eagerSize(n)+n%3/2*4*weft.EagerSize)
			}
		})
	}
	wg.Wait()
}

func callConcurrently(ctx context.Context, s *session) {
	concurrently(func(request, reply uint64, size int) {
		s.send(ctx, request, size)
		s.expect(ctx, reply, size)
	})
	s.barrier(ctx) // the target's sends have returned
}

func answerConcurrently(ctx context.Context, s *session) {
	concurrently(func(request, reply uint64, size int) {
		s.expect(ctx, request, size)
		s.send(ctx, reply, size)
	})
	s.barrier(ctx)
}

// sendFlushAndClose needs the other end's library to confirm Flush and Close while its program receives nothing.
func sendFlushAndClose(ctx context.Context, s *session) {
	s.send(ctx, 1, 100)
	check(s.peer.Flush(ctx))
	check(s.peer.PostSend(2, pattern(2, 200), weft.Notify{Counter: s.domain.NewCounter()}))
	check(s.peer.Close())
}

func recvAfterClose(ctx context.Context, s *session) {
	<-s.peer.Done()
	s.expectNext(ctx, 1, 100)
	s.expectNext(ctx, 2, 200)
}
