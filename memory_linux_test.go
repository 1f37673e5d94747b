package weft_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// BenchmarkFile compares a Get from a file on this host with pread.
func BenchmarkFile(b *testing.B) {
	domain, _, peer := connected()
	defer func() { NoError(b, domain.Close()) }()
	buf, f := Pattern(1, 1<<20), Must(os.Create(filepath.Join(b.TempDir(), "file")))
	defer func() { NoError(b, f.Close()) }()
	Must(f.Write(buf))
	remote := Must(peer.Attach(b.Context(), Must(domain.RegisterFile(f, 0, 1<<20, weft.RemoteRead)).Key()))
	run := func(name string, readAt func([]byte, int64) (int, error)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(1 << 20)
			for b.Loop() {
				Must(readAt(buf, 0))
			}
		})
	}
	run("pread", f.ReadAt)
	run("Get", remote.ReadAt)
}

func BenchmarkMapped(b *testing.B) {
	domain, _, peer := connected()
	defer func() { NoError(b, domain.Close()) }()
	ctx, buf := b.Context(), make([]byte, 8)
	remote := Must(peer.Attach(ctx, Must(domain.Alloc(8, weft.RemoteRead|weft.RemoteWrite)).Key()))
	b.Run("Get", func(b *testing.B) {
		for b.Loop() {
			check(remote.Get(ctx, 0, buf))
		}
	})
	b.Run("Put", func(b *testing.B) {
		for b.Loop() {
			check(remote.Put(ctx, 0, buf))
		}
	})
	b.Run("FetchAdd", func(b *testing.B) {
		for b.Loop() {
			Must(weft.FetchAdd[uint64](ctx, remote, 0, 1))
		}
	})
}
