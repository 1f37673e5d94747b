//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/libfabric/internal/provider"
)

// Where a sockaddr_in and a sockaddr_in6 have their fields. The program's need not be aligned.
const (
	portAt = 2
	ipv4At = 4
	ipv6At = 8
)

// readAddr returns the zero value for what is no IP socket address.
func readAddr(addr unsafe.Pointer, length C.size_t) netip.AddrPort {
	if addr == nil || length < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}
	}
	raw := unsafe.Slice((*byte)(addr), length)
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(raw[ipv4At:]))
	case family == unix.AF_INET6 && length >= unix.SizeofSockaddrInet6:
		ip = netip.AddrFrom16([16]byte(raw[ipv6At:]))
	default:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[portAt:]))
}

// writeAddr copies as much of an address as fits, and sets length to what it needs. It reports whether all has fitted.
func writeAddr(addr netip.AddrPort, to unsafe.Pointer, length *C.size_t) bool {
	raw, family, at := make([]byte, unix.SizeofSockaddrInet4), unix.AF_INET, ipv4At
	if addr.Addr().Is6() {
		raw, family, at = make([]byte, unix.SizeofSockaddrInet6), unix.AF_INET6, ipv6At
	}
	binary.NativeEndian.PutUint16(raw, uint16(family))
	binary.BigEndian.PutUint16(raw[portAt:], addr.Port())
	copy(raw[at:], addr.Addr().AsSlice())
	copied := copy(bytesAt(to, *length), raw)
	*length = C.size_t(len(raw))
	return copied == len(raw)
}

//export weft_av_open
func weft_av_open(domain *C.struct_fid_domain, attr *C.struct_fi_av_attr, out **C.struct_fid_av, context C.uintptr_t) C.int {
	switch {
	case attr == nil || attr._type > C.FI_AV_TABLE:
		return -C.FI_EINVAL
	case attr.name != nil || attr.rx_ctx_bits != 0 || attr.flags&^C.FI_SYMMETRIC != 0:
		return -C.FI_ENOSYS
	case attr._type == C.FI_AV_UNSPEC:
		attr._type = C.FI_AV_TABLE
	}
	return publish(valueOf[provider.Domain](domain).OpenAV(), C.FI_CLASS_AV, context, out)
}

// insert is the common end of the calls that do so. It returns how many addresses were good.
func insert(av *provider.AV, addrs []netip.AddrPort, out *C.fi_addr_t, flags C.uint64_t, errnos *C.int) (good C.int) {
	if flags&^(C.FI_MORE|C.FI_SYNC_ERR) != 0 {
		return -C.FI_EBADFLAGS
	}
	for i, addr := range addrs {
		index, errno := av.Insert(addr), C.int(C.FI_EADDRNOTAVAIL)
		if index != fi.AddrNotAvail {
			good, errno = good+1, 0
		}
		if out != nil {
			unsafe.Slice(out, len(addrs))[i] = C.fi_addr_t(index)
		}
		if errnos != nil {
			unsafe.Slice(errnos, len(addrs))[i] = errno
		}
	}
	return good
}

//export weft_av_insert
func weft_av_insert(fid *C.struct_fid_av, raw C.const_pointer, n C.size_t, out *C.fi_addr_t, flags C.uint64_t, errnos *C.int) C.int {
	av, size := valueOf[provider.AV](fid), unix.SizeofSockaddrInet4
	if av.IPv6() {
		size = unix.SizeofSockaddrInet6
	}
	if raw == nil && n > 0 {
		return -C.FI_EINVAL
	}
	addrs := make([]netip.AddrPort, n)
	for i := range addrs {
		addrs[i] = readAddr(unsafe.Add(unsafe.Pointer(raw), i*size), C.size_t(size))
	}
	return insert(av, addrs, out, flags, errnos)
}

//export weft_av_insertsym
func weft_av_insertsym(fid *C.struct_fid_av, node *C.const_char, nodes C.size_t, service *C.const_char, services C.size_t,
	out *C.fi_addr_t, flags C.uint64_t, errnos *C.int,
) C.int {
	if node == nil || service == nil {
		return -C.FI_EINVAL
	}
	av := valueOf[provider.AV](fid)
	return insert(av, av.Resolve(C.GoString(node), int(nodes), C.GoString(service), int(services)), out, flags, errnos)
}

//export weft_av_remove
func weft_av_remove(fid *C.struct_fid_av, indices *C.fi_addr_t, n C.size_t, flags C.uint64_t) (failure C.int) {
	if flags != 0 {
		return -C.FI_EBADFLAGS
	}
	for _, index := range unsafe.Slice(indices, n) {
		if err := valueOf[provider.AV](fid).Remove(uint64(index)); err != nil {
			failure = status(err)
		}
	}
	return failure
}

//export weft_av_lookup
func weft_av_lookup(fid *C.struct_fid_av, index C.fi_addr_t, to unsafe.Pointer, length *C.size_t) C.int {
	addr, err := valueOf[provider.AV](fid).Lookup(uint64(index))
	if err == nil {
		writeAddr(addr, to, length)
	}
	return status(err)
}
