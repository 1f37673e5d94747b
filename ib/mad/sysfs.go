package mad

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// KernelConfig says which of the machine's ports. A nil one, and each zero field, means any that is InfiniBand and has a
// link. With both fields, that port is taken whatever it is.
type KernelConfig struct {
	_ struct{}

	Device string // such as mlx5_0
	Port   int
}

// A localPort is what /sys/class says of one.
type localPort struct {
	file, ca string
	number   int
	unfit    string // why it is not taken by default
	active   bool
}

func (p localPort) String() string { return fmt.Sprintf("port %d of %s", p.number, p.ca) }

func listLocalPorts(class fs.FS) (ports []localPort) {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(class, path.Join(name...)) // a device that has just gone then looks down
		return strings.TrimSpace(string(text))
	}
	dirs, _ := fs.Glob(class, "infiniband_mad/umad*") // the pattern is good
	for _, dir := range dirs {
		p, number := localPort{file: path.Base(dir), ca: read(dir, "ibdev")}, read(dir, "port")
		p.number, _ = strconv.Atoi(number)
		state, _, _ := strings.Cut(read("infiniband", p.ca, "ports", number, "state"), ":")
		switch p.active = state == "4"; {
		case read("infiniband", p.ca, "ports", number, "link_layer") == "Ethernet":
			p.unfit = "is Ethernet"
		case state < "2":
			p.unfit = "is down"
		}
		ports = append(ports, p)
	}
	slices.SortFunc(ports, func(a, b localPort) int { return cmp.Or(cmp.Compare(a.ca, b.ca), a.number-b.number) })
	return ports
}

// choose prefers a port that is active, and says which of those that match it has passed over.
func (cfg *KernelConfig) choose(ports []localPort) (chosen localPort, skipped []string, err error) {
	if len(ports) == 0 {
		return chosen, nil, errors.New("this machine has no InfiniBand management device; if it has an adapter, run `modprobe ib_umad`")
	}
	var fit []localPort
	var all []string
	for _, p := range ports {
		switch all = append(all, p.String()); {
		case cfg.Device != "" && p.ca != cfg.Device || cfg.Port != 0 && p.number != cfg.Port:
		case p.unfit == "" || cfg.Device != "" && cfg.Port != 0:
			fit = append(fit, p)
		default:
			skipped = append(skipped, p.String()+" "+p.unfit)
		}
	}
	switch {
	case len(fit) > 0:
		return fit[max(0, slices.IndexFunc(fit, func(p localPort) bool { return p.active }))], skipped, nil
	case len(skipped) > 0:
		return chosen, nil, errors.New("no InfiniBand port has a link: " + strings.Join(skipped, ", "))
	}
	return chosen, nil, errors.New("this machine has no such port, only " + strings.Join(all, ", "))
}
