//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/weft/weft"
)

// receives are the ways in which a server takes the next messages of a peer. One that is cancelled takes none.
var receives = []func(*guest) error{(*guest).recv, (*guest).recvScattered, (*guest).recvMany, (*guest).recvClaimed, (*guest).borrow}

// shortestBuffer holds any question, so only numbered messages are truncated.
const shortestBuffer = weft.MaxKeySize

func (g *guest) recv() error {
	var m weft.Message
	done, err := g.impatiently(context.Background(), func(ctx context.Context) (err error) {
		m, err = g.endpoint.Recv(ctx, weft.AnyFrom(g.peer), g.buf)
		return err
	})
	if !done && err == nil {
		return nil
	}
	return g.take(m, g.buf, err)
}

// take follows a receive into buf.
func (g *guest) take(m weft.Message, buf []byte, err error) error {
	switch tooLong := m.Len > len(buf); {
	case tooLong && errors.Is(err, io.ErrShortBuffer):
		g.grow(m.Len)
		return nil
	case tooLong && errors.Is(err, weft.ErrTruncated):
		truncated.ran()
		buf, err = restore(buf, m.Len)
	}
	if err != nil {
		return err
	}
	return g.answer(m, buf[:m.Len])
}

func (g *guest) grow(length int) {
	if length > len(g.buf) {
		g.buf = make([]byte, length)
	}
}

// incoming returns several buffers, which lie in g.buf in reverse order, so that a write past the end of one shows.
func (g *guest) incoming() (in weft.Incoming, more [][]byte) {
	buf := g.buf
	if in.Truncate = g.oneIn(3); in.Truncate {
		buf = buf[:shortestBuffer+g.size(len(buf)-shortestBuffer)]
	}
	first, more := g.scatter(buf)
	more = slices.Insert(more, 0, first)
	slices.Reverse(more)
	in.Buf = more[0]
	return in, more[1:]
}

// gather returns up to length bytes of the buffers.
func gather(in weft.Incoming, more [][]byte, length int) (buf []byte) {
	for _, part := range slices.Insert(more, 0, in.Buf) {
		buf = append(buf, part[:min(len(part), length-len(buf))]...)
	}
	return buf
}

func (g *guest) recvScattered() (err error) {
	in, more := g.incoming()
	var end weft.Completion
	var done bool
	if from := weft.AnyFrom(g.peer); g.oneIn(2) {
		end, done, err = g.await(g.domain, g.endpoint, func(n weft.Notify) error { return g.endpoint.PostRecvMessage(from, in, n, more...) })
	} else {
		done, err = g.impatiently(context.Background(), func(ctx context.Context) (err error) {
			end.Message, err = g.endpoint.RecvMessage(ctx, from, in, more...)
			return err
		})
	}
	if !done && err == nil {
		return nil
	}
	scattered.ranIf(done)
	return g.take(end.Message, gather(in, more, end.Len), err)
}

// recvMany mostly has a CQ so small that the receive pauses.
func (g *guest) recvMany() error {
	g.grow(64 << 10)
	in, out := weft.Incoming{Buf: g.buf, Truncate: g.oneIn(4)}, make([]weft.Completion, 2+g.size(200)>>g.IntN(6))
	n := weft.Notify{CQ: must(g.domain.NewCQ(len(out)))}
	defer func() { check(n.CQ.Close()) }()
	if err := g.endpoint.PostRecvMany(weft.AnyFrom(g.peer), in, shortestBuffer+g.size(weft.EagerSize), n); err != nil {
		return err
	}
	for offset, cancelled := 0, false; ; {
		ends, impatient := g.waitOrCancel(g.endpoint, n, out[:1+g.IntN(len(out))])
		cancelled = cancelled || impatient
		for i, end := range ends {
			switch {
			case end.Err == nil && end.Offset != offset, !end.More && (i+1 < len(ends) || n.CQ.Poll(out) > 0):
				return corrupt("%+v is not at %d, or is not the last completion", end, offset)
			case cancelled && errors.Is(end.Err, context.Canceled):
				return nil
			}
			manyReceives.ranIf(end.Err == nil)
			if err := g.take(end.Message, in.Buf[offset:], end.Err); err != nil || !end.More {
				return err
			}
			clear(in.Buf[offset:][:end.Len]) // these bytes are the program's now
			offset += end.Len
		}
	}
}

// withClaim calls f on the next message until f is done with it.
func (g *guest) withClaim(f func(weft.Claim) (done bool, err error)) (err error) {
	claim, ok := g.endpoint.TryClaim(weft.AnyFrom(g.peer))
	if triedClaims.ranIf(ok); !ok {
		if claim, err = g.endpoint.Claim(context.Background(), weft.AnyFrom(g.peer)); err != nil {
			return err
		}
	}
	for done := false; !done && err == nil; {
		done, err = f(claim)
	}
	if ended(err) { // shorter messages may have arrived behind it
		return nil
	}
	return err
}

func (g *guest) recvClaimed() error {
	return g.withClaim(func(claim weft.Claim) (bool, error) {
		g.grow(claim.Len)
		in, more := g.incoming()
		_, done, err := g.await(g.domain, g.endpoint, func(n weft.Notify) error { return claim.PostRecvMessage(in, n, more...) })
		if !done && err == nil {
			return false, nil
		}
		postedClaims.ranIf(done)
		return true, g.take(claim.Message, gather(in, more, claim.Len), err)
	})
}

// borrow keeps the bytes for a while, beside later messages and perhaps past the peer's end.
func (g *guest) borrow() error {
	return g.withClaim(func(claim weft.Claim) (bool, error) {
		var borrowed []byte
		done, err := g.impatiently(context.Background(), func(ctx context.Context) (err error) {
			borrowed, err = claim.Borrow(ctx)
			return err
		})
		if !done {
			return false, err
		}
		if claim.Tag == lent && claim.Len > weft.EagerSize && g.peer.Info().Transport == "shm" {
			borrowedInPlace.ran()
		} else {
			borrowedCopies.ran()
		}
		payload := bytes.Clone(borrowed)
		sum := crc32.ChecksumIEEE(payload)
		time.AfterFunc(4*g.soon(), func() {
			defer claim.Discard()
			if crc32.ChecksumIEEE(borrowed) != sum {
				check(corrupt("%+v has changed while it was borrowed", claim.Message))
			}
		})
		return true, g.answer(claim.Message, payload)
	})
}
