//go:build (amd64 || arm64) && !portable && !nordma

package rdma

import (
	"cmp"

	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/transport/verbs"
)

// defaultMaxCopy is about where copying at both ends, at 5 to 10 GB/s each, takes as long as registering and deregistering with
// an mlx5 device, which is 90 µs at best.
const defaultMaxCopy = 512 << 10

func newDriver(c *Config) driver {
	return verbs.NewDriver(verbs.Settings{
		Device: c.Device, Port: c.Port, GID: c.GID, MTU: c.MTU, ServiceLevel: c.ServiceLevel, TrafficClass: c.TrafficClass,
		Partition: c.Partition, MaxCopy: cmp.Or(c.MaxCopy, defaultMaxCopy),
	})
}

func listPorts() (ports []Port, err error) {
	found, err := ibv.Ports()
	for _, p := range found {
		port := Port{
			Device: p.Device, Number: p.Number, State: p.State, LinkLayer: "InfiniBand", RateMbps: p.RateMbps, MTU: p.MTU, LID: p.LID,
			Firmware: p.Firmware, NUMANode: p.NUMANode, Err: verbs.Problem(p),
		}
		if p.Ethernet {
			port.LinkLayer = "Ethernet"
		}
		for _, g := range p.GIDs {
			port.GIDs = append(port.GIDs, GID{Index: g.Index, Addr: g.Addr, Type: gidType(p, g), Interface: g.Interface})
		}
		ports = append(ports, port)
	}
	return ports, err
}

func gidType(p ibv.Port, g ibv.GID) string {
	switch {
	case !p.Ethernet:
		return "InfiniBand"
	case g.V2:
		return "RoCE v2"
	}
	return "RoCE v1"
}
