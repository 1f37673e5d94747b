package main

import (
	"bytes"
	"context"
	"sync"

	"github.com/weft/weft"
)

const (
	regionSize = 2 << 20 // has room for a transfer of every size
	readWrite  = weft.RemoteRead | weft.RemoteWrite
)

// A regionKind is a way to make a region.
type regionKind struct {
	create   func(*weft.Domain, weft.Access) (*weft.Region, error)
	mappable bool
}

var regionKinds = []regionKind{
	{func(d *weft.Domain, a weft.Access) (*weft.Region, error) { return d.Alloc(regionSize, a) }, true},
	{func(d *weft.Domain, a weft.Access) (*weft.Region, error) {
		return d.Register(make([]byte, regionSize), a)
	}, false},
}

// A memoryStep is an exchange about one region, which starts as initialContents.
type memoryStep struct {
	access weft.Access
	use    func(context.Context, *session, *weft.Remote)
	own    func(context.Context, *session, *weft.Region)
}

var memorySteps = []memoryStep{
	{readWrite, getEverySize, expectUnchanged},
	{readWrite, putEverySize, expectPuts},
	{readWrite, putWithNotices, expectNotices},
	{readWrite, postPutsAndFlush, expectPuts},
	{readWrite, updateAtomically, expectAtomics},
	{weft.RemoteRead, tryRefusedOperations, expectUnchanged},
	{readWrite, useClosedRegion, closeRegion},
}

func runMemory(ctx context.Context, e *end) {
	var steps []step
	for _, kind := range regionKinds {
		for _, m := range memorySteps {
			steps = append(steps, m.on(kind))
		}
	}
	runSteps(ctx, e, steps...)
}

// on returns the step in which the target makes a region of this kind, and the initiator attaches it.
func (m memoryStep) on(kind regionKind) step {
	initiator := func(ctx context.Context, s *session) {
		remote := must(s.peer.Attach(ctx, s.swap(ctx, nil)))
		equal("the region's size", remote.Size(), regionSize)
		equal("the region is mapped", remote.Bytes() != nil, kind.mappable && s.transport == "shm")
		m.use(ctx, s, remote)
		check(remote.Close())
	}
	target := func(ctx context.Context, s *session) {
		region := must(kind.create(s.domain, m.access))
		copy(region.Bytes(), initialContents())
		s.swap(ctx, region.Key())
		m.own(ctx, s, region)
		check(region.Close())
	}
	return step{initiator, target}
}

// initialContents returns what every region holds at first. Callers must not change it.
var initialContents = sync.OnceValue(func() []byte { return pattern(0, regionSize) })

// offsetOf returns where the transfer of sizes[i] starts. The transfers are unaligned, and have gaps between them.
func offsetOf(i int) (off int64) {
	for _, size := range sizes[:i] {
		off += int64(size) + 3
	}
	return off + 1
}

// dataOf returns what is put at offsetOf(i).
func dataOf(i int) []byte { return pattern(tagOf(i), sizes[i]) }

// contentsAfterPuts returns the whole region after a Put of every size. Callers must not change it.
var contentsAfterPuts = sync.OnceValue(func() []byte {
	want := bytes.Clone(initialContents())
	for i := range sizes {
		copy(want[offsetOf(i):], dataOf(i))
	}
	return want
})

func getEverySize(ctx context.Context, s *session, r *weft.Remote) {
	want := initialContents()
	for i, size := range sizes {
		got := make([]byte, size)
		check(r.Get(ctx, offsetOf(i), got))
		sameBytes("a Get", got, want[offsetOf(i):][:size])
	}
	s.barrier(ctx)
}

func expectUnchanged(ctx context.Context, s *session, r *weft.Region) {
	s.barrier(ctx)
	sameBytes("the region", r.Bytes(), initialContents())
}

func putEverySize(ctx context.Context, s *session, r *weft.Remote) {
	for i := range sizes {
		check(r.Put(ctx, offsetOf(i), dataOf(i)))
	}
	s.barrier(ctx)
}

func expectPuts(ctx context.Context, s *session, r *weft.Region) {
	s.barrier(ctx)
	sameBytes("the region", r.Bytes(), contentsAfterPuts())
}

func putWithNotices(ctx context.Context, s *session, r *weft.Remote) {
	for i := range sizes {
		check(r.PutWithNotice(ctx, offsetOf(i), dataOf(i), tagOf(i)))
	}
	s.barrier(ctx)
}

func expectNotices(ctx context.Context, s *session, r *weft.Region) {
	for i, size := range sizes {
		notice := must(s.endpoint.RecvNotice(ctx))
		equal("the notice's value", notice.Value, tagOf(i))
		equal("the notice's peer", notice.From, s.peer)
		sameBytes("a Put with a notice", r.Bytes()[offsetOf(i):][:size], dataOf(i))
	}
	expectPuts(ctx, s, r)
}

func postPutsAndFlush(ctx context.Context, s *session, r *weft.Remote) {
	n := weft.Notify{Counter: s.domain.NewCounter()}
	for i := range sizes {
		check(r.PostPut(offsetOf(i), dataOf(i), n))
	}
	got := make([]byte, regionSize)
	check(r.PostGet(0, got, n))
	check(s.peer.Flush(ctx))
	succeeded, _ := n.Counter.Count()
	equal("the operations complete after Flush", succeeded, uint64(len(sizes)+1))
	sameBytes("a Get behind posted Puts", got, contentsAfterPuts())
	s.barrier(ctx)
}

func tryRefusedOperations(ctx context.Context, s *session, r *weft.Remote) {
	errorIs(r.Put(ctx, 0, make([]byte, 8)), weft.ErrDenied)
	errorIs(r.Get(ctx, regionSize-4, make([]byte, 8)), weft.ErrOutOfRange)
	getEverySize(ctx, s, r)
}

func useClosedRegion(ctx context.Context, s *session, r *weft.Remote) {
	s.barrier(ctx)
	key := s.swap(ctx, nil) // the region is closed
	errorIs(r.Get(ctx, 0, make([]byte, 8)), weft.ErrNoRegion)
	errorIs(r.Put(ctx, 0, make([]byte, 8)), weft.ErrNoRegion)
	_, err := weft.FetchAdd(ctx, r, 0, uint64(1))
	errorIs(err, weft.ErrNoRegion)
	_, err = s.peer.Attach(ctx, key)
	errorIs(err, weft.ErrNoRegion)
}

func closeRegion(ctx context.Context, s *session, r *weft.Region) {
	s.barrier(ctx) // the region is attached
	key := r.Key()
	check(r.Close())
	s.swap(ctx, key)
}
