//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"io"
	"unsafe"

	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/libfabric/internal/provider"
)

//export weft_mr_regattr
func weft_mr_regattr(domain *C.struct_fid, attr *C.const_mr_attr, flags C.uint64_t, out **C.struct_fid_mr) C.int {
	switch {
	case flags&^C.FI_RMA_EVENT != 0:
		return -C.FI_EBADFLAGS
	case attr == nil || attr.offset != 0:
		return -C.FI_EINVAL
	case attr.auth_key_size != 0:
		return -C.FI_ENOSYS
	}
	iov := C.weft_mr_iov(attr)
	all, ok := buffers(iov, attr.iov_count, 1)
	if !ok {
		return -C.FI_EINVAL
	}
	registration := provider.Registration{Buffers: all, Access: uint64(attr.access), Key: uint64(attr.requested_key)}
	if len(all) > 0 {
		registration.Address = uint64(word(&iov.iov_base))
	}
	r, err := valueOf[provider.Domain](domain).Register(registration)
	if err != nil {
		return status(err)
	}
	if failure := publish(r, C.FI_CLASS_MR, C.uintptr_t(word(&attr.context)), out); failure != 0 {
		return failure
	}
	(*out).key, (*out).mem_desc = C.uint64_t(r.Key()), unsafe.Pointer(*out)
	return 0
}

func bindRegion(r *provider.Region, to io.Closer, flags uint64) error {
	switch to := to.(type) {
	case *provider.Counter:
		return r.BindCounter(to, flags)
	case *provider.Endpoint: // every endpoint of the domain has the region already
		return nil
	}
	return fi.EINVAL
}

//export weft_query_atomic
func weft_query_atomic(_ *C.struct_fid_domain, datatype C.enum_fi_datatype, op C.enum_fi_op, attr *C.struct_fi_atomic_attr, flags C.uint64_t) C.int {
	switch {
	case flags == C.FI_TAGGED:
		return -C.FI_ENOSYS
	case flags != 0 && flags != fi.FetchAtomic && flags != fi.CompareAtomic:
		return -C.FI_EBADFLAGS
	}
	size, err := (&provider.Atomic{Type: int(datatype), Op: int(op), Form: uint64(flags)}).Size()
	if err == nil && attr != nil {
		attr.size, attr.count = C.size_t(size), C.size_t(provider.MaxAtomic/size)
	}
	return status(err)
}

func atomicValid(datatype C.enum_fi_datatype, op C.enum_fi_op, form C.uint64_t, values *C.size_t) C.int {
	var attr C.struct_fi_atomic_attr
	failure := weft_query_atomic(nil, datatype, op, &attr, form)
	if failure == 0 && values != nil {
		*values = attr.count
	}
	return failure
}

//export weft_atomic_valid
func weft_atomic_valid(_ *C.struct_fid_ep, datatype C.enum_fi_datatype, op C.enum_fi_op, values *C.size_t) C.int {
	return atomicValid(datatype, op, 0, values)
}

//export weft_fetch_valid
func weft_fetch_valid(_ *C.struct_fid_ep, datatype C.enum_fi_datatype, op C.enum_fi_op, values *C.size_t) C.int {
	return atomicValid(datatype, op, fi.FetchAtomic, values)
}

//export weft_compare_valid
func weft_compare_valid(_ *C.struct_fid_ep, datatype C.enum_fi_datatype, op C.enum_fi_op, values *C.size_t) C.int {
	return atomicValid(datatype, op, fi.CompareAtomic, values)
}
