// Package naming finds the names that people use in the descriptions that nodes have.
package naming

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/weft/weft/ib"
)

// managedSwitches match the descriptions of managed switches. The groups are the switch's name and, in a chassis, the chip.
var managedSwitches = []*regexp.Regexp{
	regexp.MustCompile(`^MF0;([^:]+)(?::[^/]*(/.*)?)?$`),                               // MF0;NAME:MODEL/U1, MF0;NAME:MODEL/L05/U1
	regexp.MustCompile(`^(?:Voltaire|Mellanox) \w+ # (\S+)()$`),                        // Voltaire 4036 # NAME
	regexp.MustCompile(`^SUN (?:DCS \d+P QDR|IB QDR GW switch) (\S+)(?: +[\d.]+)?()$`), // SUN DCS 36P QDR NAME ADDRESS
}

// Switch returns the name that a managed switch has been given, and the chip that n is in it: core and /L05/U1 for
// MF0;core:MCS8500/L05/U1. The name is "" if the description has another form.
func Switch(n *ib.Node) (name, chip string) {
	for _, form := range managedSwitches {
		if m := form.FindStringSubmatch(strings.TrimSpace(n.Description)); m != nil {
			return m[1], m[2]
		}
	}
	return "", ""
}

// Short returns the part of a node's description that tells it from others: leaf-3 for MF0;leaf-3:MQM9701/U1, and
// core/L05/U1 for a chip of the chassis core. Any other description loses only the space around it.
func Short(n *ib.Node) string {
	switch name, chip := Switch(n); {
	case name == "":
		return strings.TrimSpace(n.Description)
	case chip == "/U1":
		return name
	default:
		return name + chip
	}
}

// Compare orders names as people count them: leaf-2 before leaf-10.
func Compare(a, b string) int {
	for a != "" && b != "" {
		i, j := leadingDigits(a), leadingDigits(b)
		if i == 0 || j == 0 {
			i, j = 1, 1
		}
		if c := cmp.Or(cmp.Compare(i, j), cmp.Compare(a[:i], b[:j])); c != 0 {
			return c
		}
		a, b = a[i:], b[j:]
	}
	return cmp.Compare(a, b)
}

func leadingDigits(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }

// CompareNodes orders nodes by their short names, and then by GUID.
func CompareNodes(a, b *ib.Node) int {
	return cmp.Or(Compare(Short(a), Short(b)), cmp.Compare(a.GUID, b.GUID))
}
