package render

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the parts of the page
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

var (
	//go:embed page.html
	pageBody string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// The policy lets the page run its own script and style, and load nothing.
const pageHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src '%s'; style-src '%s'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>InfiniBand fabric</title>
<style>%s</style>
`

// The page's data refers to a node by its place in Fabric.Nodes, or by -1 to none.
type (
	pageOverview struct {
		Census   string        `json:"census"`
		Origin   string        `json:"origin"`
		Rows     []int         `json:"rows,omitempty"`
		Bad      []pageFinding `json:"bad,omitempty"`
		Problems []pageFinding `json:"problems,omitempty"`
		Managers []pageFinding `json:"managers,omitempty"`
	}
	pageFinding struct {
		Node  int      `json:"node"`
		Port  int      `json:"port"`
		Title string   `json:"title"`
		Lines []string `json:"lines,omitempty"`
	}
	pageNode struct {
		Name  string      `json:"name"`
		GUID  ib.GUID     `json:"guid"`
		Type  ib.NodeType `json:"type"`
		Tier  int         `json:"tier"`
		X     int         `json:"x"`
		Y     int         `json:"y"`
		Home  int         `json:"home"`
		Ports []pagePort  `json:"ports"`
	}
	pagePort struct {
		Number   int          `json:"n"`
		GUID     ib.GUID      `json:"guid,omitempty"`
		LID      uint16       `json:"lid,omitempty"`
		LMC      uint8        `json:"lmc,omitempty"`
		State    ib.PortState `json:"state,omitempty"`
		Rate     string       `json:"rate,omitempty"`
		Peer     int          `json:"peer"`
		PeerPort int          `json:"peerPort,omitempty"`
		Bad      []string     `json:"bad,omitempty"`
	}
)

// HTML writes one page that draws f and needs nothing else. It marks and lists the ports in bad, whose strings say what is wrong
// with each. Those under a nil port or a port of another fabric are listed only.
func HTML(w io.Writer, f *fattree.Structure, bad map[*ib.Port][]string) error {
	pg := page{layout: layOut(f), bad: bad, place: make(map[*ib.Node]int, len(f.Nodes))}
	for i, n := range f.Nodes {
		pg.place[n] = i
	}
	// A browser hashes them with plain newlines, whatever a checkout has made of those.
	style, script := strings.ReplaceAll(pageStyle, "\r", ""), strings.ReplaceAll(pageScript, "\r", "")
	out := NewPrinter(w)
	out.Printf(pageHead, policyHash(script), policyHash(style), style)
	out.Print(pageBody, `<script type="application/json" id="data">{"overview":`)
	data := json.NewEncoder(out) // it escapes "<", so no string can end the element
	if err := data.Encode(pg.overview(f)); err != nil {
		return err
	}
	out.Print(`,"nodes":[`)
	for i, n := range f.Nodes {
		if i > 0 {
			out.Print(",")
		}
		if err := data.Encode(pg.node(n)); err != nil {
			return err
		}
	}
	out.Printf("]}</script>\n<script>%s</script>\n</html>\n", script)
	return out.Flush()
}

func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

type page struct {
	*layout
	bad   map[*ib.Port][]string
	place map[*ib.Node]int
}

func (pg page) index(n *ib.Node) int {
	if i, ok := pg.place[n]; ok {
		return i
	}
	return -1
}

func (pg page) overview(f *fattree.Structure) pageOverview {
	o := pageOverview{Census: census(f), Origin: origin(f.Fabric), Rows: pg.rows, Bad: pg.badLinks()}
	for _, p := range f.Problems {
		o.Problems = append(o.Problems, pg.finding(p.Port, problemText(p)))
	}
	for _, m := range f.Managers {
		text := fmt.Sprintf("%s, priority %d, %s", managerRole(m), m.Priority, lidText(m.Port))
		o.Managers = append(o.Managers, pg.finding(m.Port, text))
	}
	return o
}

func (pg page) finding(p *ib.Port, lines ...string) pageFinding {
	if p == nil {
		return pageFinding{Node: -1, Title: "The fabric", Lines: lines}
	}
	return pageFinding{Node: pg.index(p.Node), Port: p.Number, Title: PortName(p), Lines: lines}
}

// badLinks has one entry for a cable, even if both of its ends are bad.
func (pg page) badLinks() (list []pageFinding) {
	if len(pg.bad[nil]) > 0 {
		list = append(list, pg.finding(nil, pg.faults(nil)...))
	}
	ports := slices.DeleteFunc(slices.Collect(maps.Keys(pg.bad)), func(p *ib.Port) bool { return p == nil || len(pg.bad[p]) == 0 })
	slices.SortFunc(ports, func(a, b *ib.Port) int { return cmp.Or(byName(a.Node, b.Node), cmp.Compare(a.Number, b.Number)) })
	listed := map[*ib.Port]bool{}
	for _, p := range ports {
		if listed[p] {
			continue
		}
		entry := pg.finding(p, pg.faults(p)...)
		if p.Peer != nil {
			listed[p.Peer] = true
			entry.Title += " ↔ " + PortName(p.Peer)
			for _, line := range pg.faults(p.Peer) {
				if !slices.Contains(entry.Lines, line) {
					entry.Lines = append(entry.Lines, PortName(p.Peer)+": "+line)
				}
			}
		}
		list = append(list, entry)
	}
	return list
}

func (pg page) faults(p *ib.Port) (lines []string) {
	for _, s := range pg.bad[p] {
		lines = append(lines, Text(s))
	}
	return lines
}

func (pg page) node(n *ib.Node) pageNode {
	node := pageNode{
		Name: nodeName(n), GUID: n.GUID, Type: n.Type, Tier: pg.Tier(n), X: pg.at[n].x, Y: pg.at[n].y, Home: pg.index(pg.home[n]),
		Ports: make([]pagePort, 0, len(n.Ports)),
	}
	for _, p := range n.Ports {
		port := pagePort{Number: p.Number, State: p.State, Peer: -1, Bad: pg.faults(p)}
		if n.Type != ib.Switch || p.Number == 0 {
			port.GUID, port.LID, port.LMC = p.GUID, p.LID, p.LMC
		}
		if p.Peer != nil {
			port.Peer, port.PeerPort, port.Rate = pg.index(p.Peer.Node), p.Peer.Number, rate(betterKnown(p, p.Peer))
		}
		node.Ports = append(node.Ports, port)
	}
	return node
}
