package main

import (
	"context"

	"github.com/weft/weft"
)

// laterCalls has the sides that use calls which the first release lacks. It is empty in that release.
var laterCalls map[string]func(context.Context, *session)

// runLaterCalls pairs each of those with a side in the calls of the first release.
func runLaterCalls(ctx context.Context, e *end) {
	s := openSession(ctx, e)
	for _, st := range []struct {
		name  string
		plain func(context.Context, *session)
	}{
		{"PostBatch", recvInOrder}, {"TrySend", recvInOrder}, {"mapped", attachAndRecv}, {"Lend", recvInOrder},
		{"PostRecvMany", sendAndWait}, {"Truncate", sendAndWait}, {"Borrow", sendAndWait},
		{"RegisterFile", getAndWait}, {"PostAttach", offerRegion},
	} {
		s.run(ctx, step{laterCalls[st.name], st.plain}, laterCalls != nil)
	}
}

func recvInOrder(ctx context.Context, s *session) {
	for i, size := range sizes {
		s.expectNext(ctx, tagOf(i), size)
	}
}

func attachAndRecv(ctx context.Context, s *session) {
	remote := must(s.peer.Attach(ctx, s.swap(ctx, nil)))
	s.barrier(ctx)
	recvInOrder(ctx, s)
	check(remote.Close())
}

func sendAndWait(ctx context.Context, s *session) {
	blocking(sizes).initiator(ctx, s)
	s.barrier(ctx)
}

func getAndWait(ctx context.Context, s *session) {
	getWhole(ctx, must(s.peer.Attach(ctx, s.swap(ctx, nil))))
	s.barrier(ctx)
}

func getWhole(ctx context.Context, r *weft.Remote) {
	buf := make([]byte, r.Size())
	check(r.Get(ctx, 0, buf))
	sameBytes("the region", buf, initialContents())
	check(r.Close())
}

func offerRegion(ctx context.Context, s *session) {
	region := must(s.domain.Alloc(regionSize, weft.RemoteRead))
	copy(region.Bytes(), initialContents())
	s.swap(ctx, region.Key())
	s.barrier(ctx)
	check(region.Close())
}
