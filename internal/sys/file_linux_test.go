package sys_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func openFile(t *testing.T, f *os.File) *sys.File {
	file := Must(sys.OpenFile(f, true, true))
	t.Cleanup(func() {
		file.Close()
		NoError(t, f.Close())
	})
	return file
}

func TestAnotherUserGetsNoFileThatCanStillGrow(t *testing.T) {
	f := Must(os.OpenFile(filepath.Join(t.TempDir(), "file"), os.O_CREATE|os.O_RDWR, 0o444))
	file := openFile(t, f)
	Equal(t, "to this user", file.MayPass(os.Geteuid(), 0), true)
	Equal(t, "to another", file.MayPass(os.Geteuid()+1, 0), false)
	Equal(t, "to an unknown user", file.MayPass(-1, 0), false)
	Must(f.WriteString("the mode does not stop this"))
	Equal(t, "to this user, once it has grown", file.MayPass(os.Geteuid(), 0), false)
}

func TestAnotherUserGetsOnlyAFullySealedMemfd(t *testing.T) {
	const all = unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_WRITE
	for _, missing := range []int{0, unix.F_SEAL_GROW, unix.F_SEAL_SHRINK, unix.F_SEAL_WRITE} {
		f := os.NewFile(uintptr(Must(unix.MemfdCreate("file", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))), "memfd")
		Must(unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, all&^missing))
		Equal(t, "whether it may be passed", openFile(t, f).MayPass(os.Geteuid()+1, 0), missing == 0)
	}
}

func TestWritingTheLastByteOfAFile(t *testing.T) {
	for _, flag := range []int{os.O_RDWR, os.O_RDWR | os.O_SYNC, os.O_WRONLY} {
		for _, size := range []int{1, 100, 64 << 10, 64<<10 + 1} {
			f := Must(os.OpenFile(filepath.Join(t.TempDir(), "file"), os.O_CREATE|flag, 0o600))
			NoError(t, f.Truncate(int64(size)))
			NoError(t, openFile(t, f).Write(Pattern(1, size), 0))
			Equal(t, "whether the file has the bytes", bytes.Equal(Must(os.ReadFile(f.Name())), Pattern(1, size)), true)
		}
	}
}

func TestAWriteThatRacesATruncationLeavesNoHoleToRead(t *testing.T) {
	const size = 8192
	ones := bytes.Repeat([]byte{1}, size)
	f := os.NewFile(uintptr(Must(unix.MemfdCreate("file", unix.MFD_CLOEXEC))), "memfd")
	defer func() { NoError(t, f.Close()) }()
	for round, start := 0, time.Now(); round < 3000 && time.Since(start) < time.Second; round++ {
		Must(f.WriteAt(ones, 0))
		file, started := Must(sys.OpenFile(f, true, true)), make(chan struct{})
		part := [...]struct{ off, n int }{{size - 100, 100}, {size - 1, 1}, {size - 200, 100}}[round%3]
		var stop atomic.Bool
		writing := Go(func() (err error) {
			for close(started); err == nil && !stop.Load(); {
				err = file.Write(ones[:part.n], int64(part.off))
			}
			return err
		})
		<-started
		NoError(t, f.Truncate(0))
		stop.Store(true)
		for first, ended := make([]byte, 1), false; !ended; {
			ended = len(writing) > 0
			if file.Read(first, 0) == nil {
				t.Fatalf("round %d: a read of a byte that is gone has returned %d", round, first[0])
			}
			runtime.Gosched()
		}
		file.Close()
	}
}

func TestAFileThatGrowsFailsNoReadOrWrite(t *testing.T) {
	f := os.NewFile(uintptr(Must(unix.MemfdCreate("file", unix.MFD_CLOEXEC))), "memfd")
	NoError(t, f.Truncate(1))
	file := openFile(t, f)
	writing := Go(func() (err error) {
		for size := int64(1); size < 20000 && err == nil; size++ {
			err = errors.Join(f.Truncate(size), file.Write([]byte{1}, 0))
		}
		return err
	})
	for buf := make([]byte, 1); len(writing) == 0; runtime.Gosched() {
		NoError(t, file.Read(buf, 0))
	}
	NoError(t, Await(t, writing))
}
