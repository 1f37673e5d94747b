//go:build linux && (amd64 || arm64)

package ibv

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Tests point these elsewhere.
var (
	classes     = "/sys/class"
	deviceFiles = "/dev/infiniband"
)

// A node is a directory of sysfs.
type node string

func deviceNode(name string) node { return node(classes).sub("infiniband").sub(name) }

func (n node) sub(name string) node { return node(filepath.Join(string(n), name)) }

// read returns an attribute, or "" if there is none.
func (n node) read(name string) string {
	text, _ := os.ReadFile(string(n.sub(name)))
	return strings.TrimSpace(string(text))
}

// label returns the name in an attribute such as "4: ACTIVE", in lower case.
func (n node) label(name string) string {
	_, label, _ := strings.Cut(n.read(name), ": ")
	return strings.ToLower(label)
}

func (n node) names() (names []string) {
	entries, _ := os.ReadDir(string(n))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (n node) numbers() (numbers []int) {
	for _, name := range n.names() {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func portNode(device string, number int) node {
	return deviceNode(device).sub("ports").sub(strconv.Itoa(number))
}

// readPort returns what anyone may know of a port, but for its GIDs.
func readPort(device string, number int) Port {
	n := portNode(device, number)
	lid, _ := strconv.ParseUint(n.read("lid"), 0, 16)
	rate, _, _ := strings.Cut(n.read("rate"), " ")
	gbps, _ := strconv.ParseFloat(rate, 64)
	state := n.label("state")
	numaNode, err := strconv.Atoi(deviceNode(device).read("device/numa_node"))
	if err != nil {
		numaNode = -1
	}
	var class uint8 // only NVIDIA's driver has this file
	_, _ = fmt.Sscanf(deviceNode(device).read(fmt.Sprintf("tc/%d/traffic_class", number)), "Global tclass=%d", &class)
	return Port{
		Device: device, Number: number, NUMANode: numaNode, TrafficClass: class, State: state, Active: state == "active",
		Ethernet: n.read("link_layer") == "Ethernet", LID: uint16(lid), RateMbps: int(gbps * 1000),
	}
}

// readGIDs returns those of these entries of a port's table that are in use.
func readGIDs(port node, indexes []int) (gids []GID) {
	for _, index := range indexes {
		name := strconv.Itoa(index)
		addr, err := netip.ParseAddr(port.sub("gids").read(name))
		if err != nil || addr.IsUnspecified() || addr == netip.AddrFrom16([16]byte{0xfe, 0x80}) {
			continue
		}
		gids = append(gids, GID{
			Index: index, Addr: addr.Unmap(),
			V2: port.sub("gid_attrs/types").read(name) == "RoCE v2", Interface: port.sub("gid_attrs/ndevs").read(name),
		})
	}
	return gids
}

// HasGID reports whether the port's table still has g at its index.
func (p Port) HasGID(g GID) bool {
	return slices.Contains(readGIDs(portNode(p.Device, p.Number), []int{g.Index}), g)
}

// checkKind says why a device cannot make reliable connections as this package does.
func checkKind(name string) error {
	switch kind := deviceNode(name).label("node_type"); kind {
	case "ca":
		return nil
	case "rnic":
		return unsupported(name + " is an iWARP device, which is not supported: put it in RoCE mode if it has one, or use TCP")
	default:
		return unsupported(fmt.Sprintf("%s (node type %q) has no reliable connections; EFA and usNIC are not supported: use TCP",
			name, kind))
	}
}

// findDeviceFile returns a device's file if this process may use it. The library would not say why it may not,
// and can wait five seconds for another to appear.
func findDeviceFile(name string) (string, error) {
	verbs := node(classes).sub("infiniband_verbs")
	entries := verbs.names()
	i := slices.IndexFunc(entries, func(entry string) bool { return verbs.sub(entry).read("ibdev") == name })
	if i < 0 {
		return "", unsupported("the kernel offers no device file for " + name + ": unless it is being deleted, run modprobe ib_uverbs")
	}
	file := filepath.Join(deviceFiles, entries[i])
	fd, err := unix.Open(file, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", unsupported(fmt.Sprintf("%s has no device file %s: it is being deleted, or this is a container and it must be "+
			"passed in (docker's --device %s)", name, file, deviceFiles))
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%s: open %s: %w: let user %d read and write it (rdma-core's udev rules do, or chmod 666); "+
			"in a container, pass it in (docker's --device)", name, file, err, os.Geteuid())
	case err != nil:
		return "", fmt.Errorf("%s: open %s: %w", name, file, err)
	}
	return file, unix.Close(fd)
}
