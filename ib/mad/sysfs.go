package mad

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A localPort is what /sys/class says of one.
type localPort struct {
	file, ca string
	number   int
	guid     uint64

	ethernet, linked, active bool
	smDisabled               bool // it has no subnet management
}

func (p localPort) String() string { return fmt.Sprintf("port %d of %s", p.number, p.ca) }

// whyNoSMI goes after the name of a port that has no subnet management.
func (p localPort) whyNoSMI() string {
	if p.ethernet {
		return "has no subnet management, since it is Ethernet"
	}
	return "has no subnet management (a virtual function never has; a multi-plane adapter needs `rdma dev add NAME type SMI parent " + p.ca + "`)"
}

// sysfs is /sys/class.
type sysfs struct{ fs.FS }

func (s sysfs) read(name ...string) string {
	text, _ := fs.ReadFile(s.FS, path.Join(name...)) // a device that has just gone then looks down
	return strings.TrimSpace(string(text))
}

// ports returns those that have a management device, by name and number.
func (s sysfs) ports() (ports []localPort) {
	dirs, _ := fs.Glob(s.FS, "infiniband_mad/umad*") // the pattern is good
	for _, dir := range dirs {
		ports = append(ports, s.port(dir))
	}
	slices.SortFunc(ports, func(a, b localPort) int { return cmp.Or(cmp.Compare(a.ca, b.ca), a.number-b.number) })
	return ports
}

// port leaves zero what it cannot read.
func (s sysfs) port(umadDir string) localPort {
	const isSMDisabled = 1 << 10
	ca, numberText := s.read(umadDir, "ibdev"), s.read(umadDir, "port")
	dir := path.Join("infiniband", ca, "ports", numberText)
	number, _ := strconv.Atoi(numberText)
	state, _, _ := strings.Cut(s.read(dir, "state"), ":")
	capabilities, _ := strconv.ParseUint(s.read(dir, "cap_mask"), 0, 32)
	gid, _ := netip.ParseAddr(s.read(dir, "gids/0"))
	gidBytes := gid.As16()
	return localPort{
		file: path.Base(umadDir), ca: ca, number: number, guid: be.Uint64(gidBytes[8:]),
		ethernet: s.read(dir, "link_layer") == "Ethernet", linked: state >= "2", active: state == "4",
		smDisabled: capabilities&isSMDisabled != 0,
	}
}

// managesNVLink reports whether an adapter is the bridge to the NVLink switches of an HGX B200 or B300, which looks like any
// other ConnectX-7. NVIDIA marks it in the vital product data of some of its PCI functions. Only root can read that, and slowly.
func (s sysfs) managesNVLink(ca string, ports []localPort) bool {
	slot := s.pciSlot(ca)
	return slices.ContainsFunc(ports, func(p localPort) bool {
		return (p.ca == ca || slot != "" && s.pciSlot(p.ca) == slot) && strings.Contains(s.read("infiniband", p.ca, "device/vpd"), "SW_MNG")
	})
}

// pciSlot returns the PCI address of an adapter without its function, such as 0000:05:00, or nothing.
func (s sysfs) pciSlot(ca string) string {
	device, err := fs.ReadLink(s.FS, path.Join("infiniband", ca, "device"))
	if err != nil {
		return ""
	}
	slot, _, _ := strings.Cut(path.Base(device), ".")
	return slot
}
