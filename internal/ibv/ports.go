//go:build linux && (amd64 || arm64)

package ibv

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"
)

// A GID is an address of a port.
type GID struct {
	Index     int
	Addr      netip.Addr // unmapped
	V2        bool       // RoCE v2
	Interface string
}

// A Partition is an entry of a port's P_Key table.
type Partition struct {
	Index int
	Key   uint16 // FullMember is set in it, or not
}

// FullMember is the bit of a P_Key that lets a port talk to limited members too.
const FullMember = 0x8000

// A Port is a port of a device, as it was when Ports was called.
type Port struct {
	Device, Firmware string
	Number           int
	NUMANode         int    // -1 if it is unknown
	State            string // "active", "down", "init", "armed"...
	Active, Ethernet bool
	LID              uint16
	MTU              int // in bytes; 0, as is MaxMessage, if the device cannot be opened
	RateMbps         int
	MaxMessage       int
	NeedsGRH         bool        // on InfiniBand, packets must have a global route header, as for some virtual functions
	TrafficClass     uint8       // that its administrator has set for RoCE, or 0
	Partitions       []Partition // on InfiniBand
	GIDs             []GID
	Unusable         error // why it cannot carry reliable connections for this process, with the cure
}

// Ports returns every port of every device. If the library is missing or can reach no device, the error wraps
// errors.ErrUnsupported.
func Ports() ([]Port, error) {
	if err := load(); err != nil {
		return nil, err
	}
	names := deviceNode("").names()
	if len(names) == 0 {
		return nil, unsupported("the kernel has no RDMA device: load the adapter's driver (such as mlx5_ib), " +
			"or add Soft-RoCE with: rdma link add rxe0 type rxe netdev INTERFACE")
	}
	var ports []Port
	var missing error
	reached := false
	for _, name := range names {
		d, err := open(name)
		if errors.Is(err, errors.ErrUnsupported) {
			missing = cmp.Or(missing, err)
		} else {
			reached = true
		}
		ports = append(ports, portsOf(name, d, cmp.Or(checkKind(name), err))...)
		if d != nil {
			_ = d.Close()
		}
	}
	if !reached {
		return nil, missing
	}
	return ports, nil
}

// portsOf describes a device's ports. If it could not be opened, d is nil.
func portsOf(name string, d *Device, unusable error) (ports []Port) {
	for _, number := range deviceNode(name).sub("ports").numbers() {
		p, n := readPort(name, number), portNode(name, number)
		var indexes []int
		var err error
		if d != nil {
			indexes, err = d.queryPort(&p)
		}
		if indexes == nil {
			indexes = n.sub("gids").numbers()
		}
		p.GIDs, p.Unusable = readGIDs(n, indexes), cmp.Or(unusable, err)
		ports = append(ports, p)
	}
	return ports
}

// queryPort adds to p what sysfs lacks. If the library can tell, it returns which GIDs are in use: that saves
// reading up to a thousand files.
func (d *Device) queryPort(p *Port) (gidIndexes []int, err error) {
	var attr cPortAttr
	if err := failure(call(lib.queryPort, d.context, uintptr(p.Number), uintptr(unsafe.Pointer(&attr)))); err != nil {
		return nil, fmt.Errorf("query port %d of %s: %w", p.Number, d.Name, err)
	}
	p.Firmware, p.MTU, p.MaxMessage = d.Firmware, 256<<(attr.mtu-mtu256), int(attr.maxMessage)
	p.Ethernet, p.LID = attr.linkLayer == layerEthernet, attr.lid
	if !p.Ethernet {
		p.NeedsGRH, p.Partitions = attr.flags&needsGRH != 0, d.queryPartitions(p.Number, int(attr.partitions))
	}
	entries := make([]cGIDEntry, int(attr.gids)*d.ports)
	if lib.queryGIDTable == 0 || len(entries) == 0 {
		return nil, nil
	}
	n := call(lib.queryGIDTable, d.context, uintptr(unsafe.Pointer(&entries[0])), uintptr(len(entries)), 0, unsafe.Sizeof(entries[0]))
	for _, entry := range entries[:max(0, int(n))] {
		if int(entry.port) == p.Number {
			gidIndexes = append(gidIndexes, int(entry.index))
		}
	}
	return gidIndexes, nil
}

func (d *Device) queryPartitions(port, entries int) (partitions []Partition) {
	for index := range entries {
		var key [2]byte
		result := call(lib.queryPartition, d.context, uintptr(port), uintptr(index), uintptr(unsafe.Pointer(&key)))
		if p := (Partition{index, binary.BigEndian.Uint16(key[:])}); failure(result) == nil && p.Key&^FullMember != 0 {
			partitions = append(partitions, p)
		}
	}
	return partitions
}
