// Package slurm writes a fabric as the topology.conf of Slurm's plugin topology/tree.
package slurm

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// Write writes a topology.conf that has each host once. The warnings say what the file leaves out or has to guess, a line
// each, and are in its comments too. If no host can be listed, it writes nothing and fails.
func Write(w io.Writer, s *fattree.Structure) (warnings []string, err error) {
	hosts, remarks := findHosts(s)
	if len(hosts) == 0 {
		return nil, errors.New(`no adapter that is cabled to a switch has its host's name in its description, as in "node1 mlx5_0": ` +
			"run rdma-ndd on the hosts, or give a --node-name-map")
	}
	entries, roots := buildTree(s, hosts)
	if len(roots) > 1 {
		remarks = append(remarks, remark{"parts of the fabric that no cable joins, so that no job will span them", roots})
	}
	var text strings.Builder
	text.WriteString("# topology.conf for TopologyPlugin=topology/tree. Switches that serve the same hosts are listed as one.\n")
	for _, e := range entries {
		writeEntry(&text, e)
	}
	for _, r := range remarks {
		warnings = append(warnings, r.summary())
		fmt.Fprintf(&text, "\n# %s\n", r.summary())
		for _, item := range r.items {
			fmt.Fprintf(&text, "#   %s\n", item)
		}
	}
	_, err = io.WriteString(w, text.String())
	return warnings, err
}

// writeEntry gives no LinkSpeed, which Slurm does not use. Lines may have any length.
func writeEntry(text *strings.Builder, e entry) {
	text.WriteString("\n")
	for _, n := range e.switches {
		fmt.Fprintf(text, "# %s\n", describe(n))
	}
	key := "Switches"
	if e.leaf {
		key = "Nodes"
	}
	fmt.Fprintf(text, "SwitchName=%s %s=%s\n", e.name, key, hostlist(e.children))
}

func describe(n *ib.Node) string {
	if !naming.HasGUID(n) {
		return render.Text(n.Description)
	}
	return strings.TrimSpace(n.GUID.String() + " " + render.Text(n.Description))
}

// A remark tells the operator about some nodes.
type remark struct {
	what  string
	items []string
}

func (r remark) summary() string { return fmt.Sprintf("%s: %d", r.what, len(r.items)) }

// findHosts returns the hosts that can be listed, and remarks on the other hosts and on routers.
func findHosts(s *fattree.Structure) (hosts []subtree, remarks []remark) {
	nodes := func(keep func(*ib.Node) bool) []*ib.Node {
		return slices.DeleteFunc(slices.Clone(s.Nodes), func(n *ib.Node) bool { return !keep(n) })
	}
	machines, unnamed := naming.Machines(nodes(s.IsHost))
	var uncabled, ambiguous []string
	for _, m := range machines {
		h := subtree{m.Name, switchesOf(m)}
		if h.switches == nil {
			uncabled = append(uncabled, m.Name)
			continue
		}
		if m.Ambiguous {
			ambiguous = append(ambiguous, m.Name)
		}
		hosts = append(hosts, h)
	}
	remarks = []remark{
		{"adapters left out because their descriptions have no host's name", describeAll(unnamed)},
		{"hosts left out because they have no cable to a switch", uncabled},
		{"routers left out", describeAll(nodes(func(n *ib.Node) bool { return n.Type == ib.Router }))},
		{"names that several hosts have, each listed once and perhaps on the wrong switch", ambiguous},
	}
	return hosts, slices.DeleteFunc(remarks, func(r remark) bool { return len(r.items) == 0 })
}

func describeAll(nodes []*ib.Node) (lines []string) {
	for _, n := range nodes {
		lines = append(lines, describe(n))
	}
	return lines
}

func switchesOf(m naming.Machine) (switches []*ib.Node) {
	for _, a := range m.Adapters {
		for _, p := range a.Ports {
			if p.Peer != nil && p.Peer.Node.Type == ib.Switch {
				switches = append(switches, p.Peer.Node)
			}
		}
	}
	return switches
}
