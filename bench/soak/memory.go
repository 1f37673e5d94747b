//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/weft/weft"
)

func (g *guest) newRegion(tag uint64, size int) (key []byte) {
	switch tag {
	case allocated:
		g.region = must(g.domain.Alloc(size, weft.RemoteRead|weft.RemoteWrite))
	case registered:
		g.region = must(g.domain.Register(make([]byte, size), weft.RemoteRead|weft.RemoteWrite))
	case writableFile:
		g.registerFile(make([]byte, size), int64(g.size(longest)), weft.RemoteRead|weft.RemoteWrite)
	case readOnlyFile:
		g.registerFile(fileContents(size), 0, weft.RemoteRead)
	}
	return g.region.Key()
}

func (g *guest) compare(sum uint32) error {
	contents := g.region.Bytes()
	if g.file != nil {
		contents = must(io.ReadAll(io.NewSectionReader(g.file, g.fileOffset, math.MaxInt32)))
		writtenFiles.ran()
	}
	if crc32.ChecksumIEEE(contents) != sum {
		return corrupt("a region is not what its peer has made it")
	}
	return nil
}

// ownRegion gets a region of the host's for this call alone. The tag says of which kind.
func (c call) ownRegion(tag uint64, size int) (r *weft.Remote, err error) {
	key, err := c.ask(tag, le.AppendUint32(nil, uint32(size)))
	if err != nil {
		return nil, err
	}
	if c.oneIn(2) {
		return c.peer.Attach(c.ctx, key)
	}
	for done := false; !done && err == nil; {
		_, done, err = c.await(c.domain, c.endpoint, func(n weft.Notify) (err error) {
			r, err = c.peer.PostAttach(key, n)
			return err
		})
	}
	postedAttaches.ranIf(err == nil)
	return r, err
}

// useMemory keeps a copy of a region of its own at the host.
func (v *visit) useMemory() error {
	return v.call(v.host.Endpoint, func(c call) error {
		mirror := make([]byte, 1+v.size(2*longest))
		remote, err := c.ownRegion(allocated+c.Uint64N(3), len(mirror))
		for steps := v.IntN(200); steps > 0 && err == nil; steps-- {
			switch offset, part := v.partOf(mirror); {
			case v.oneIn(20):
				err = c.postMany(remote, mirror)
			case v.oneIn(2):
				err = c.put(remote, offset, part)
			default:
				err = c.get(remote, offset, part)
			}
		}
		if err == nil {
			_, err = c.ask(checksum, le.AppendUint32(nil, crc32.ChecksumIEEE(mirror)))
		}
		return err
	})
}

func (d dice) partOf(whole []byte) (offset int64, part []byte) {
	start := d.IntN(len(whole))
	return int64(start), whole[start:][:d.size(len(whole)-start)]
}

// postMany has Puts and Gets in flight that overlap, and so must take effect in their order.
func (c call) postMany(r *weft.Remote, mirror []byte) (err error) {
	done := weft.Notify{Counter: c.domain.NewCounter()}
	var got, want [][]byte
	for left := c.IntN(20); left > 0 && err == nil; left-- {
		if offset, part := c.partOf(mirror); c.oneIn(2) {
			c.fill(part)
			err = r.PostPut(offset, bytes.Clone(part), done)
		} else {
			got, want = append(got, make([]byte, len(part))), append(want, bytes.Clone(part))
			err = r.PostGet(offset, got[len(got)-1], done)
		}
	}
	if err = errors.Join(err, done.Counter.Drain(c.ctx), done.Counter.Err()); err == nil && !slices.EqualFunc(got, want, bytes.Equal) {
		return corrupt("one of %d posted Gets", len(got))
	}
	return err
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
