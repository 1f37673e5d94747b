//go:build linux

package main

import (
	"bytes"
	"context"
	"hash/crc32"

	"github.com/weft/weft"
)

func (g *guest) lend(tag uint64, size int) (key []byte) {
	if tag == allocated {
		g.region = must(g.domain.Alloc(size, weft.RemoteRead|weft.RemoteWrite))
	} else {
		g.region = must(g.domain.Register(make([]byte, size), weft.RemoteRead|weft.RemoteWrite))
	}
	return g.region.Key()
}

func (g *guest) compare(sum uint32) error {
	if crc32.ChecksumIEEE(g.region.Bytes()) != sum {
		return corrupt("a region is not what its peer has made it")
	}
	return nil
}

// useMemory keeps a copy of a region of its own at the host.
func (v *visit) useMemory() error {
	return v.call(func(c call) error {
		mirror := make([]byte, 1+v.size(2*longest))
		key, err := c.ask(allocated+v.Uint64N(2), le.AppendUint32(nil, uint32(len(mirror))))
		if err != nil {
			return err
		}
		remote, err := c.peer.Attach(v.ctx, key)
		for steps := v.IntN(200); steps > 0 && err == nil; steps-- {
			offset := v.IntN(len(mirror))
			if part := mirror[offset:][:v.size(len(mirror)-offset)]; v.oneIn(2) {
				err = c.put(remote, int64(offset), part)
			} else {
				err = c.get(remote, int64(offset), part)
			}
		}
		if err == nil {
			_, err = c.ask(checksum, le.AppendUint32(nil, crc32.ChecksumIEEE(mirror)))
		}
		return err
	})
}

// put repeats one that was cancelled, since that may have taken effect in any part.
func (c call) put(r *weft.Remote, offset int64, part []byte) (err error) {
	c.fill(part)
	for done := false; !done && err == nil; {
		done, err = c.impatiently(c.ctx, func(ctx context.Context) error { return r.Put(ctx, offset, part) })
	}
	return err
}

func (c call) get(r *weft.Remote, offset int64, want []byte) error {
	got := make([]byte, len(want))
	done, err := c.impatiently(c.ctx, func(ctx context.Context) error { return r.Get(ctx, offset, got) })
	if done && !bytes.Equal(got, want) {
		return corrupt("a Get of %d bytes at %d", len(want), offset)
	}
	return err
}

// A ticket machine is a counter that all visitors share, and then for each of the latest tickets the one that was drawn.
const (
	ticketsKept = 1 << 12
	ticketBytes = 8 + 8*ticketsKept
)

func (v *visit) drawTickets() error {
	return v.call(func(c call) error {
		machine, err := c.peer.Attach(v.ctx, v.host.Tickets)
		var before uint64
		for steps := v.IntN(500); steps > 0 && err == nil; steps-- {
			var ticket uint64
			var done bool
			if done, err = v.impatiently(v.ctx, func(ctx context.Context) (err error) {
				ticket, err = weft.FetchAdd(ctx, machine, 0, uint64(1))
				return err
			}); !done {
				continue
			}
			drawn, other := []uint64{ticket + 1}, []uint64{0}
			err = weft.Atomic(v.ctx, machine, int64(8+8*(ticket%ticketsKept)), weft.OpSwap, drawn, nil, other)
			if err == nil && other[0] == drawn[0] || ticket < before {
				return corrupt("ticket %d was drawn twice, or after %d", ticket, before)
			}
			before = ticket + 1
		}
		return err
	})
}
