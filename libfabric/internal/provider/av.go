//go:build linux

package provider

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/libfabric/internal/fi"
)

// An AV is a fid_av. As a table and as a map, its addresses are the lowest indices that were free.
type AV struct {
	domain    *Domain
	addrs     []netip.AddrPort // the zero value where one was removed
	holes     []uint64         // in ascending order
	indices   map[netip.AddrPort][]uint64
	endpoints []*Endpoint
}

// OpenAV is fi_av_open.
func (d *Domain) OpenAV() *AV {
	d.lock()
	defer d.unlock()
	d.children++
	return &AV{domain: d, indices: map[netip.AddrPort][]uint64{}}
}

// Close is fi_close.
func (v *AV) Close() error {
	v.domain.lock()
	defer v.domain.unlock()
	return v.domain.release(len(v.endpoints))
}

// IPv6 reports whether the addresses are sockaddr_in6.
func (v *AV) IPv6() bool { return v.domain.cfg.IPv6 }

// Insert adds an address, and connects to nothing. It returns fi.AddrNotAvail for one that cannot be dialled.
func (v *AV) Insert(addr netip.AddrPort) uint64 {
	if !addr.IsValid() || addr.Addr().IsUnspecified() || addr.Port() == 0 {
		return fi.AddrNotAvail
	}
	v.domain.lock()
	defer v.domain.unlock()
	index := uint64(len(v.addrs))
	if len(v.holes) > 0 {
		index, v.holes = v.holes[0], v.holes[1:]
		v.addrs[index] = addr
	} else {
		v.addrs = append(v.addrs, addr)
	}
	v.indices[addr] = append(v.indices[addr], index)
	return index
}

// Remove frees an index. The connection stays, since the peer may go on sending.
func (v *AV) Remove(index uint64) error {
	v.domain.lock()
	defer v.domain.unlock()
	addr, err := v.at(index)
	if err != nil {
		return err
	}
	v.addrs[index] = netip.AddrPort{}
	at, _ := slices.BinarySearch(v.holes, index)
	v.holes = slices.Insert(v.holes, at, index)
	v.indices[addr] = slices.DeleteFunc(v.indices[addr], func(i uint64) bool { return i == index })
	if len(v.indices[addr]) == 0 {
		delete(v.indices, addr)
	}
	for _, e := range v.endpoints {
		if index < uint64(len(e.byIndex)) {
			e.byIndex[index] = nil
		}
	}
	return nil
}

// Lookup is fi_av_lookup.
func (v *AV) Lookup(index uint64) (netip.AddrPort, error) {
	v.domain.lock()
	defer v.domain.unlock()
	return v.at(index)
}

func (v *AV) at(index uint64) (netip.AddrPort, error) {
	if index >= uint64(len(v.addrs)) || !v.addrs[index].IsValid() {
		return netip.AddrPort{}, fi.EINVAL
	}
	return v.addrs[index], nil
}

// indexOf returns the index at which addr was inserted first, or fi.AddrNotAvail.
func (v *AV) indexOf(addr netip.AddrPort) uint64 {
	if indices := v.indices[addr]; len(indices) > 0 {
		return indices[0]
	}
	return fi.AddrNotAvail
}

// Resolve returns the addresses of fi_av_insertsym: for each of so many nodes in sequence, so many services. One that does not
// resolve is the zero value.
func (v *AV) Resolve(node string, nodes int, service string, services int) (addrs []netip.AddrPort) {
	first, err := net.LookupPort("tcp", service)
	for n := range nodes {
		host := v.resolveHost(nthNode(node, n))
		for port := first; port < first+services; port++ {
			if err != nil || port > 0xffff {
				addrs = append(addrs, netip.AddrPort{})
			} else {
				addrs = append(addrs, netip.AddrPortFrom(host, uint16(port)))
			}
		}
	}
	return addrs
}

func (v *AV) resolveHost(host string) netip.Addr {
	network := "ip4"
	if v.IPv6() {
		network = "ip6"
	}
	found, err := net.DefaultResolver.LookupNetIP(context.Background(), network, host)
	if err != nil {
		v.domain.log.Warn("weft: cannot resolve a node", "err", err)
		return netip.Addr{}
	}
	return found[0].Unmap()
}

// nthNode counts on from an IP address, or from the number at the end of a host's name. Without either it returns "".
func nthNode(first string, n int) string {
	if n == 0 {
		return first
	}
	if addr, err := netip.ParseAddr(first); err == nil {
		for range n {
			addr = addr.Next()
		}
		return addr.String()
	}
	prefix := strings.TrimRight(first, "0123456789")
	number, err := strconv.Atoi(first[len(prefix):])
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s%0*d", prefix, len(first)-len(prefix), number+n)
}
