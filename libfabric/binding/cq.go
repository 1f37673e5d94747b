//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/libfabric/internal/provider"
)

// entrySizes has each format's. Every format is the start of the next, and the last is the start of an error entry.
var entrySizes = map[C.enum_fi_cq_format]C.size_t{
	C.FI_CQ_FORMAT_CONTEXT: C.sizeof_struct_fi_cq_entry,
	C.FI_CQ_FORMAT_MSG:     C.sizeof_struct_fi_cq_msg_entry,
	C.FI_CQ_FORMAT_DATA:    C.sizeof_struct_fi_cq_data_entry,
	C.FI_CQ_FORMAT_TAGGED:  C.sizeof_struct_fi_cq_tagged_entry,
}

//export weft_cq_open
func weft_cq_open(domain *C.struct_fid_domain, attr *C.struct_fi_cq_attr, out **C.struct_fid_cq, context C.uintptr_t) C.int {
	if attr == nil || attr.flags&^C.FI_AFFINITY != 0 {
		return -C.FI_EINVAL
	}
	if attr.format == C.FI_CQ_FORMAT_UNSPEC {
		attr.format = C.FI_CQ_FORMAT_CONTEXT
	}
	size, known := entrySizes[attr.format]
	blocking, supported := blocks(attr.wait_obj)
	if !known || !supported {
		return -C.FI_ENOSYS
	}
	if failure := publish(valueOf[provider.Domain](domain).OpenCQ(blocking), C.FI_CLASS_CQ, context, out); failure != 0 {
		return failure
	}
	objectOf(*out).entry_size = size
	return 0
}

// A sink is the program's arrays for a read.
type sink struct {
	entries unsafe.Pointer
	size    C.size_t
	sources *C.fi_addr_t
}

// Put implements provider.Sink. It writes words, since a context can be any number and Go must not take it for a pointer.
func (s sink) Put(i int, e *provider.Entry) {
	const wordSize = unsafe.Sizeof(uint64(0))
	words := unsafe.Slice((*uint64)(unsafe.Add(s.entries, i*int(s.size))), uintptr(s.size)/wordSize)
	switch len(words) {
	case 6:
		words[5] = e.Tag
		fallthrough
	case 5:
		words[3], words[4] = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(e.Buf)))), e.Data
		fallthrough
	case 3:
		words[1], words[2] = e.Flags, uint64(e.Len)
	}
	words[0] = uint64(e.Context)
	if s.sources != nil {
		unsafe.Slice(s.sources, i+1)[i] = C.fi_addr_t(e.Source)
	}
}

func entryCount(n C.size_t) int { return int(min(n, C.SSIZE_MAX)) }

//export weft_cq_readfrom
func weft_cq_readfrom(cq *C.struct_fid_cq, buf unsafe.Pointer, n C.size_t, sources *C.fi_addr_t) C.ssize_t {
	return count(provider.Read(valueOf[provider.CQ](cq), entryCount(n), sink{buf, objectOf(cq).entry_size, sources}))
}

//export weft_cq_wait
func weft_cq_wait(cq *C.struct_fid_cq, buf unsafe.Pointer, n C.size_t, sources *C.fi_addr_t, timeout C.int) C.ssize_t {
	return count(provider.Wait(valueOf[provider.CQ](cq), entryCount(n), milliseconds(timeout), sink{buf, objectOf(cq).entry_size, sources}))
}

//export weft_cq_signal
func weft_cq_signal(cq *C.struct_fid_cq) C.int { return status(valueOf[provider.CQ](cq).Signal()) }

// The entry has grown since libfabric 1.17, and the program's may be the short one.
//
//export weft_cq_readerr
func weft_cq_readerr(cq *C.struct_fid_cq, out *C.struct_fi_cq_err_entry, _ C.uint64_t) C.ssize_t {
	e, err := valueOf[provider.CQ](cq).ReadError()
	if err != nil {
		return count(0, err)
	}
	sink{entries: unsafe.Pointer(out), size: C.sizeof_struct_fi_cq_tagged_entry}.Put(0, &e)
	errno := provider.Errno(e.Err)
	out.olen, out.err, out.prov_errno = C.size_t(e.Excess), C.int(errno), C.int(errno)
	if _, bare := errors.AsType[fi.Errno](e.Err); !bare && errno != fi.ECANCELED {
		describeError(recordOf(cq), out, e.Err.Error())
		return 1
	}
	// Programs that expect such a routine error often pass an entry that is uninitialised, so nothing is written through it.
	if out.err_data_size == 0 {
		store(&out.err_data, nil)
	}
	out.err_data_size = 0
	return 1
}

// describeError makes a description the entry's err_data, which a negative prov_errno tells. A pointer to the program's own buffer stays, for it to reuse or free.
func describeError(cq *record, out *C.struct_fi_cq_err_entry, description string) {
	if out.err_data_size == 0 || word(&out.err_data) == 0 {
		cq.allocated.Do(func() { cq.errData = C.malloc(C.WEFT_ERR_DATA) })
		store(&out.err_data, cq.errData)
		out.err_data_size = C.WEFT_ERR_DATA
	}
	text := bytesAt(out.err_data, min(out.err_data_size, C.WEFT_ERR_DATA))
	n := copy(text[:len(text)-1], description)
	text[n], out.err_data_size, out.prov_errno = 0, C.size_t(n+1), -out.err
}
