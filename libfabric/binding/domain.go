//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"unsafe"

	"github.com/weft/weft/libfabric/internal/provider"
)

// A fabric has no state but its children.
type fabric struct{ _ byte }

func (*fabric) Close() error { return nil }

//export weft_fabric
func weft_fabric(out **C.struct_fid_fabric, context C.uintptr_t) C.int {
	return publish(new(fabric), C.FI_CLASS_FABRIC, context, out)
}

//export weft_trywait
func weft_trywait(fabric *C.struct_fid_fabric, fids **C.struct_fid, n C.int) C.int {
	for _, fid := range unsafe.Slice(fids, n) {
		w, ok := ownValue(fid, fabric).(waitObject)
		if !ok {
			return -C.FI_EINVAL
		}
		if err := w.TryWait(); err != nil {
			return status(err)
		}
	}
	return 0
}

//export weft_domain
func weft_domain(fabric *C.struct_fid_fabric, info *C.struct_fi_info, out **C.struct_fid_domain, context C.uintptr_t) C.int {
	if info == nil || info.domain_attr == nil {
		return -C.FI_EINVAL
	}
	cfg, err := readParameters()
	if err != nil {
		return status(err)
	}
	mode, deferred := info.domain_attr.mr_mode, new(deferred)
	cfg.ProviderKeys = mode&(C.FI_MR_PROV_KEY|C.WEFT_MR_BASIC) != 0
	cfg.VirtualAddresses = mode&(C.FI_MR_VIRT_ADDR|C.WEFT_MR_BASIC) != 0
	cfg.IPv6 = info.addr_format == C.FI_SOCKADDR_IN6 || readAddr(info.src_addr, info.src_addrlen).Addr().Is6()
	cfg.Logger, cfg.Deferred = logger, deferred
	d, err := provider.OpenDomain(cfg)
	if err != nil {
		return status(err)
	}
	if failure := publish(d, C.FI_CLASS_DOMAIN, context, out); failure != 0 {
		return failure
	}
	r := recordOf(*out)
	recordOf(fabric).adopt(r)
	r.pinner.Pin(deferred)
	r.defers = C.weft_data_progress(info) != C.FI_PROGRESS_AUTO
	objectOf(*out).deferred = &deferred.shared
	return 0
}

//export weft_poll_open
func weft_poll_open(domain *C.struct_fid_domain, _ *C.struct_fi_poll_attr, out **C.struct_fid_poll) C.int {
	return publish(valueOf[provider.Domain](domain).OpenPollSet(), C.FI_CLASS_POLL, 0, out)
}

//export weft_poll
func weft_poll(set *C.struct_fid_poll, contexts *unsafe.Pointer, n C.int) C.int {
	return C.int(valueOf[provider.PollSet](set).Poll(unsafe.Slice((*uintptr)(unsafe.Pointer(contexts)), max(n, 0))))
}

//export weft_poll_add
func weft_poll_add(set *C.struct_fid_poll, member *C.struct_fid, _ C.uint64_t) C.int {
	p, ok := ownValue(member, set).(provider.Pollable)
	if !ok {
		return -C.FI_EINVAL
	}
	return status(valueOf[provider.PollSet](set).Add(p, word(&member.context)))
}

//export weft_poll_del
func weft_poll_del(set *C.struct_fid_poll, member *C.struct_fid, _ C.uint64_t) C.int {
	p, ok := ownValue(member, set).(provider.Pollable)
	if !ok {
		return -C.FI_EINVAL
	}
	return status(valueOf[provider.PollSet](set).Remove(p))
}
