//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"unsafe"

	"github.com/weft/weft/libfabric/internal/provider"
)

//export weft_eq_open
func weft_eq_open(fabric *C.struct_fid_fabric, attr *C.struct_fi_eq_attr, out **C.struct_fid_eq, context C.uintptr_t) C.int {
	if attr == nil || attr.flags&^(C.FI_WRITE|C.FI_AFFINITY) != 0 {
		return -C.FI_EINVAL
	}
	blocking, supported := blocks(attr.wait_obj)
	if !supported {
		return -C.FI_ENOSYS
	}
	if failure := publish(provider.OpenEQ(attr.flags&C.FI_WRITE != 0, blocking), C.FI_CLASS_EQ, context, out); failure != 0 {
		return failure
	}
	recordOf(fabric).adopt(recordOf(*out))
	return 0
}

//export weft_eq_write
func weft_eq_write(eq *C.struct_fid_eq, kind C.uint32_t, buf C.const_pointer, length C.size_t, _ C.uint64_t) C.ssize_t {
	return count(int(length), valueOf[provider.EQ](eq).Write(uint32(kind), bytesAt(unsafe.Pointer(buf), length)))
}

//export weft_eq_read
func weft_eq_read(eq *C.struct_fid_eq, kind *C.uint32_t, buf unsafe.Pointer, length C.size_t, flags C.uint64_t) C.ssize_t {
	got, n, err := valueOf[provider.EQ](eq).Read(bytesAt(buf, length), flags&C.FI_PEEK != 0)
	return event(kind, got, n, err)
}

//export weft_eq_sread
func weft_eq_sread(eq *C.struct_fid_eq, kind *C.uint32_t, buf unsafe.Pointer, length C.size_t, timeout C.int, flags C.uint64_t) C.ssize_t {
	got, n, err := valueOf[provider.EQ](eq).Wait(bytesAt(buf, length), flags&C.FI_PEEK != 0, milliseconds(timeout))
	return event(kind, got, n, err)
}

func event(out *C.uint32_t, kind uint32, n int, err error) C.ssize_t {
	if err == nil && out != nil {
		*out = C.uint32_t(kind)
	}
	return count(n, err)
}
