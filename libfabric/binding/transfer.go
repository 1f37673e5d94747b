//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/libfabric/internal/provider"
)

// maxBuffer is more than any address space has, and less than would overflow a sum of lengths.
const maxBuffer = 1 << 56

func bytesAt(p unsafe.Pointer, n C.size_t) []byte {
	if p == nil {
		return nil
	}
	return unsafe.Slice((*byte)(p), n)
}

// buffer returns the memory of n values of a size, and reports whether there can be such.
func buffer(at *unsafe.Pointer, n C.size_t, size int) ([]byte, bool) {
	const page = 4096
	if n == 0 { // its address may then be any number
		return nil, true
	}
	n = min(n, maxBuffer) * C.size_t(size)
	if n >= maxBuffer || word(at) < page || word(at)+uintptr(n) < word(at) {
		return nil, false
	}
	return unsafe.Slice((*byte)(*at), n), true
}

// buffers is buffer for an array of iovec, or of fi_ioc, which has the same layout.
func buffers[V C.const_iovec | C.struct_fi_ioc](vector *V, n C.size_t, size int) (all [][]byte, ok bool) {
	if n > C.WEFT_IOV_LIMIT || vector == nil && n > 0 {
		return nil, false
	}
	entries := unsafe.Slice((*C.struct_iovec)(unsafe.Pointer(vector)), n)
	for i := range entries {
		b, ok := buffer(&entries[i].iov_base, entries[i].iov_len, size)
		if !ok {
			return nil, false
		}
		all = append(all, b)
	}
	return all, true
}

// convert fills in r, apart from its memory.
func convert(r *provider.Request, c *C.struct_weft_request) *provider.Endpoint {
	r.Kind, r.Flags, r.Addr, r.Context = uint64(c.kind), uint64(c.flags), uint64(c.addr), uintptr(c.context)
	r.Tag, r.Ignore, r.Data = uint64(c.tag), uint64(c.ignore), uint64(c.data)
	return (*provider.Endpoint)(c.ep._go)
}

// convertMemory gives r its buffers, whose lengths are in values of a size.
func convertMemory(r *provider.Request, c *C.struct_weft_request, size int) (ok bool) {
	switch {
	case c.iov == nil || c.iov_count == 0:
		r.Buf, ok = buffer(&c.buf, c.len, size)
	case c.iov_count == 1:
		r.Buf, ok = buffer(&c.iov.iov_base, c.iov.iov_len, size)
	default:
		if r.More, ok = buffers(c.iov, c.iov_count, size); ok {
			r.Buf, r.More = r.More[0], r.More[1:]
		}
	}
	return ok
}

//export weft_send
func weft_send(c *C.struct_weft_request) C.ssize_t {
	var r provider.Request
	if !convertMemory(&r, c, 1) {
		return -C.FI_EINVAL
	}
	return C.ssize_t(status(convert(&r, c).Send(&r)))
}

//export weft_receive
func weft_receive(c *C.struct_weft_request) C.ssize_t {
	var r provider.Request
	hasBuffers := c.flags&(fi.Peek|fi.Discard) == 0
	if hasBuffers && !convertMemory(&r, c, 1) {
		return -C.FI_EINVAL
	}
	return C.ssize_t(status(convert(&r, c).Receive(&r)))
}

// deferred is a domain's ring of receives. C has a pointer to it.
type deferred struct{ shared C.struct_weft_deferred }

// Drain implements provider.Deferred.
func (d *deferred) Drain() {
	added, taken := (*uint32)(&d.shared.added), (*uint32)(&d.shared.taken)
	next, end := *taken, atomic.LoadUint32(added)
	if next == end {
		return
	}
	for ; next != end; next++ {
		c := &d.shared.ring[next%C.WEFT_DEFERRED]
		var r provider.Request
		r.Buf, _ = buffer(&c.buf, c.len, 1) // without one, the message is truncated
		convert(&r, c).Defer(&r)
	}
	atomic.StoreUint32(taken, next)
}

//export weft_access
func weft_access(c *C.struct_weft_request, t *C.const_rma_iov) C.ssize_t {
	var r provider.Request
	if !convertMemory(&r, c, 1) {
		return -C.FI_EINVAL
	}
	target := provider.Target{Key: uint64(t.key), Addr: uint64(t.addr), Len: int(min(t.len, maxBuffer))}
	return C.ssize_t(status(convert(&r, c).Access(&r, target)))
}

//export weft_atomic
func weft_atomic(c *C.struct_weft_request, arrays *C.struct_weft_atomic) C.ssize_t {
	a := provider.Atomic{Type: int(arrays.datatype), Op: int(arrays.op), Form: uint64(arrays.form)}
	size, err := a.Size()
	if err != nil {
		return C.ssize_t(status(err))
	}
	var r provider.Request
	var compares, results bool
	a.Compare, compares = buffers(arrays.compare, arrays.compare_count, size)
	a.Results, results = buffers(arrays.result, arrays.result_count, size)
	if !compares || !results || a.Op != fi.AtomicRead && !convertMemory(&r, c, size) {
		return -C.FI_EINVAL
	}
	t := &arrays.target
	target := provider.Target{Key: uint64(t.key), Addr: uint64(t.addr), Len: int(min(t.count, maxBuffer)) * size}
	return C.ssize_t(status(convert(&r, c).Atomic(&r, target, &a)))
}
