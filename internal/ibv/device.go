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
	Name, Firmware string
	MaxWR          int    // the depth of a queue
	MaxSharedWR    int    // that of a shared receive queue; 0 if it has none
	MaxCQE         int    // that of a completion queue
	MaxReads       int    // that a queue pair has outstanding
	MaxServedReads int    // that its peer may have
	MaxRegion      uint64 // bytes in one registration
	HasWindows     bool   // memory windows of type 2
	SoftRoCE       bool

	context uintptr
	verbs   cContext // a copy, for the provider's functions
	file    string
	ports   int
	watch   watch

	mu      sync.Mutex
	objects map[object]struct{} // keeps what they have pinned from the garbage collector; nil once closed
}

// An object is something that was made on a device.
type object interface{ Close() }

// Open opens a device by its name, such as mlx5_0. Until Close, it calls onChange with the news of each change to a port.
func Open(name string, onChange func(port int, news string)) (*Device, error) {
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
	if err := d.watch.start(d, onChange); err != nil {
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
		Name: name, Firmware: unix.ByteSliceToString(attr.firmware[:]),
		MaxWR: int(attr.maxWR), MaxSharedWR: int(attr.maxSRQWR * min(attr.maxSRQs, 1)), MaxCQE: int(attr.maxCQE), MaxRegion: attr.maxRegion,
		MaxReads: int(attr.maxReads), MaxServedReads: int(attr.maxServedReads),
		HasWindows: attr.flags&hasWindows != 0, SoftRoCE: attr.vendor == softRoCEVendor || attr.vendor == 0,
		context: context, verbs: *at[cContext](context), file: file, ports: int(attr.ports), objects: map[object]struct{}{},
	}, nil
}

// softRoCEVendor is the vendor ID of that driver. Older kernels leave it 0.
const softRoCEVendor = 0xffffff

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

// Close closes the device, after all that was made on it. A second call does nothing.
func (d *Device) Close() error {
	d.mu.Lock()
	objects := d.objects
	if len(objects) == 0 {
		d.objects = nil
	}
	left := len(objects)
	d.mu.Unlock()
	if left > 0 {
		return fmt.Errorf("close %s: it still has %d queues and protection domains", d.Name, left)
	}
	if objects != nil {
		d.watch.stop()
		call(lib.closeDevice, d.context)
	}
	return nil
}

func (d *Device) adopt(o object) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.objects == nil {
		return fmt.Errorf("%s is closed", d.Name)
	}
	d.objects[o] = struct{}{}
	return nil
}

func (d *Device) forget(o object) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.objects, o)
}
