//go:build !firstrelease

package main

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"github.com/weft/weft"
)

func init() {
	laterCalls = map[string]func(context.Context, *session){
		"PostBatch": postBatch, "TrySend": trySend, "mapped": sendMapped, "Lend": lend,
		"PostRecvMany": recvMany, "Truncate": truncate, "Borrow": borrow,
		"RegisterFile": offerFile, "PostAttach": postAttach,
	}
}

func postBatch(ctx context.Context, s *session) {
	var batch []weft.Outgoing
	for i, size := range sizes {
		batch = append(batch, weft.Outgoing{Tag: tagOf(i), Buf: dataOf(i), Sync: size > weft.EagerSize})
	}
	n := weft.Notify{Counter: s.domain.NewCounter()}
	for i, m := range []weft.Outgoing{{Data: 1}, {Sync: true}, {Data: 1, Buf: make([]byte, largeSize)}} {
		errorIs(s.peer.SendMessage(ctx, m), errors.ErrUnsupported)
		errorIs(s.peer.PostSendMessage(m, n), errors.ErrUnsupported)
		posted, err := s.peer.PostBatch([]weft.Outgoing{batch[i], m, batch[i]}, n)
		errorIs(err, errors.ErrUnsupported)
		equal("the messages before the refused one", posted, 1)
	}
	must(s.peer.PostBatch(batch[3:], n))
	check(n.Counter.Wait(ctx, uint64(len(batch))))
}

func trySend(ctx context.Context, s *session) {
	errorIs(s.peer.TrySend(weft.Outgoing{Data: 1}), errors.ErrUnsupported)
	for i, size := range sizes {
		if size > weft.EagerSize {
			s.send(ctx, tagOf(i), size)
			continue
		}
		m := weft.Outgoing{Tag: tagOf(i), Buf: dataOf(i)}
		err := s.peer.TrySend(m)
		for ; errors.Is(err, weft.ErrFull); err = s.peer.TrySend(m) {
			runtime.Gosched()
		}
		check(err)
	}
}

// sendMapped sends from a region that the peer has attached, and on shared memory maps.
func sendMapped(ctx context.Context, s *session) {
	region := must(s.domain.Alloc(largeSize, weft.RemoteRead))
	s.swap(ctx, region.Key())
	s.barrier(ctx)
	for i := range sizes {
		check(s.peer.Send(ctx, tagOf(i), region.Bytes()[:copy(region.Bytes(), dataOf(i))]))
	}
	check(region.Close())
}

// lend has one buffer, which must come back after each message.
func lend(ctx context.Context, s *session) {
	pool := must(s.peer.NewPool(largeSize, 1))
	for i := range sizes {
		buf := must(pool.Get(ctx))
		check(s.peer.SendMessage(ctx, weft.Outgoing{Tag: tagOf(i), Buf: buf[:copy(buf, dataOf(i))], Lend: true}))
		check(pool.Put(buf))
	}
	check(pool.Close())
}

func recvMany(ctx context.Context, s *session) {
	var want []byte
	for i := range sizes {
		want = append(want, dataOf(i)...)
	}
	cq, buf, out := must(s.domain.NewCQ(2)), make([]byte, len(want)), make([]weft.Completion, 1)
	check(s.endpoint.PostRecvMany(weft.AnyFrom(s.peer), weft.Incoming{Buf: buf}, 1, weft.Notify{CQ: cq}))
	for i, size := range sizes {
		must(cq.Wait(ctx, out))
		check(out[0].Err)
		equal("the message", out[0].Message, weft.Message{From: s.peer, Tag: tagOf(i), Len: size})
	}
	sameBytes("the buffer", buf, want)
	s.barrier(ctx)
}

func truncate(ctx context.Context, s *session) {
	s.expectNext(ctx, tagOf(0), 0)
	for i := 1; i < len(sizes); i++ {
		room := sizes[i] / 4 * (i % 2) // every other receive has none
		head, tail := make([]byte, room), make([]byte, room)
		m, err := s.endpoint.RecvMessage(ctx, weft.AnyFrom(s.peer), weft.Incoming{Buf: head, Truncate: true}, tail)
		errorIs(err, weft.ErrTruncated)
		equal("the length", m.Len, sizes[i])
		sameBytes("the start", slices.Concat(head, tail), dataOf(i)[:2*room])
	}
	s.barrier(ctx)
}

func borrow(ctx context.Context, s *session) {
	for i := range sizes {
		claim := must(s.endpoint.Claim(ctx, weft.AnyFrom(s.peer)))
		sameBytes("a borrowed message", must(claim.Borrow(ctx)), dataOf(i))
		defer claim.Discard() // its send completes without that
	}
	s.barrier(ctx)
}

func offerFile(ctx context.Context, s *session) {
	file := must(os.CreateTemp("", "weft-compat"))
	defer func() { check(errors.Join(file.Close(), os.Remove(file.Name()))) }()
	must(file.Write(initialContents()))
	region := must(s.domain.RegisterFile(file, 0, regionSize, weft.RemoteRead))
	s.swap(ctx, region.Key())
	s.barrier(ctx)
	check(region.Close())
}

func postAttach(ctx context.Context, s *session) {
	n := weft.Notify{Counter: s.domain.NewCounter()}
	remote := must(s.peer.PostAttach(s.swap(ctx, nil), n))
	check(n.Counter.Wait(ctx, 1))
	getWhole(ctx, remote)
	s.barrier(ctx)
}
