// Package rdma lets Weft use InfiniBand and RoCE devices, from a binary built without cgo:
//
//	driver, err := rdma.New(nil)
//	defer driver.Close()
//	domain, err := weft.Open(&weft.Config{RDMA: driver})
//
// Connections to host:port then move to RDMA if both ends have a device and a probe crosses, and otherwise stay on TCP;
// [weft.PeerInfo] says why. Those to rdma://host:port use RDMA or fail.
//
// It loads libibverbs.so.1 when that is first needed. Importing it makes a Linux binary dynamically linked, unless the build
// tag nordma leaves a driver that never works. It has been tested only on Soft-RoCE, and does not support EFA or iWARP.
package rdma

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/transport"
)

// Config overrides what a Driver would choose. A nil Config, and each zero field, means the default.
type Config struct {
	_ struct{}

	// Device, Port and GID narrow the choice. Among the active ports that are left, the two ends of a connection take the fastest
	// pair that works.
	Device string
	Port   int
	GID    netip.Addr
	// MTU lowers that of the port. It is 256, 512, 1024, 2048 or 4096.
	MTU int
	// ServiceLevel, up to 15, and TrafficClass are for networks that are lossless only for some. The default class is the one
	// that is set for the port, or else 0.
	ServiceLevel, TrafficClass uint8
	// Partition is the P_Key of the InfiniBand partition to use, with or without its membership bit. The default is one that
	// both ports are in.
	Partition uint16
	// MaxCopy is the length up to which a message is copied rather than registered, unless it lies in a region or a pool. The
	// default is 512 KiB.
	MaxCopy int
}

type provision = transport.Provision

// A Driver goes in [weft.Config.RDMA]. Any number of domains and streams can share one, from any goroutine. It stays
// its maker's: none of them closes it.
type Driver struct {
	provision
	driver driver
}

type driver interface {
	transport.Driver
	Close()
}

var _ weft.Driver = (*Driver)(nil)

// New returns a driver. It fails only for a bad Config: on a machine without RDMA, the driver leaves connections on TCP.
// It keeps nothing of cfg.
func New(cfg *Config) (*Driver, error) {
	cfg = cmp.Or(cfg, &Config{})
	switch {
	case !slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, cfg.MTU):
		return nil, fmt.Errorf("%w: the RDMA MTU is %d, and must be 256, 512, 1024, 2048 or 4096", weft.ErrOutOfRange, cfg.MTU)
	case cfg.Port < 0 || cfg.Port > 255:
		return nil, fmt.Errorf("%w: the RDMA port is %d, and must be from 1 to 255", weft.ErrOutOfRange, cfg.Port)
	case cfg.MaxCopy < 0:
		return nil, fmt.Errorf("%w: the RDMA MaxCopy is %d, and cannot be negative", weft.ErrOutOfRange, cfg.MaxCopy)
	case cfg.ServiceLevel > 15:
		return nil, fmt.Errorf("%w: the RDMA service level is %d, and must be at most 15", weft.ErrOutOfRange, cfg.ServiceLevel)
	}
	d := newDriver(cfg)
	return &Driver{transport.Provide(d), d}, nil
}

// Close ends the connections that still use the driver, and waits until the last packets of those that were closed have
// arrived. A device is open only while a connection uses it. It may run beside any call, and more than once.
func (d *Driver) Close() error {
	d.driver.Close()
	return nil
}

// A Port is one port of an RDMA device.
type Port struct {
	_ struct{}

	Device    string
	Number    int
	State     string
	LinkLayer string // "InfiniBand" or "Ethernet"
	RateMbps  int
	MTU       int
	LID       uint16 // on InfiniBand
	GIDs      []GID
	Firmware  string // the device's version
	NUMANode  int    // -1 if it is unknown
	Err       error  // why Weft cannot use it, and the cure; nil if it can
}

// A GID is one address of a port.
type GID struct {
	_ struct{}

	Index     int
	Addr      netip.Addr
	Type      string // "InfiniBand", "RoCE v1" or "RoCE v2"
	Interface string // on Ethernet
}

// Ports returns those of all devices as they are now, in a slice of the caller's own. If there is none, or no library, the
// error names the cause and the cure. It needs no Driver, and is safe from any goroutine.
func Ports() ([]Port, error) { return listPorts() }
