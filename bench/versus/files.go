//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

func fileRow(apart placement) row {
	own := apart
	apart.shape, own.shape = shape{Name: fileGet}, shape{Name: filePread}
	return timesAsFast("memory: Get 1 MiB from a file", perf.Trial{Test: perf.Get, Size: 1 << 20}, weftAt("Weft", apart), weftAt("pread", own), target{0.9, 0.9})
}

// withCachedFile calls f with a read-only file that has just been written.
func withCachedFile(size perf.Size, f func(*os.File) error) error {
	dir, err := os.MkdirTemp("", "weft-versus")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(dir+"/file", bytes.Repeat([]byte{1}, int(size)), 0o400); err != nil {
		return err
	}
	file, err := os.Open(dir + "/file")
	if err != nil {
		return err
	}
	return errors.Join(f(file), file.Close())
}

// serveFile answers the first message with the key of a file.
func serveFile(ctx context.Context, n node, size perf.Size) error {
	return withCachedFile(size, func(file *os.File) error {
		region, err := n.domain.RegisterFile(file, 0, int64(size), weft.RemoteRead)
		if err != nil {
			return err
		}
		m, err := n.Recv(ctx, weft.Any(), nil)
		if err == nil {
			err = m.From.Send(ctx, tagData, region.Key())
		}
		<-ctx.Done()
		return err
	})
}

func (r role) timeFileGet(ctx context.Context, n node, server *weft.Peer) (perf.Result, error) {
	key := make([]byte, weft.MaxKeySize)
	if err := server.Send(ctx, tagData, nil); err != nil {
		return perf.Result{}, err
	}
	m, err := n.Recv(ctx, weft.Any(), key)
	if err != nil {
		return perf.Result{}, err
	}
	remote, err := server.Attach(ctx, key[:m.Len])
	if err != nil {
		return perf.Result{}, err
	}
	return r.timeReads(func(buf []byte) error { return remote.Get(ctx, 0, buf) })
}

func (r role) timePread() (result perf.Result, err error) {
	err = withCachedFile(r.Trial.Size, func(file *os.File) error {
		result, err = r.timeReads(func(buf []byte) error {
			_, err := file.ReadAt(buf, 0)
			return err
		})
		return err
	})
	return result, err
}

func (r role) timeReads(read func([]byte) error) (perf.Result, error) {
	buf := make([]byte, r.Trial.Size)
	return r.timeRound(func(duration time.Duration) (int, error) { return repeat(duration, func() error { return read(buf) }) })
}
