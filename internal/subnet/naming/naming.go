// Package naming finds the names that people use in the descriptions that nodes have.
package naming

import (
	"regexp"
	"strings"

	"github.com/weft/weft/ib"
)

// A managed switch of Mellanox or NVIDIA describes itself as MF0;NAME:MODEL/U1, and each chip of a chassis as
// MF0;NAME:MODEL/L05/U1.
var managedSwitch = regexp.MustCompile(`^MF0;([^:]+)(?::[^/]*(/.*)?)?$`)

// Short returns the part of a node's description that tells it from others: leaf-3 for MF0;leaf-3:MQM9701/U1, and
// core/L05/U1 for a chip of the chassis core. Any other description is returned whole.
func Short(n *ib.Node) string {
	m := managedSwitch.FindStringSubmatch(n.Description)
	switch {
	case m == nil:
		return n.Description
	case m[2] == "/U1":
		return m[1]
	}
	return m[1] + m[2]
}

var hostName = regexp.MustCompile(`^[\w-]+`)

// Host returns the name of an adapter's host without its domain: node1 for "node1.example.org mlx5_0". It returns "" if the
// description is still the firmware's, or was set before the host knew its name.
func Host(n *ib.Node) string {
	word, _, _ := strings.Cut(strings.TrimSpace(n.Description), " ")
	name, _, _ := strings.Cut(word, ".")
	if n.Type != ib.Adapter || hostName.FindString(name) != name || name == "localhost" || fromFirmware(n.Description) {
		return ""
	}
	return name
}

// Adapter returns what follows the host's name in an adapter's description: mlx5_0 for "node1 mlx5_0".
func Adapter(n *ib.Node) string {
	if Host(n) == "" {
		return ""
	}
	_, rest, _ := strings.Cut(strings.TrimSpace(n.Description), " ")
	return strings.TrimSpace(rest)
}

func fromFirmware(description string) bool {
	return strings.Contains(description, "Mellanox Technologies") || strings.Contains(description, "Infiniband HCA")
}
