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

//export weft_endpoint
func weft_endpoint(domain *C.struct_fid_domain, info *C.struct_fi_info, out **C.struct_fid_ep, context C.uintptr_t) C.int {
	switch {
	case info == nil:
		return -C.FI_EINVAL
	case info.ep_attr != nil && info.ep_attr._type != C.FI_EP_RDM && info.ep_attr._type != C.FI_EP_UNSPEC:
		return -C.FI_ENOSYS
	}
	settings := provider.EndpointInfo{Caps: uint64(info.caps), Addr: readAddr(info.src_addr, info.src_addrlen)}
	if info.tx_attr != nil {
		settings.TxFlags = uint64(info.tx_attr.op_flags)
	}
	if info.rx_attr != nil {
		settings.RxFlags = uint64(info.rx_attr.op_flags)
	}
	e, err := valueOf[provider.Domain](domain).OpenEndpoint(settings)
	if err != nil {
		return status(err)
	}
	if failure := publish(e, C.FI_CLASS_EP, context, out); failure != 0 {
		return failure
	}
	objectOf(*out).deferred, recordOf(*out).defers = objectOf(domain).deferred, recordOf(domain).defers
	return 0
}

func bindEndpoint(e *provider.Endpoint, to io.Closer, flags uint64) error {
	switch to := to.(type) {
	case *provider.AV:
		return e.BindAV(to)
	case *provider.CQ:
		return e.BindCQ(to, flags)
	case *provider.Counter:
		return e.BindCounter(to, flags)
	case *provider.EQ: // it never has an event for that
		return nil
	}
	return fi.EINVAL
}

func controlEndpoint(fid *C.struct_fid, e *provider.Endpoint, command C.int, arg unsafe.Pointer) (err error) {
	switch command {
	case C.FI_ENABLE:
		err = e.Enable()
		if recordOf(fid).defers {
			objectOf(fid).defers = C.uint64_t(e.MayDefer())
		}
	case C.FI_GETOPSFLAG, C.FI_SETOPSFLAG:
		flags := (*uint64)(arg)
		if flags == nil {
			return fi.EINVAL
		}
		*flags, err = e.OpFlags(*flags, command == C.FI_SETOPSFLAG)
	default:
		err = fi.ENOSYS
	}
	return err
}

//export weft_cancel
func weft_cancel(fid C.fid_t, context C.uintptr_t) C.ssize_t {
	valueOf[provider.Endpoint]((*C.struct_fid)(fid)).Cancel(uintptr(context))
	return 0
}

//export weft_getopt
func weft_getopt(fid C.fid_t, level, name C.int, value unsafe.Pointer, length *C.size_t) C.int {
	if level != C.FI_OPT_ENDPOINT || name != C.FI_OPT_MIN_MULTI_RECV {
		return -C.FI_ENOPROTOOPT
	}
	room := *length
	*length = C.sizeof_size_t
	if room < C.sizeof_size_t {
		return -C.FI_ETOOSMALL
	}
	*(*C.size_t)(value) = C.size_t(valueOf[provider.Endpoint]((*C.struct_fid)(fid)).MinMultiRecv())
	return 0
}

//export weft_setopt
func weft_setopt(fid C.fid_t, level, name C.int, value C.const_pointer, length C.size_t) C.int {
	switch {
	case level != C.FI_OPT_ENDPOINT || name != C.FI_OPT_MIN_MULTI_RECV:
		return -C.FI_ENOPROTOOPT
	case length != C.sizeof_size_t:
		return -C.FI_EINVAL
	}
	valueOf[provider.Endpoint]((*C.struct_fid)(fid)).SetMinMultiRecv(int(min(*(*C.size_t)(value), C.SSIZE_MAX)))
	return 0
}

//export weft_getname
func weft_getname(fid C.fid_t, to unsafe.Pointer, length *C.size_t) C.int {
	if !writeAddr(valueOf[provider.Endpoint]((*C.struct_fid)(fid)).Name(), to, length) {
		return -C.FI_ETOOSMALL
	}
	return 0
}

//export weft_setname
func weft_setname(fid C.fid_t, addr unsafe.Pointer, length C.size_t) C.int {
	return status(valueOf[provider.Endpoint]((*C.struct_fid)(fid)).SetName(readAddr(addr, length)))
}
