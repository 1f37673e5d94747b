//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weft/weft/internal/ibv"
)

// Settings has the fields of rdma.Config, which documents them. MaxCopy must be set.
type Settings struct {
	Device                     string
	Port, MTU                  int
	GID                        netip.Addr
	ServiceLevel, TrafficClass uint8
	Partition                  uint16
	MaxCopy                    int
}

// A listing is the ports of the machine, and the addresses of this network namespace.
type listing struct {
	ports     []ibv.Port
	addresses []netip.Prefix // nil if they are unknown
	at        time.Time
}

// maxListingAge spares most connections the listing, which opens every device. A change to a port of an open device, and any
// attempt to connect that fails, end a listing early.
const maxListingAge = 30 * time.Second

// places returns where this end could have a queue pair, the best first, for a connection that has this address.
func (d *Driver) places(local netip.Addr) ([]place, error) {
	d.lister.Lock()
	defer d.lister.Unlock()
	if l := d.listing.Load(); l != nil && time.Since(l.at) < maxListingAge {
		if places, err := d.settings.places(l, local); err == nil {
			return places, nil
		}
	}
	ports, err := ibv.Ports()
	if err != nil {
		return nil, err
	}
	l := &listing{ports, namespaceAddresses(), time.Now()}
	d.listing.Store(l)
	return d.settings.places(l, local)
}

func namespaceAddresses() (prefixes []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs() // a sandbox may forbid it
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// A place is where a queue pair is.
type place struct {
	ibv.Port
	gid        ibv.GID
	prefixBits int  // of the GID's subnet, if it is an address of this network namespace
	foreign    bool // it is known to be none
}

func (p place) String() string { return fmt.Sprintf("port %d of %s", p.Number, p.Device) }

// The ranks of a place, the best first. A connection often runs over a slower network beside the RDMA one, so even the last
// is worth a probe.
const (
	hasTheAddress = iota
	infiniBand
	routable
	linkLocal
	oldRoCE
)

func (p place) rank(local netip.Addr) int {
	switch {
	case !p.Ethernet:
		return infiniBand
	case !p.gid.V2:
		return oldRoCE
	case p.gid.Addr == local.WithZone(""):
		return hasTheAddress
	case p.gid.Addr.IsLinkLocalUnicast():
		return linkLocal
	}
	return routable
}

// places returns those that the settings allow, or why there is none. The first is where an end that does not choose ports
// with the other expects this one.
func (s Settings) places(l *listing, local netip.Addr) (places []place, err error) {
	for _, port := range l.ports {
		if s.Device != "" && port.Device != s.Device || s.Port != 0 && port.Number != s.Port {
			continue
		}
		problem := Problem(port)
		if problem == nil {
			places = append(places, s.placesOn(port, l.addresses)...)
		}
		err = cmp.Or(err, problem)
	}
	if len(places) == 0 {
		return nil, cmp.Or(err, s.matchesNothing())
	}
	// The kernel lists the GIDs of every namespace, and lets any of them be used.
	if slices.ContainsFunc(places, func(p place) bool { return p.prefixBits > 0 }) {
		places = slices.DeleteFunc(places, func(p place) bool { return p.foreign })
	}
	slices.SortStableFunc(places, func(a, b place) int {
		return cmp.Or(a.rank(local)-b.rank(local), b.RateMbps-a.RateMbps, a.gid.Addr.BitLen()-b.gid.Addr.BitLen())
	})
	return places, nil
}

func (s Settings) placesOn(port ibv.Port, addresses []netip.Prefix) (places []place) {
	if s.Partition != 0 && !port.Ethernet {
		port.Partitions = slices.DeleteFunc(slices.Clone(port.Partitions), func(p ibv.Partition) bool { return !samePartition(p.Key, s.Partition) })
		if len(port.Partitions) == 0 {
			return nil
		}
	}
	for _, gid := range port.GIDs {
		if s.GID.IsValid() && gid.Addr != s.GID.Unmap().WithZone("") {
			continue
		}
		p := place{Port: port, gid: gid, foreign: port.Ethernet && addresses != nil}
		if i := slices.IndexFunc(addresses, func(a netip.Prefix) bool { return a.Addr() == gid.Addr }); i >= 0 && port.Ethernet {
			p.prefixBits, p.foreign = addresses[i].Bits(), false
		}
		places = append(places, p)
	}
	if !port.Ethernet { // its other GIDs are only aliases
		return places[:min(len(places), 1)]
	}
	return places
}

func samePartition(a, b uint16) bool { return (a^b)&^ibv.FullMember == 0 }

// Problem returns why a port cannot be used, or nil.
func Problem(p ibv.Port) error {
	switch {
	case p.Unusable != nil:
		return p.Unusable
	case !p.Active && p.Ethernet:
		return fmt.Errorf("%w: port %d of %s is %s; check its cable, and bring its interface up with `ip link set`",
			errors.ErrUnsupported, p.Number, p.Device, p.State)
	case !p.Active:
		return fmt.Errorf("%w: port %d of %s is %s; check its cable, and that a subnet manager runs",
			errors.ErrUnsupported, p.Number, p.Device, p.State)
	case len(p.GIDs) == 0:
		return fmt.Errorf("%w: port %d of %s has no GID; give its interface an IP address", errors.ErrUnsupported, p.Number, p.Device)
	}
	return nil
}

func (s Settings) matchesNothing() error {
	wanted := cmp.Or(s.Device, "any device")
	if s.Port != 0 {
		wanted = fmt.Sprintf("port %d of %s", s.Port, wanted)
	}
	if s.GID.IsValid() {
		wanted = fmt.Sprintf("the GID %v on %s", s.GID, wanted)
	}
	if s.Partition != 0 {
		wanted = fmt.Sprintf("%s in the partition %#x", wanted, s.Partition)
	}
	return fmt.Errorf("%w: RDMA is to use %q, which this machine lacks; `weft info` lists what it has", errors.ErrUnsupported, wanted)
}
