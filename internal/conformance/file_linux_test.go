package conformance

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

func init() {
	// share file sends the keys of the whole of a file, and of all but its first byte.
	roles["share file"] = dialler(func(d *weft.Domain, _ *weft.Endpoint, p *weft.Peer, args []string) {
		f := Must(os.Open(args[0]))
		for off := range int64(2) {
			must(p.Send(forever, 0, Must(d.RegisterFile(f, off, large-off, weft.RemoteRead)).Key()))
		}
		Hear()
	})
}

func (w *world) openFile(path string, flag int) *os.File {
	f := Must(os.OpenFile(path, flag, 0))
	w.Cleanup(func() { _ = f.Close() }) // some tests have closed it
	return f
}

// newFile returns a file of Pattern(1, size), open for reading and writing.
func (w *world) newFile(size int) *os.File {
	path := filepath.Join(w.TempDir(), "file")
	NoError(w, os.WriteFile(path, Pattern(1, size), 0o600))
	return w.openFile(path, os.O_RDWR)
}

// evict has the next read of f go to the disk, if it is on one.
func evict(f *os.File) {
	must(errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)))
}

func (w *world) exposeFile(f *os.File, off, size int64, a weft.Access) *exposed {
	x := &exposed{w: w}
	x.client, x.owner = w.pair(nil)
	x.region = Must(x.owner.domain.RegisterFile(f, off, size, a))
	x.Remote = x.client.attach(x.region)
	Equal(w, "the size", x.Size(), size)
	Equal(w, "whether it has bytes", x.Bytes() != nil || x.region.Bytes() != nil, false)
	return x
}

// onEveryFilePath runs a test on a whole file that is read-only, which shared memory passes, and on one that is writable.
func onEveryFilePath(t *testing.T, size int, test func(*world, *os.File, *exposed)) {
	for name, a := range map[string]weft.Access{"read-only": weft.RemoteRead, "writable": readWrite} {
		t.Run(name, func(t *testing.T) {
			onEveryTransport(t, func(w *world) {
				f := w.newFile(size)
				test(w, f, w.exposeFile(f, 0, int64(size), a))
			})
		})
	}
}

// gets returns a blocking and a posted Get.
func (e *end) gets(r *weft.Remote) []func(off int64, buf []byte) error {
	return []func(int64, []byte) error{
		func(off int64, buf []byte) error { return r.Get(e.w.ctx, off, buf) },
		func(off int64, buf []byte) error {
			return e.posted(func(n weft.Notify) error { return r.PostGet(off, buf, n) })
		},
	}
}

func TestGettingFromAFile(t *testing.T) {
	onEveryFilePath(t, large+3, func(w *world, f *os.File, x *exposed) {
		want := Pattern(1, large+3)
		for _, get := range x.client.gets(x.Remote) {
			for _, n := range sizes {
				got := make([]byte, n)
				evict(f)
				NoError(w, get(3, got))
				w.same("the Get", got, want[3:][:n])
			}
			ErrorIs(w, get(large, make([]byte, 4)), weft.ErrOutOfRange)
		}
		Equal(w, "the file's offset", Must(f.Seek(0, io.SeekCurrent)), 0)
		ErrorIs(w, errorOf(weft.FetchAdd[uint64](w.ctx, x.client.attach(Must(x.region.Window(0, 8, readWrite))), 0, 1)), errors.ErrUnsupported)
		ErrorIs(w, weft.Atomic(w.ctx, x.Remote, 0, weft.OpRead, nil, nil, make([]uint32, 1)), errors.ErrUnsupported)

		readOnly := Must(unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
		defer func() { NoError(w, unix.Munmap(readOnly)) }()
		NoError(w, f.Close())
		for _, get := range x.client.gets(x.Remote) {
			ErrorIs(w, get(0, readOnly), syscall.EFAULT)
			NoError(w, get(0, make([]byte, small)))
		}
		NoError(w, x.region.Close())
		for _, get := range x.client.gets(x.Remote) {
			ErrorIs(w, get(0, make([]byte, small)), weft.ErrNoRegion)
		}
	})
}

func TestPuttingToAPartOfAFile(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		f, want := w.newFile(large+20), Pattern(1, large+20)
		x := w.exposeFile(f, 10, large, readWrite)
		reads, writes := x.owner.domain.NewCounter(), x.owner.domain.NewCounter()
		NoError(w, x.region.SetCounters(reads, writes))
		done, before, after := weft.Notify{Counter: x.client.domain.NewCounter()}, make([]byte, large), make([]byte, large)
		evict(f)
		NoError(w, errors.Join(x.PostGet(0, before, done), x.PostPutWithNotice(0, Pattern(2, large), 7, done), x.PostGet(0, after, done)))
		NoError(w, done.Counter.Wait(w.ctx, 3))
		w.same("the Get before the Put", before, want[10:][:large])
		w.same("the Get after it", after, Pattern(2, large))
		Equal(w, "the notice", Must(x.owner.RecvNotice(w.ctx)).Value, 7)

		window := x.client.attach(Must(x.region.Window(5, small, weft.RemoteWrite)))
		NoError(w, window.Put(w.ctx, 0, Pattern(3, small)))
		ErrorIs(w, window.Put(w.ctx, 1, Pattern(4, small)), weft.ErrOutOfRange)
		ErrorIs(w, x.Put(w.ctx, large, []byte{0}), weft.ErrOutOfRange)
		NoError(w, errors.Join(reads.Wait(w.ctx, 2), writes.Wait(w.ctx, 2)))
		copy(want[10:], Pattern(2, large))
		copy(want[15:], Pattern(3, small))
		w.same("the file", Must(os.ReadFile(f.Name())), want)
	})
}

func TestAFileThatShrinksOrGrows(t *testing.T) {
	const size, left = 1 << 20, 5000
	onEveryFilePath(t, size, func(w *world, f *os.File, x *exposed) {
		Must(f.WriteAt([]byte("more"), size))
		ErrorIs(w, x.Get(w.ctx, size, make([]byte, 1)), weft.ErrOutOfRange)
		writer := x.client.attach(Must(x.region.Window(0, size, readWrite)))
		NoError(w, f.Truncate(left))
		for _, get := range x.client.gets(x.Remote) {
			ErrorIs(w, get(left-1, make([]byte, 2)), syscall.EIO)
			ErrorIs(w, get(0, make([]byte, size)), syscall.EIO)
			NoError(w, get(0, make([]byte, left)))
		}
		ErrorIs(w, writer.Put(w.ctx, left-1, []byte{1, 2}), syscall.EIO)
		ErrorIs(w, writer.PutWithNotice(w.ctx, 0, make([]byte, size), 1), syscall.EIO)
		ErrorIs(w, errorOf(x.owner.RecvNotice(Briefly(w))), context.DeadlineExceeded)
		Equal(w, "the file's size", Must(f.Stat()).Size(), left)
		NoError(w, writer.Put(w.ctx, left-1, []byte{1}))
	})
}

func TestAGetThatRacesATruncationSeesNoZeros(t *testing.T) {
	const size = 256 << 10
	onEveryFilePath(t, size, func(w *world, f *os.File, x *exposed) {
		var end atomic.Int64
		end.Store(size)
		cutting := Go(func() (err error) {
			for err == nil && end.Load() > size/2 {
				err = f.Truncate(end.Load() - 100)
				end.Add(-100)
			}
			return err
		})
		want, got := Pattern(1, size), make([]byte, 4096)
		for len(cutting) == 0 && end.Load() > size/2 {
			off := end.Load() - 4096
			if err := x.Get(w.ctx, off, got); err != nil {
				ErrorIs(w, err, syscall.EIO)
			} else {
				w.same("the Get", got, want[off:][:4096])
			}
		}
		NoError(w, Await(w, cutting))
	})
}

func TestWhichFilesCanBeRegistered(t *testing.T) {
	w := newWorld(t, transports[0])
	d, path := w.open(nil, nil).domain, w.newFile(100).Name()
	pipe, other, err := os.Pipe()
	NoError(w, errors.Join(err, other.Close()))
	defer func() { NoError(w, pipe.Close()) }()
	for _, c := range []struct {
		file      *os.File
		off, size int64
		access    weft.Access
		want      error
	}{
		{nil, 0, 0, weft.RemoteRead, os.ErrInvalid},
		{other, 0, 0, weft.RemoteRead, os.ErrClosed},
		{pipe, 0, 0, weft.RemoteRead, errors.ErrUnsupported},
		{w.openFile(filepath.Dir(path), os.O_RDONLY), 0, 0, weft.RemoteRead, errors.ErrUnsupported},
		{w.openFile(os.DevNull, os.O_RDONLY), 0, 0, weft.RemoteRead, errors.ErrUnsupported},
		{w.openFile(path, unix.O_PATH), 0, 100, weft.RemoteRead, errors.ErrUnsupported},
		{w.openFile(path, os.O_RDONLY), 0, 100, readWrite, weft.ErrDenied},
		{w.openFile(path, os.O_WRONLY), 0, 100, weft.RemoteRead, weft.ErrDenied},
		{w.openFile(path, os.O_RDWR|os.O_APPEND), 0, 100, weft.RemoteWrite, weft.ErrDenied},
		{w.openFile(path, os.O_RDONLY), 1, 100, weft.RemoteRead, weft.ErrOutOfRange},
		{w.openFile(path, os.O_RDONLY), -1, 1, weft.RemoteRead, weft.ErrOutOfRange},
		{w.openFile(path, os.O_RDONLY), 1, math.MaxInt64, weft.RemoteRead, weft.ErrOutOfRange},
		{w.openFile(path, os.O_RDWR|os.O_APPEND), 0, 100, weft.RemoteRead, nil},
		{w.openFile(path, os.O_WRONLY), 100, 0, weft.RemoteWrite, nil},
	} {
		before := openDescriptors()
		region, err := d.RegisterFile(c.file, c.off, c.size, c.access)
		ErrorIs(w, err, c.want)
		if err == nil {
			ErrorIs(w, errorOf(region.Window(0, 0, readWrite)), weft.ErrDenied)
			NoError(w, errors.Join(region.Close(), region.Close()))
		}
		Equal(w, "whether its descriptors are closed", openDescriptors() <= before, true)
	}
}

func TestTheFlagsOfARegisteredFileDoNotMatter(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		f, got := w.newFile(100), make([]byte, 5)
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT) // where the file system has it
		x := w.exposeFile(f, 0, 100, readWrite)
		Must(unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_APPEND))
		NoError(w, errors.Join(x.Put(w.ctx, 3, []byte("hello")), x.Get(w.ctx, 3, got)))
		Equal(w, "the Get", string(got), "hello")
	})
}

func TestASparseFileBeyondFourGiB(t *testing.T) {
	onEveryFilePath(t, 0, func(w *world, f *os.File, x *exposed) {
		const size = 5 << 30
		NoError(w, errors.Join(x.Get(w.ctx, 0, nil), f.Truncate(size)))
		whole := Must(x.owner.domain.RegisterFile(f, 0, size, weft.RemoteRead))
		NoError(w, x.client.attach(Must(whole.Window(1, size-1, readWrite))).Put(w.ctx, size-6, []byte("hello")))
		for _, get := range x.client.gets(x.client.attach(whole)) {
			got := make([]byte, 5)
			NoError(w, get(size-5, got))
			Equal(w, "the Get", string(got), "hello")
		}
	})
}

func TestAWholeFileIsReadWhileItsOwnerIsStopped(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s, f := w.server(nil, nil), w.newFile(large)
		p := s.spawn("share file", f.Name())
		whole, part := receiveKey(s.Endpoint, s.peer), receiveKey(s.Endpoint, s.peer)
		p.Stop()
		ErrorIs(w, part.Get(Briefly(w), 0, make([]byte, 1)), context.DeadlineExceeded)
		for _, get := range s.gets(whole) {
			if got := make([]byte, large); s.sharesMemory() {
				evict(f)
				NoError(w, get(0, got))
				w.same("the Get", got, Pattern(1, large))
			}
		}
		p.Kill()
		Await(w, s.peer.Done())
		for _, get := range s.gets(whole) {
			ErrorIs(w, get(0, make([]byte, 1)), weft.ErrPeerLost)
		}
	})
}

func TestWhenAFileIsPassed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		f := w.newFile(100)
		passed := func(cfg weft.EndpointConfig, size int64, a weft.Access, then func(*end, *weft.Region)) bool {
			client, owner := w.pair(&cfg)
			region := Must(owner.domain.RegisterFile(f, 0, size, a))
			if then != nil {
				then(owner, region)
			}
			NoError(w, client.attach(region).Get(w.ctx, 0, make([]byte, 1)))
			return region.SetCounters(nil, nil) != nil
		}
		count := func(e *end, r *weft.Region) { NoError(w, r.SetCounters(e.domain.NewCounter(), nil)) }
		grow := func(*end, *weft.Region) { NoError(w, f.Truncate(101)) }
		Equal(w, "a whole file", passed(weft.EndpointConfig{}, 100, weft.RemoteRead, nil), w.transport == "shm")
		Equal(w, "a part", passed(weft.EndpointConfig{}, 99, weft.RemoteRead, nil), false)
		Equal(w, "a writable one", passed(weft.EndpointConfig{}, 100, readWrite, nil), false)
		Equal(w, "with NoMapping", passed(weft.EndpointConfig{NoMapping: true}, 100, weft.RemoteRead, nil), false)
		Equal(w, "with a counter", passed(weft.EndpointConfig{}, 100, weft.RemoteRead, count), false)
		Equal(w, "one that has grown", passed(weft.EndpointConfig{}, 100, weft.RemoteRead, grow), false)
	})
}

func TestAPeerOfTheFirstReleaseGetsAFileByFrames(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s, f := w.server(nil, nil), w.newFile(100)
		old, secret := s.raw(), Must(wire.ParseKey(Must(s.domain.RegisterFile(f, 0, 100, weft.RemoteRead)).Key()))
		old.write(wire.Attach, 0, wire.WantsFile, secret[:])
		Equal(w, "the answer", old.await(wire.Attached), wire.Header{Kind: wire.Attached, A: uint64(weft.RemoteRead), B: 100})
		get := wire.Request{Length: 100, Last: true}.Pack()
		old.write(wire.Get, get, 0, nil)
		old.await(wire.Result)
		NoError(w, f.Truncate(1))
		old.write(wire.Get, get, 0, nil)
		Equal(w, "the failure", old.await(wire.Fail).B, wire.BadMemory)
	})
}

func TestAPipeThatIsPassedForAFileIsClosed(t *testing.T) {
	w := newWorld(t, transports[0])
	if w.transport != "shm" {
		t.Skip("only shared memory passes descriptors")
	}
	s := w.server(nil, nil)
	owner := s.raw()
	closedWord, memfd, err := sys.NewShared(128, false)
	NoError(w, err)
	defer sys.CloseFD(memfd)
	defer closedWord.Release()
	pipe, writer, err := os.Pipe()
	NoError(w, err)
	r, n := s.postAttach(wire.Secret{}.Key())
	for _, fd := range []int{memfd, int(pipe.Fd())} {
		owner.await(wire.Attach)
		Equal(w, "whether it was sent", owner.link.(transport.Ring).SendFile(fd), true)
		owner.write(wire.Attached, uint64(weft.RemoteRead)|wire.WithFile|wire.OfFile, 5, nil)
	}
	NoError(w, errors.Join(n.Counter.Wait(w.ctx, 1), pipe.Close()))
	ErrorIs(w, errorOf(writer.Write([]byte{0})), syscall.EPIPE)
	got := make([]byte, 5)
	NoError(w, errors.Join(writer.Close(), r.PostGet(0, got, n)))
	owner.await(wire.Get)
	owner.write(wire.Result, 0, 0, []byte("hello"))
	NoError(w, n.Counter.Wait(w.ctx, 2))
	Equal(w, "the Get", string(got), "hello")
}

func TestClosingWhileAFileIsRead(t *testing.T) {
	for want, closer := range map[error]func(*exposed) error{
		weft.ErrNoRegion: func(x *exposed) error { return x.region.Close() },
		net.ErrClosed:    func(x *exposed) error { return x.Close() },
	} {
		onEveryFilePath(t, large, func(w *world, f *os.File, x *exposed) {
			var results []<-chan error
			begun := make(chan struct{}, 2)
			for _, get := range x.client.gets(x.Remote) {
				results = append(results, Go(func() error {
					got := make([]byte, large)
					err := get(0, got)
					for begun <- (struct{}{}); err == nil && bytes.Equal(got, Pattern(1, large)); evict(f) {
						err = get(0, got)
					}
					return err
				}))
			}
			Await(w, begun)
			Await(w, begun)
			NoError(w, closer(x))
			for _, result := range results {
				ErrorIs(w, Await(w, result), want)
			}
		})
	}
}

func TestAttachesOfAFileThatAreGivenUpLeakNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		x := w.exposeFile(w.newFile(100), 0, 100, weft.RemoteRead)
		x.client.abandonAttaches(x.region)
	})
}

func TestOperationsOnAFileDoNotAllocate(t *testing.T) {
	onEveryFilePath(t, 64<<10, func(w *world, _ *os.File, x *exposed) {
		w.skipIfTLS()
		buf, n := make([]byte, 64<<10), weft.Notify{Counter: x.client.domain.NewCounter()}
		writer := x.client.attach(Must(x.region.Window(0, 64<<10, readWrite)))
		Equal(w, "allocations", allocations(func() {
			must(x.Get(w.ctx, 0, buf))
			must(x.PostGet(0, buf, n))
			must(n.Counter.Drain(w.ctx))
			must(writer.Put(w.ctx, 0, buf))
		}), 0)
	})
}
