//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weft/weft/internal/ibv"
)

// Settings has the fields of rdma.Config, which documents them.
type Settings struct {
	Device                     string
	Port, MTU                  int
	GID                        netip.Addr
	ServiceLevel, TrafficClass uint8
}

// A place is where a queue pair is.
type place struct {
	ibv.Port
	gid ibv.GID
}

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

// choose returns the best place for a connection that has this address, or why there is none.
func (s Settings) choose(ports []ibv.Port, local netip.Addr) (place, error) {
	var places []place
	var problems []error
	for _, port := range ports {
		if s.Device != "" && port.Device != s.Device || s.Port != 0 && port.Number != s.Port {
			continue
		}
		if err := Problem(port); err != nil {
			problems = append(problems, err)
			continue
		}
		for _, gid := range port.GIDs {
			if !s.GID.IsValid() || gid.Addr == s.GID.Unmap().WithZone("") {
				places = append(places, place{port, gid})
			}
		}
	}
	if len(places) == 0 {
		return place{}, cmp.Or(append(problems, s.matchesNothing())...)
	}
	return slices.MinFunc(places, func(a, b place) int {
		return cmp.Or(a.rank(local)-b.rank(local), b.RateMbps-a.RateMbps, a.gid.Addr.BitLen()-b.gid.Addr.BitLen())
	}), nil
}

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
	return fmt.Errorf("%w: RDMA is to use %q, which this machine lacks; `weft info` lists what it has", errors.ErrUnsupported, wanted)
}
