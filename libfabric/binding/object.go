//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"io"
	"runtime"
	"runtime/cgo"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/libfabric/internal/provider"
)

type object = C.struct_weft_object

// A record is Go's side of an object.
type record struct {
	value    io.Closer
	pinner   runtime.Pinner
	parent   *record      // the fabric, of a domain or an EQ
	children atomic.Int32 // of a fabric
	defers   bool         // of a domain and its endpoints: the program has asked for no automatic progress

	// Of a CQ: the text of an error, for a program that gives no buffer.
	errData   unsafe.Pointer
	allocated sync.Once
}

// objectOf converts any fid of the provider.
func objectOf[F any](fid *F) *object { return (*object)(unsafe.Pointer(fid)) }

func recordOf[F any](fid *F) *record { return cgo.Handle(objectOf(fid).handle).Value().(*record) }

// valueOf returns the object in package provider, where the call tells its type. It is quicker than recordOf.
func valueOf[T, F any](fid *F) *T { return (*T)(objectOf(fid)._go) }

// ownValue returns the object behind a fid that the program has passed as an argument, or nil if it is another provider's.
func ownValue[F any](arg *C.struct_fid, known *F) io.Closer {
	if arg == nil || arg.ops != (*C.struct_fid)(unsafe.Pointer(known)).ops {
		return nil
	}
	return recordOf(arg).value
}

// publish makes the fid for a value that has just been opened, and stores it in out.
func publish[T any, P interface {
	*T
	io.Closer
}, F any](value P, class C.size_t, context C.uintptr_t, out **F) C.int {
	o := C.weft_new_object(class, context)
	if o == nil {
		_ = value.Close() // nothing uses it yet
		return -C.FI_ENOMEM
	}
	r := &record{value: value}
	r.pinner.Pin(value)
	o.handle, o._go = C.uintptr_t(cgo.NewHandle(r)), unsafe.Pointer(value)
	store(out, unsafe.Pointer(o))
	return 0
}

// store writes a pointer to the program's memory. An assignment would show the garbage collector the old value, which may be any bytes.
func store[P any](to *P, p unsafe.Pointer) { *(*uintptr)(unsafe.Pointer(to)) = uintptr(p) }

// word reads a pointer of the program's that may be any number, as a context may.
func word(p *unsafe.Pointer) uintptr { return *(*uintptr)(unsafe.Pointer(p)) }

// adopt keeps a fabric from being closed before its child.
func (r *record) adopt(child *record) {
	child.parent = r
	r.children.Add(1)
}

// status converts an error. Its number tells less than an error of Weft's does, so that is logged.
func status(err error) C.int {
	switch err := err.(type) { //nolint:errorlint // a bare number is the common case, and has to be quick
	case nil:
		return 0
	case fi.Errno:
		return -C.int(err)
	}
	logAlways("weft: a call has failed", err)
	return -C.int(provider.Errno(err))
}

// count is status for a call that returns a number.
func count(n int, err error) C.ssize_t {
	if err != nil {
		return C.ssize_t(status(err))
	}
	return C.ssize_t(n)
}

func milliseconds(timeout C.int) time.Duration { return time.Duration(timeout) * time.Millisecond }

//export weft_close
func weft_close(fid *C.struct_fid) C.int {
	o, r := objectOf(fid), recordOf(fid)
	if r.children.Load() > 0 {
		return -C.FI_EBUSY
	}
	if err := r.value.Close(); err != nil {
		return status(err)
	}
	if r.parent != nil {
		r.parent.children.Add(-1)
	}
	C.free(r.errData)
	r.pinner.Unpin()
	cgo.Handle(o.handle).Delete()
	C.free(unsafe.Pointer(o))
	return 0
}

//export weft_bind
func weft_bind(fid, to *C.struct_fid, flags C.uint64_t) C.int {
	switch value := recordOf(fid).value.(type) {
	case *provider.Endpoint:
		return status(bindEndpoint(value, ownValue(to, fid), uint64(flags)))
	case *provider.Region:
		return status(bindRegion(value, ownValue(to, fid), uint64(flags)))
	case *provider.Domain: // it has no events, unless a flag asks for asynchronous registration
		if _, ok := ownValue(to, fid).(*provider.EQ); ok && flags == 0 {
			return 0
		}
	}
	return -C.FI_ENOSYS
}

// A waitObject is a CQ, a counter or an EQ.
type waitObject interface {
	Blocking() bool
	Descriptor() (int, error)
	TryWait() error
}

//export weft_control
func weft_control(fid *C.struct_fid, command C.int, arg unsafe.Pointer) C.int {
	switch value := recordOf(fid).value.(type) {
	case *provider.Endpoint:
		return status(controlEndpoint(fid, value, command, arg))
	case *provider.Region:
		if command == C.FI_ENABLE {
			return 0
		}
	case waitObject:
		return status(controlWait(value, command, (*C.int)(arg)))
	}
	return -C.FI_ENOSYS
}

func controlWait(w waitObject, command C.int, arg *C.int) error {
	switch {
	case command != C.FI_GETWAIT && command != C.FI_GETWAITOBJ:
		return fi.ENOSYS
	case arg == nil:
		return fi.EINVAL
	case command == C.FI_GETWAITOBJ && w.Blocking():
		*arg = C.FI_WAIT_FD
		return nil
	case command == C.FI_GETWAITOBJ:
		*arg = C.FI_WAIT_NONE
		return nil
	}
	fd, err := w.Descriptor()
	if err == nil {
		*arg = C.int(fd)
	}
	return err
}

// blocks translates a wait object, and reports false for one that is not supported.
func blocks(wait C.enum_fi_wait_obj) (blocking, supported bool) {
	return wait != C.FI_WAIT_NONE, wait == C.FI_WAIT_NONE || wait == C.FI_WAIT_UNSPEC || wait == C.FI_WAIT_FD || wait == C.FI_WAIT_YIELD
}
