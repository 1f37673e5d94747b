package naming

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
)

// An AdapterName is what a host writes into its adapter's description, as in "node1.example.org mlx5_0".
type AdapterName struct {
	Host, Domain, Adapter string
}

var (
	hostName = regexp.MustCompile(`^(\w[\w-]*)(?:\.([\w.-]*))?$`)
	// The kernel's names for devices, and HCA-N from OFED's start script.
	deviceName = regexp.MustCompile(`^(?:HCA-\d+|(?:mlx\d|hfi1)_(?:[a-z]+_?)?\d+|(?:mthca|qib)\d+|ib[pP]\d+[sp]\d\w*)$`)
	// Firmware and gateways begin with a maker or a part number, or end with what the device is.
	productName = regexp.MustCompile(`(?i)^(?:MT\d+|Mellanox|NVIDIA|Voltaire|QLogic|Intel|Sun|Oracle|Cisco|Topspin) |` +
		`(?:Mellanox Technologies|Aggregation Node)$`)
)

// Parse splits an adapter's description. The result is zero if the description is still the firmware's, or was set before
// the host knew its name.
func Parse(description string) AdapterName {
	words := strings.Fields(description)
	if len(words) == 0 {
		return AdapterName{}
	}
	m, adapter := hostName.FindStringSubmatch(words[0]), strings.Join(words[1:], " ")
	if m == nil || namesNoHost(words[0]) || !deviceName.MatchString(adapter) && productName.MatchString(strings.Join(words, " ")) {
		return AdapterName{}
	}
	if last := words[len(words)-1]; deviceName.MatchString(last) { // some hosts put their role and address in between
		adapter = last
	}
	return AdapterName{Host: m[1], Domain: strings.TrimSuffix(m[2], "."), Adapter: adapter}
}

func namesNoHost(word string) bool {
	_, err := netip.ParseAddr(word)
	return err == nil || strings.HasPrefix(word+".", "localhost.") || deviceName.MatchString(word)
}

// Of returns the parts of n's description, which are "" unless n is an adapter that its host has named.
func Of(n *ib.Node) AdapterName {
	if n.Type != ib.Adapter {
		return AdapterName{}
	}
	return Parse(n.Description)
}

// Host returns the name of an adapter's host without its domain: node1 for "node1.example.org mlx5_0". It may be "".
func Host(n *ib.Node) string { return Of(n).Host }

// Adapter returns what its host calls an adapter: mlx5_0 for "node1 mlx5_0". It may be "".
func Adapter(n *ib.Node) string { return Of(n).Adapter }

// Includes reports whether other is an adapter of the host that a names, and is a's adapter if a names one. Domains count
// only if both have one, since rdma-ndd leaves the domain out.
func (a AdapterName) Includes(other AdapterName) bool {
	return a.Host != "" && a.Host == other.Host && (a.Adapter == "" || a.Adapter == other.Adapter) &&
		(a.Domain == "" || other.Domain == "" || a.Domain == other.Domain)
}

// A Machine is the adapters that have one host's name.
type Machine struct {
	Name     string
	Adapters []NamedAdapter // in the order of their names
	// Ambiguous says that several hosts have this name: the adapters' domains differ, or an adapter's name occurs twice.
	Ambiguous bool
}

// A NamedAdapter is an adapter with the parts of its description.
type NamedAdapter struct {
	*ib.Node
	AdapterName
}

// Machines groups adapters by host, in the order of the hosts' names. It also returns the nodes that have no host's name.
func Machines(nodes []*ib.Node) (machines []Machine, unnamed []*ib.Node) {
	byHost := map[string][]NamedAdapter{}
	for _, n := range nodes {
		if name := Of(n); name.Host != "" {
			byHost[name.Host] = append(byHost[name.Host], NamedAdapter{n, name})
		} else {
			unnamed = append(unnamed, n)
		}
	}
	for _, host := range slices.SortedFunc(maps.Keys(byHost), Compare) {
		adapters := byHost[host]
		slices.SortFunc(adapters, func(a, b NamedAdapter) int {
			return cmp.Or(Compare(a.Adapter, b.Adapter), cmp.Compare(a.GUID, b.GUID))
		})
		machines = append(machines, Machine{host, adapters, ambiguous(adapters)})
	}
	return machines, unnamed
}

func ambiguous(sorted []NamedAdapter) bool {
	domain := ""
	for i, a := range sorted {
		domain = cmp.Or(domain, a.Domain)
		if a.Domain != "" && a.Domain != domain || i > 0 && a.Adapter != "" && a.Adapter == sorted[i-1].Adapter {
			return true
		}
	}
	return false
}
