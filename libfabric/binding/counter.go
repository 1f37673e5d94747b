//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"github.com/weft/weft/libfabric/internal/provider"
)

//export weft_cntr_open
func weft_cntr_open(domain *C.struct_fid_domain, attr *C.struct_fi_cntr_attr, out **C.struct_fid_cntr, context C.uintptr_t) C.int {
	if attr == nil {
		attr = new(C.struct_fi_cntr_attr)
	}
	blocking, supported := blocks(attr.wait_obj)
	switch {
	case attr.flags != 0:
		return -C.FI_EINVAL
	case !supported || attr.events != C.FI_CNTR_EVENTS_COMP:
		return -C.FI_ENOSYS
	}
	return publish(valueOf[provider.Domain](domain).OpenCounter(blocking), C.FI_CLASS_CNTR, context, out)
}

//export weft_cntr_read
func weft_cntr_read(c *C.struct_fid_cntr) C.uint64_t {
	return C.uint64_t(valueOf[provider.Counter](c).Read().Successes)
}

//export weft_cntr_readerr
func weft_cntr_readerr(c *C.struct_fid_cntr) C.uint64_t {
	return C.uint64_t(valueOf[provider.Counter](c).Read().Errors)
}

func update(c *C.struct_fid_cntr, f func(*provider.Counts)) C.int {
	valueOf[provider.Counter](c).Update(f)
	return 0
}

//export weft_cntr_add
func weft_cntr_add(c *C.struct_fid_cntr, n C.uint64_t) C.int {
	return update(c, func(v *provider.Counts) { v.Successes += uint64(n) })
}

//export weft_cntr_adderr
func weft_cntr_adderr(c *C.struct_fid_cntr, n C.uint64_t) C.int {
	return update(c, func(v *provider.Counts) { v.Errors += uint64(n) })
}

//export weft_cntr_set
func weft_cntr_set(c *C.struct_fid_cntr, n C.uint64_t) C.int {
	return update(c, func(v *provider.Counts) { v.Successes = uint64(n) })
}

//export weft_cntr_seterr
func weft_cntr_seterr(c *C.struct_fid_cntr, n C.uint64_t) C.int {
	return update(c, func(v *provider.Counts) { v.Errors = uint64(n) })
}

//export weft_cntr_wait
func weft_cntr_wait(c *C.struct_fid_cntr, threshold C.uint64_t, timeout C.int) C.int {
	return status(valueOf[provider.Counter](c).Wait(uint64(threshold), milliseconds(timeout)))
}
