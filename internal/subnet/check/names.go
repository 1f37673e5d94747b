package check

import (
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// A nameSet has what people may call a node, in the form that [canonical] gives.
type nameSet struct {
	own  []string // the description, and its short forms
	host string   // shared by the adapters of a host
}

func (c *checker) namesOf(n *ib.Node) nameSet {
	var names nameSet
	for _, description := range []string{c.Aliases[n], n.Description} {
		described := &ib.Node{Type: n.Type, Description: description}
		host := naming.Host(described)
		for _, name := range []string{description, naming.Short(described), withoutDomain(naming.Short(described)), host + " " + naming.Adapter(described)} {
			if name = canonical(name); name != "" && !slices.Contains(names.own, name) {
				names.own = append(names.own, name)
			}
		}
		if host != "" {
			names.host = canonical(host)
		}
	}
	return names
}

func (s nameSet) all() []string {
	if s.host == "" || slices.Contains(s.own, s.host) {
		return s.own
	}
	return append(slices.Clip(s.own), s.host)
}

// fits reports whether two nodes have a name in common, or one is named after the host of the other.
func (s nameSet) fits(t nameSet) bool {
	return slices.Contains(t.own, s.host) || slices.ContainsFunc(s.own, func(name string) bool {
		return name == t.host || slices.Contains(t.own, name)
	})
}

var (
	domain = regexp.MustCompile(`(?i)^([\w-]+)(?:\.[\w-]+)*\.[a-z]{2,}( |$)`)
	// factoryName is what a managed switch is called until somebody names it.
	factoryName = regexp.MustCompile(`^switch(?:-[0-9a-f]{6})?$`)
)

func withoutDomain(name string) string { return domain.ReplaceAllString(name, "$1$2") }

// canonical makes case and spacing irrelevant.
func canonical(name string) string {
	return strings.ToLower(render.Text(strings.Join(strings.Fields(name), " ")))
}

// unnamed reports whether the description of n is one that nobody has chosen, such as that of its firmware.
func unnamed(n *ib.Node) bool {
	if n.Type == ib.Adapter {
		return naming.Host(n) == ""
	}
	given, _ := naming.Switch(n)
	return n.Description == "" || factoryName.MatchString(given) || strings.HasSuffix(n.Description, "Mellanox Technologies")
}
