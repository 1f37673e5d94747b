//go:build linux && (amd64 || arm64)

package ibv

import (
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A watch follows the events of a device.
type watch struct {
	failed   chan struct{}
	fail     func()
	onChange func(port int, news string)
	files    []*os.File
	stopping atomic.Bool
	running  sync.WaitGroup

	mu      sync.Mutex
	halting map[uintptr]chan struct{} // the queue pairs that wait for their last receive from a shared queue
}

func (w *watch) start(d *Device, onChange func(int, string)) error {
	w.failed, w.onChange, w.halting = make(chan struct{}), onChange, map[uintptr]chan struct{}{}
	w.fail = sync.OnceFunc(func() { close(w.failed) })
	events, err := unix.FcntlInt(uintptr(d.verbs.asyncFD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(events, true); err != nil {
		_ = unix.Close(events)
		return err
	}
	w.follow(events, d.takeAsyncEvents)

	// A driver that cannot take itself from its users, such as Soft-RoCE, gives no event when it is deleted: it
	// unlinks its file and waits for them. The others do give one, so running out of inotify is no reason to fail.
	if changes, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		_, _ = unix.InotifyAddWatch(changes, d.file, unix.IN_ATTRIB)
		w.follow(changes, func() bool { return d.unlinked(changes) })
	}
	return nil
}

// follow asks failed now, and whenever fd becomes readable. It takes over fd.
func (w *watch) follow(fd int, failed func() bool) {
	file := os.NewFile(uintptr(fd), "RDMA device events")
	w.files = append(w.files, file)
	w.running.Go(func() {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Read(func(uintptr) bool { return failed() }) // an error is a failure too
		}
		if !w.stopping.Load() {
			w.fail()
		}
	})
}

func (w *watch) stop() {
	w.stopping.Store(true)
	for _, file := range w.files {
		_ = file.Close()
	}
	w.running.Wait()
}

// takeAsyncEvents acknowledges all events, since destroying a queue pair waits for that. Those about
// one queue pair also show in its completions.
func (d *Device) takeAsyncEvents() (fatal bool) {
	for {
		var event cAsyncEvent
		if result, errno := callErrno(lib.getAsyncEvent, d.context, uintptr(unsafe.Pointer(&event))); int32(result) != 0 {
			return fatal || errno != unix.EAGAIN
		}
		fatal = fatal || event.kind == eventDeviceFatal
		d.watch.notice(event)
		call(lib.ackAsyncEvent, uintptr(unsafe.Pointer(&event)))
	}
}

var portNews = map[uint32]string{
	eventPortActive: "came up", eventPortError: "went down", eventLIDChange: "got another LID",
	eventPartitionChange: "had its partitions changed", eventGIDChange: "had its addresses changed",
}

func (w *watch) notice(event cAsyncEvent) {
	if news := portNews[event.kind]; news != "" {
		w.onChange(int(uint32(event.element)), news)
	} else if event.kind == eventLastReceive {
		w.endHalt(event.element)
	}
}

// beginHalt returns a channel that is closed when the queue pair has completed its last receive, or at endHalt.
func (w *watch) beginHalt(qp uintptr) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halting[qp] = make(chan struct{})
	return w.halting[qp]
}

func (w *watch) endHalt(qp uintptr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if halted := w.halting[qp]; halted != nil {
		close(halted)
		delete(w.halting, qp)
	}
}

// unlinked drains the changes to the device's file, and reports whether that is gone.
func (d *Device) unlinked(changes int) bool {
	var buf [512]byte
	for n := 1; n > 0; {
		n, _ = unix.Read(changes, buf[:])
	}
	var stat unix.Stat_t
	return unix.Fstat(int(d.verbs.cmdFD), &stat) == nil && stat.Nlink == 0
}
