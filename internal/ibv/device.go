//go:build linux && (amd64 || arm64)

package ibv

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Device is an open RDMA device. Its methods may be called from any goroutine.
type Device struct {
	Name           string
	MaxWR          int    // the depth of a queue
	MaxCQE         int    // the depths of a queue pair's two queues together
	MaxReads       int    // that a queue pair has outstanding
	MaxServedReads int    // that its peer may have
	MaxRegion      uint64 // bytes in one registration

	context uintptr
	file    string
	ports   int
	watch   watch

	mu    sync.Mutex
	pairs map[*QueuePair]struct{} // keeps what they have pinned from the garbage collector; nil once closed
}

// Open opens a device by its name, such as mlx5_0.
func Open(name string) (*Device, error) {
	if err := load(); err != nil {
		return nil, err
	}
	if names := deviceNode("").names(); !slices.Contains(names, name) {
		return nil, unsupported(fmt.Sprintf("there is no RDMA device %q: the kernel has %q", name, names))
	}
	d, err := open(name)
	if err != nil {
		return nil, err
	}
	if err := d.watch.start(d); err != nil {
		_ = d.Close()
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	return d, nil
}

func open(name string) (*Device, error) {
	file, err := findDeviceFile(name)
	if err != nil {
		return nil, err
	}
	context, err := openContext(name)
	if err != nil {
		return nil, err
	}
	var attr cDeviceAttr
	if err := failure(call(lib.queryDevice, context, uintptr(unsafe.Pointer(&attr)))); err != nil {
		call(lib.closeDevice, context)
		return nil, fmt.Errorf("query %s: %w", name, err)
	}
	return &Device{
		Name: name, MaxWR: int(attr.maxWR), MaxCQE: int(attr.maxCQE), MaxRegion: attr.maxRegion,
		MaxReads: int(attr.maxReads), MaxServedReads: int(attr.maxServedReads),
		context: context, file: file, ports: int(attr.ports), pairs: map[*QueuePair]struct{}{},
	}, nil
}

func openContext(name string) (uintptr, error) {
	var n int32
	list, errno := callErrno(lib.getDeviceList, uintptr(unsafe.Pointer(&n)))
	if list == 0 {
		return 0, explain("list the RDMA devices", errno)
	}
	defer call(lib.freeDeviceList, list)
	for _, device := range unsafe.Slice(at[uintptr](list), n) {
		if unix.ByteSliceToString(at[cDevice](device).name[:]) != name {
			continue
		}
		context, errno := callErrno(lib.openDevice, device)
		if context == 0 {
			return 0, explain("open "+name, errno)
		}
		return context, nil
	}
	return 0, unsupported("libibverbs has no provider library for " + name + ": install the package ibverbs-providers, or the vendor's")
}

// Failed returns a channel that is closed when the device has had a fatal error or is being deleted. Its queue
// pairs may then complete nothing more, and the kernel may wait with the deletion until the Device is closed.
func (d *Device) Failed() <-chan struct{} { return d.watch.failed }

// Close closes the device, after all its queue pairs. A second call does nothing.
func (d *Device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pairs == nil {
		return nil
	}
	if len(d.pairs) > 0 {
		return fmt.Errorf("close %s: it still has %d queue pairs", d.Name, len(d.pairs))
	}
	d.pairs = nil
	d.watch.stop()
	call(lib.closeDevice, d.context)
	return nil
}

func (d *Device) adopt(q *QueuePair) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pairs == nil {
		return fmt.Errorf("%s is closed", d.Name)
	}
	d.pairs[q] = struct{}{}
	return nil
}

func (d *Device) forget(q *QueuePair) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.pairs, q)
}
