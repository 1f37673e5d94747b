package mad

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// KernelConfig says which of the machine's ports. A nil one, and each zero field, means any that is InfiniBand and has a
// link. Without a Device, ports that have no subnet management or that manage NVLink switches are passed over too. With both
// fields, that port is taken whatever it is.
//
// Either device of a multi-plane adapter may be named. The ports of its SMI device are the planes; by default the first is used.
type KernelConfig struct {
	_ struct{}

	Device string // such as mlx5_0
	Port   int
}

// A portPair has the port for subnet management, and the one for other classes. Most ports are both.
type portPair struct{ smi, gsi localPort }

func (p portPair) String() string {
	if p.smi == p.gsi {
		return p.gsi.String()
	}
	return fmt.Sprint(p.gsi, " with ", p.smi)
}

// pairOf finds the other device of a multi-plane adapter as rdma-core does: the two have the same port GUID, and only one has
// subnet management. The kernel gives all planes the state of the whole port, so the first is as good as any.
func pairOf(p localPort, ports []localPort) portPair {
	i := slices.IndexFunc(ports, func(q localPort) bool { return q.guid == p.guid && q.smDisabled != p.smDisabled })
	if i < 0 || p.guid == 0 {
		return portPair{smi: p, gsi: p}
	}
	if p.smDisabled {
		return portPair{smi: ports[i], gsi: p}
	}
	return portPair{smi: p, gsi: ports[i]}
}

// candidates returns the pairs that cfg could mean.
func (cfg *KernelConfig) candidates(ports []localPort) (pairs []portPair) {
	for _, p := range ports {
		if cfg.Device != "" && p.ca != cfg.Device || cfg.Port != 0 && p.number != cfg.Port {
			continue
		}
		pair := pairOf(p, ports)
		if !slices.ContainsFunc(pairs, func(other portPair) bool { return other.gsi == pair.gsi }) { // as further planes have
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// objection says why a port is passed over, if it is.
func (cfg *KernelConfig) objection(p localPort) string {
	switch {
	case cfg.Device != "" && cfg.Port != 0:
		return ""
	case p.ethernet:
		return "is Ethernet"
	case !p.linked:
		return "is down"
	case p.smDisabled && cfg.Device == "":
		return p.whyNoSMI()
	}
	return ""
}

// choose prefers a port that is active, and says which of those that match it has passed over.
func (cfg *KernelConfig) choose(class sysfs) (chosen portPair, skipped []string, err error) {
	ports := class.ports()
	pairs := cfg.candidates(ports)
	if len(pairs) == 0 {
		return chosen, nil, noSuchPort(ports)
	}
	var active, inactive []portPair
	for _, pair := range pairs {
		switch objection := cfg.objection(pair.smi); {
		case objection != "":
			skipped = append(skipped, pair.gsi.String()+" "+objection)
		case pair.smi.active:
			active = append(active, pair)
		default:
			inactive = append(inactive, pair)
		}
	}
	for _, pair := range append(active, inactive...) {
		if cfg.Device != "" || !class.managesNVLink(pair.gsi.ca, ports) {
			return pair, skipped, nil
		}
		skipped = append(skipped, pair.gsi.String()+" manages this machine's NVLink switches")
	}
	return chosen, nil, errors.New("no InfiniBand port can be used: " + strings.Join(skipped, ", "))
}

func noSuchPort(ports []localPort) error {
	if len(ports) == 0 {
		return errors.New("this machine has no InfiniBand management device; if it has an adapter, run `modprobe ib_umad`")
	}
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = p.String()
	}
	return errors.New("this machine has no such port, only " + strings.Join(names, ", "))
}
