//go:build linux

package main

import "sync/atomic"

// A kind is a way of using Weft. The soak counts its successes, and fails if there are none.
type kind struct {
	name       string
	unreported atomic.Uint64
}

var (
	kinds []*kind

	postedAttaches   = newKind("calls: PostAttach")
	postedDials      = newKind("calls: PostPeer and Index")
	cancelledPosts   = newKind("calls: posted and cancelled")
	readFiles        = newKind("files: read-only")
	writtenFiles     = newKind("files: written and compared")
	grpcFailures     = newKind("grpc: errors of handlers")
	grpcStreams      = newKind("grpc: streams")
	grpcUnaryCalls   = newKind("grpc: unary calls")
	borrowedCopies   = newKind("receives: Borrow")
	borrowedInPlace  = newKind("receives: Borrow of a large lent message on shared memory")
	postedClaims     = newKind("receives: Claim.PostRecvMessage")
	manyReceives     = newKind("receives: PostRecvMany")
	truncated        = newKind("receives: Truncate")
	triedClaims      = newKind("receives: TryClaim")
	scattered        = newKind("receives: into several buffers")
	mediumMessages   = newKind("receives: of 16 to 128 KiB")
	messagesWithData = newKind("receives: with Data")
	rpcBuffers       = newKind("rpc: bodies from a Buffer")
	rpcCallsBack     = newKind("rpc: calls back")
	rpcFailures      = newKind("rpc: errors of handlers")
	expiredCalls     = newKind("rpc and grpc: past their deadline")
	rpcEchoes        = newKind("rpc: quick calls")
	rpcStreams       = newKind("rpc: streams")
	rpcUnary         = newKind("rpc: unary calls")
	batchedSends     = newKind("sends: PostBatch")
	syncSends        = newKind("sends: Sync")
	triedSends       = newKind("sends: TrySend")
	poolSends        = newKind("sends: from a pool")
	cancelledLoans   = newKind("sends: from a pool, lent and cancelled")
	regionSends      = newKind("sends: from a region")
	cancelledRegion  = newKind("sends: from a region, cancelled")
	closedRegion     = newKind("sends: from a region, closed meanwhile")
)

func newKind(name string) *kind {
	k := &kind{name: name}
	kinds = append(kinds, k)
	return k
}

func (k *kind) ran() { k.unreported.Add(1) }

func (k *kind) ranIf(ok bool) {
	if ok {
		k.ran()
	}
}

func reportKinds() {
	for _, k := range kinds {
		if n := k.unreported.Swap(0); n > 0 {
			report("ran", n, k.name)
		}
	}
}
